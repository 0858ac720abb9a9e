"""Passage tokens a second, padding not counted, with `incqa train`'s own step.

python -m tools.benchmarks.training --data train-v1.1.json
"""

import argparse
import os
import time
from pathlib import Path

import zoo
from incqa_keras.data.loading import load_examples
from zoo import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="sliced_step_transfer", choices=zoo.names())
    parser.add_argument("--data", type=Path, required=True, help="SQuAD v1.1 train")
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as `incqa train` does
    import tensorflow as tf

    from incqa_keras.data.batches import Batches
    from incqa_keras.training.optimizer import make_optimizer
    from incqa_keras.training.step import make_train_step
    from incqa_keras.training.workers import default_strategy

    recipe, strategy = registry.recipe(arguments.name, False, {}), default_strategy()
    with strategy.scope():
        model = zoo.build(arguments.name)
        optimizer = make_optimizer(model, recipe, 1 + arguments.steps)
    batches = Batches.for_recipe(load_examples(arguments.data), zoo.tokenizer(), model, recipe)
    dataset = batches.dataset().take(1 + arguments.steps)
    tokens = sum(int(tf.math.count_nonzero(x["context_ids"])) for x, _, _ in dataset.skip(1))
    distributed = strategy.experimental_distribute_dataset(dataset)
    step = make_train_step(model, optimizer, strategy, recipe.clip_norm, distributed.element_spec)
    remaining = iter(distributed)
    step(next(remaining))  # traces
    began = time.perf_counter()
    for batch in remaining:
        float(step(batch))
    print(
        f"{arguments.name}: {tokens / (time.perf_counter() - began):,.0f} passage tokens/s over "
        f"{arguments.steps} batches; traced {step.experimental_get_tracing_count()} time(s)."
    )


if __name__ == "__main__":
    main()
