"""Compare the paper's stop loss, label, gate and rule with their alternatives.

python -m tools.compare_stopping --train train-v1.1.json

Each variant starts from the shipped weights with a new stop head and gets the same short
training. It is scored on the articles that the shipped run held out.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

import zoo
from incqa_keras.data.batches import Batches
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings, Recipe
from incqa_keras.reading import Reader
from incqa_keras.training.optimizer import make_optimizer
from incqa_keras.training.step import make_train_step
from incqa_keras.training.workers import default_strategy
from incqa_keras.weights import assign, values_of
from tools.papers.traces import Trace, learned, lowest_threshold, outcome, trace
from tools.tables import markdown_row, markdown_table

MODEL = "sliced_step_transfer"
SPANS = ReadingSettings(length_penalty=0)
KEPT = 0.99  # of the F1 of reading everything
_PAPER = {"stop_label": "read_by_now", "stop_loss": "distance", "stop_sees_logits": False}
VARIANTS: dict[str, dict[str, Any]] = {
    "The defaults": {},
    "The paper's label": {"stop_label": "read_by_now"},
    "The paper's label, loss and head": _PAPER,
    "The same, gated": {**_PAPER, "span_loss": "gated", "stop_rule": "cumulative"},
}


def train(options: dict[str, Any], batches: Batches, steps: int) -> SpanModel:
    keras.utils.set_random_seed(0)
    recipe, strategy = Recipe(learning_rate=1e-3), default_strategy()
    shipped = zoo.build(MODEL, pretrained=True, early_stop=False)
    trunk = values_of(shipped.weights)
    with strategy.scope():
        model = zoo.build(MODEL, slice_size=shipped.slice_size, **options)
        assign([weight for weight in model.weights if weight.path in trunk], trunk)
        optimizer = make_optimizer(model, recipe, steps)
    dataset = strategy.experimental_distribute_dataset(batches.dataset().take(steps))
    step = make_train_step(model, optimizer, strategy, recipe.clip_norm, dataset.element_spec)
    for batch in dataset:
        step(batch)
    return model


def stop_at(traces: list[Trace], cumulative: bool, threshold: float) -> np.ndarray:
    """Mean tokens read and mean F1."""
    return np.asarray(np.mean(outcome(traces, learned(traces, cumulative, threshold)), axis=1))


def with_text_before(examples: Sequence[Example], passages: int = 4) -> list[Example]:
    """Every fifth example, after some passages that lack its answer."""
    contexts = list(dict.fromkeys(example.context for example in examples))
    random, longer = np.random.default_rng(0), []
    for e in examples[::5]:
        others = [context for context in contexts if e.answers[0] not in context]
        before = [others[index] for index in random.permutation(len(others))[:passages]]
        longer.append(Example(e.id, e.question, "\n\n".join([*before, e.context]), e.answers))
    return longer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True, help="SQuAD v1.1 train")
    parser.add_argument("--steps", type=int, default=50)
    arguments = parser.parse_args()
    recipe, tokenizer = Recipe(), zoo.tokenizer()
    training, held_out = split_by_document(load_examples(arguments.train), recipe.held_out)
    batches = Batches(training, tokenizer, recipe.batch_size, recipe.negatives, seed=1)

    header = ["Training", "Rule", "F1, all read", "Tokens saved", "F1 kept after other text"]
    print(markdown_table(header))
    for name, options in VARIANTS.items():
        reader = Reader(train(options, batches, arguments.steps), tokenizer, SPANS)
        short, long = (trace(reader, e) for e in (held_out, with_text_before(held_out)))
        tokens, full = stop_at(short, False, np.inf)
        for cumulative in (False, True):
            threshold = lowest_threshold(short, cumulative, KEPT, np.arange(0.3, 3, 0.01))
            saved = 1 - stop_at(short, cumulative, threshold)[0] / tokens
            kept = stop_at(long, cumulative, threshold)[1] / stop_at(long, False, np.inf)[1]
            rule = "cumulative" if cumulative else "per slice"
            print(markdown_row(name, rule, 100 * full, f"{saved:.1%}", f"{kept:.1%}"), flush=True)


if __name__ == "__main__":
    main()
