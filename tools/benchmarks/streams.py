"""What a stream costs for each word: by the page and by the word, and at ten times the length.

python -m tools.benchmarks.streams --data train-v1.1.json

No stream stops, so that each runs its whole length.
"""

import argparse
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

import zoo
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import sample
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.readings import NEVER_STOP
from incqa_keras.questions import Options, Pair
from incqa_keras.reading import Reader
from tools.report_card import unrelated
from tools.tables import markdown_row, markdown_table
from zoo import registry

PAGE, SHORT = 500, 10_000  # words
ARTICLES = 5
FAR_FETCHED = "Who designed the harbour bridge in Sydney?"


def pieces(text: str, words: int) -> Iterator[str]:
    return (piece[0] for piece in re.finditer(rf"(?:\S+\s*){{1,{words}}}", text))


def streamed(
    reader: Reader, question: str, text: str, words: int, **options: Unpack[Options]
) -> None:
    stream = reader.stream(question, **options)
    for piece in pieces(text, words):
        if stream.feed(piece).stop_reason == "confident":
            break
    stream.finish()


def microseconds(reader: Reader, pairs: Sequence[Pair], words: int) -> float:
    began = time.perf_counter()
    for pair in pairs:
        streamed(reader, *pair, words, stop_threshold=NEVER_STOP)
    return 1e6 * (time.perf_counter() - began) / sum(len(text.split()) for _, text in pairs)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def print_cost(reader: Reader, question: str, text: str, times: int) -> None:
    """Time and memory for a stream that has `text` so many `times`."""
    pages = list(pieces(text + "\n\n", PAGE))
    stream, most = reader.stream(question, stop_threshold=NEVER_STOP), 0.0
    began, words = time.perf_counter(), times * len(text.split())
    for page in pages * times:
        stream.feed(page)
        most = max(most, resident_megabytes())
    cost = 1e6 * (time.perf_counter() - began) / words
    print(f"{words:,} words: {cost:.0f} µs each, and at most {most:,.0f} MB resident.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="zoo names or run folders; default: all shipped")
    parser.add_argument("--data", type=Path, required=True, help="SQuAD v1.1")
    arguments = parser.parse_args()
    examples = load_examples(arguments.data)
    asked = sample(as_articles(examples), ARTICLES)
    question, other = asked[0].question, unrelated(examples, asked[0], SHORT)
    texts = {
        "The question's article": [(e.question, e.context) for e in asked],
        "Unrelated articles": [(question, other)],
        "The same, nearly all skipped": [(FAR_FETCHED, other)],
    }
    for model in arguments.models or registry.shipped():
        reader = zoo.load(model)
        if not reader.model.fixed_state:
            print(f"{model} takes no long streams.")
            continue
        microseconds(reader, [(question, other[:5000])], 1)  # warms up
        print(markdown_table([f"`{model}`, µs a word", "By the page", "By the word", "Ratio"]))
        for name, pairs in texts.items():
            page, word = (microseconds(reader, pairs, words) for words in (PAGE, 1))
            print(markdown_row(name, round(page), round(word), f"{word / page:.2f}"))
        for times in (1, 10):
            print_cost(reader, question, other, times)
        print()


if __name__ == "__main__":
    main()
