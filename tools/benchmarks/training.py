"""Time training and reading, beside int8 DistilBERT on the same questions and cores.

python -m tools.benchmark --train train-v1.1.json --dev dev-v1.1.json
"""

import argparse
import multiprocessing
import os
import random
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import zoo
from incqa_keras.data.examples import Example
from incqa_keras.data.squad import read_squad
from incqa_keras.evaluation.metric import official_scores
from incqa_keras.options import Recipe

MODEL = "sliced_step_transfer"
ROUNDS = 4  # the contestants take turns, so that a drifting machine treats them alike

Contestant = Callable[[Sequence[Example]], Iterable[str]]


def time_training(path: Path, steps: int) -> str:
    """Passage tokens a second, padding not counted, with `incqa train`'s own step."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as `incqa train` does
    import tensorflow as tf

    from incqa_keras.data.batches import Batches
    from incqa_keras.training.step import default_strategy, make_optimizer, make_train_step

    recipe, strategy = Recipe(), default_strategy()
    batches = Batches(read_squad(path), zoo.tokenizer(), recipe.batch_size, recipe.negatives)
    dataset = batches.dataset().take(1 + steps)
    tokens = sum(int(tf.math.count_nonzero(x["context_ids"])) for x, _, _ in dataset.skip(1))
    with strategy.scope():
        model = zoo.build(MODEL)
        optimizer = make_optimizer(model, recipe, len(dataset))
    distributed = strategy.experimental_distribute_dataset(dataset)
    step = make_train_step(model, optimizer, strategy, recipe.clip_norm, distributed.element_spec)
    remaining = iter(distributed)
    step(next(remaining))  # traces
    began = time.perf_counter()
    for batch in remaining:
        float(step(batch))
    return (
        f"Training: {tokens / (time.perf_counter() - began):,.0f} passage tokens/s over {steps} "
        f"batches; traced {step.experimental_get_tracing_count()} time(s)."
    )


def time_reading(examples: Sequence[Example], cores: int) -> None:
    from tools.peer import DistilBert

    reader, peer = zoo.load(MODEL), DistilBert(cores)

    def batched(read_all: bool) -> Contestant:
        def answers(part: Sequence[Example]) -> Iterable[str]:
            pairs = ((e.question, e.context) for e in part)
            return (a.text for a in reader.answer_many(pairs, min_score=0, read_all=read_all))

        return answers

    def by_word(example: Example) -> str:
        stream = reader.stream(example.question, min_score=0)
        for word in example.context.split(" "):
            stream.feed(word + " ")
        return stream.finish().text

    contestants: dict[str, Contestant] = {
        "int8 DistilBERT": lambda part: (peer.answer(e.question, e.context) for e in part),
        "`answer_many`": batched(read_all=False),
        "`answer_many`, `read_all`": batched(read_all=True),
        "`answer`": lambda part: (
            reader.answer(e.question, e.context, min_score=0).text for e in part
        ),
        "`stream`, word by word": lambda part: map(by_word, part),
    }
    seconds = dict.fromkeys(contestants, 0.0)
    texts: dict[str, list[str]] = {name: [] for name in contestants}
    size = -(-len(examples) // ROUNDS)
    for first in range(0, len(examples), size):
        for name, contestant in contestants.items():
            list(contestant(examples[:2]))  # warms up
            began = time.perf_counter()
            texts[name] += contestant(examples[first : first + size])
            seconds[name] += time.perf_counter() - began

    print("\n| Reader | F1 | ms a paragraph | Speed against the peer |\n|---|---|---|---|")
    for name, spent in seconds.items():
        f1, ratio = official_scores(examples, texts[name])["f1"], seconds["int8 DistilBERT"] / spent
        print(f"| {name} | {f1:.1f} | {1000 * spent / len(examples):.1f} | {ratio:.1f}x |")

    print("\n| Characters, all read | ms | ms per 1,000 characters |\n|---|---|---|")
    text = "\n\n".join(dict.fromkeys(example.context for example in examples))
    for length in (1, 100, 1_000, 10_000, 100_000):
        began = time.perf_counter()
        read = reader.answer(examples[0].question, text[:length], read_all=True).characters_read
        spent = 1000 * (time.perf_counter() - began)
        print(f"| {read:,} | {spent:,.0f} | {1000 * spent / read:,.0f} |")
    for name, loop in {"Batches": reader.loop, "Single questions": reader.one_row_loop}.items():
        print(f"{name}: traced {loop.read.experimental_get_tracing_count()} time(s).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, help="SQuAD v1.1 train, to time training")
    parser.add_argument("--dev", type=Path, help="SQuAD v1.1 dev, to time reading")
    parser.add_argument("--questions", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=60)
    arguments = parser.parse_args()
    cores = os.cpu_count() or 1
    print(f"{MODEL} on {cores} cores")
    if arguments.train:  # in its own process, because oneDNN is chosen at import
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(time_training, arguments.train, arguments.steps).result())
    if arguments.dev:
        time_reading(random.Random(0).sample(read_squad(arguments.dev), arguments.questions), cores)


if __name__ == "__main__":
    main()
