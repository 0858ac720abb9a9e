"""Times contestants on the same questions, and what the reading benchmarks share."""

import argparse
import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.metric import official_scores
from incqa_keras.reading import Reader
from tools.benchmarks.peer import DISTILBERT
from tools.tables import markdown_table
from zoo import registry

CORES = os.cpu_count() or 1
CALLERS = 2
ROUNDS = 4  # the contestants take turns, so that a drifting machine treats them alike

Contestant = Callable[[Sequence[Example]], Iterable[str]]


@dataclasses.dataclass(frozen=True)
class Result:
    task: str
    questions: int
    reader: str
    f1: float
    milliseconds: float
    speed: float  # as a multiple of int8 DistilBERT's


def parse(description: str | None) -> tuple[argparse.Namespace, dict[str, list[Example]]]:
    """The command line, and the questions of each task."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", help="zoo names or run folders; default: all shipped")
    parser.add_argument("--data", type=Path, required=True, help="such as SQuAD v1.1 dev")
    parser.add_argument("--paragraphs", type=int, default=1000, help="questions")
    parser.add_argument("--articles", type=int, default=1000, help="questions")
    parser.add_argument("--out", type=Path, help="a folder for the table and any plot")
    arguments = parser.parse_args()
    arguments.models = arguments.models or registry.shipped()
    examples = load_examples(arguments.data)
    tasks = {
        "Paragraphs": sample(examples, arguments.paragraphs),
        "Articles": sample(as_articles(examples), arguments.articles),
    }
    return arguments, {task: asked for task, asked in tasks.items() if asked}


def takes(reader: Reader, task: str) -> bool:
    """Whether the task's texts are within the reader's limit."""
    return reader.model.fixed_state or task == "Paragraphs"


def concurrently(answer: Callable[[str, str], str]) -> Contestant:
    def contestant(part: Sequence[Example]) -> Iterable[str]:
        with ThreadPoolExecutor(CALLERS) as pool:
            return list(pool.map(lambda e: answer(e.question, e.context), part))

    return contestant


def race(task: str, contestants: dict[str, Contestant], examples: list[Example]) -> list[Result]:
    seconds = dict.fromkeys(contestants, 0.0)
    texts: dict[str, list[str]] = {name: [] for name in contestants}
    size = -(-len(examples) // ROUNDS)
    for first in range(0, len(examples), size):
        for name, contestant in contestants.items():
            list(contestant(examples[:2]))  # warms up
            began = time.perf_counter()
            texts[name] += contestant(examples[first : first + size])
            seconds[name] += time.perf_counter() - began
    return [
        Result(
            task,
            len(examples),
            name,
            official_scores(examples, texts[name])["f1"],
            1000 * spent / len(examples),
            seconds[DISTILBERT] / spent,
        )
        for name, spent in seconds.items()
    ]


def table(results: Iterable[Result]) -> str:
    return markdown_table(
        ["Text", "Questions", "Reader", "F1", "ms a question", "Speed"],
        [
            (r.task, f"{r.questions:,}", r.reader, r.f1, r.milliseconds, f"{r.speed:.1f}x")
            for r in results
        ],
    )
