"""Every way of asking, on a sentence, a paragraph, an article and a 500,000-word book.

python -m tools.benchmarks.interfaces --data train-v1.1.json
"""

import argparse
import dataclasses
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

import zoo
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.data.loading import load_examples
from incqa_keras.reading import Reader
from tools.benchmarks.streams import PAGE, streamed
from tools.tables import markdown_row, markdown_table
from zoo import registry

BOOK = 500_000  # words
QUESTIONS = 5  # on each text but the book

Way = Callable[[Sequence[Example]], object]


def texts(examples: Sequence[Example]) -> dict[str, list[Example]]:
    """The same questions, which the middle of the book answers, on texts of four sizes."""
    passages = "\n\n".join(dict.fromkeys(example.context for example in examples))
    book = " ".join(passages.split(" ")[:BOOK])
    middle = book[len(book) // 2 :].split("\n\n")[1]
    document = next(example.document for example in examples if example.context == middle)
    article = [example for example in examples if example.document == document]
    asked = sample(article, QUESTIONS)

    def sentence(e: Example) -> str:
        return e.context[: e.start].rpartition(". ")[2] + e.context[e.start :].partition(". ")[0]

    return {
        "Sentence": [dataclasses.replace(e, context=sentence(e)) for e in asked],
        "Paragraph": asked,
        "Article": sample(as_articles(article), QUESTIONS),
        "Book": [dataclasses.replace(e, context=book) for e in asked[:1]],
    }


def in_process(reader: Reader, folder: Path) -> dict[str, Way]:
    export = tf.saved_model.load(zoo.export(reader, folder))

    def served(e: Example) -> object:
        inputs = {"question": tf.constant([e.question]), "context": tf.constant([e.context])}
        return export.signatures["serving_default"](**inputs)

    def again(e: Example) -> object:
        return reader.answer(e.question, e.context)

    def each(ask: Callable[[Example], object]) -> Way:
        """Every question pays for tokenizing its text."""

        def anew(e: Example) -> object:
            reader.one_row_runner.index.cache_clear()
            return ask(e)

        return lambda asked: list(map(anew, asked))

    def many(asked: Sequence[Example]) -> object:
        reader.one_row_runner.index.cache_clear()
        return list(reader.answer_many((e.question, e.context) for e in asked))

    return {
        "`answer`": each(again),
        "`answer`, text seen before": lambda asked: list(map(again, asked)),
        "`answer_many`": many,
        "`top_answers`": each(lambda e: reader.top_answers(e.question, e.context)),
        "`stream`, by the page": each(lambda e: streamed(reader, e.question, e.context, PAGE)),
        "The export": each(served),
    }


def commands(model: str, folder: Path) -> dict[str, Way]:
    text, data = folder / "text.txt", folder / "data.json"

    def command(*arguments: object) -> Way:
        def run(asked: Sequence[Example]) -> None:
            (e,) = asked
            text.write_text(e.context, encoding="utf-8")
            row = {"question": e.question, "context": e.context, "answer": e.answers[0]}
            data.write_text(json.dumps([row]))
            given = [e.question if part is None else str(part) for part in arguments]
            python("-m", "zoo.cli", *given, "--model", model)

        return run

    return {
        "`incqa ask`": command("ask", None, text),
        "`incqa predict`": command("predict", data, "--out", folder / "answers.jsonl"),
        "`incqa evaluate`": command("evaluate", data),
    }


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def print_row(name: str, times: Sequence[float]) -> None:
    print(markdown_row(name, *(f"{spent:,.0f}" for spent in times)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="zoo names or run folders; default: all shipped")
    parser.add_argument("--data", type=Path, required=True, help="SQuAD v1.1 train")
    arguments = parser.parse_args()
    all_sizes = texts(load_examples(arguments.data))
    for line in (["-c", "import tensorflow"], ["-m", "zoo.cli", "models"]):
        print(f"python {' '.join(line)}: {milliseconds(python, *line):,.0f} ms")
    for model in arguments.models or registry.shipped():
        reader = zoo.load(model)
        sizes = dict(itertools.islice(all_sizes.items(), None if reader.model.fixed_state else 2))
        print("\n" + markdown_table([f"`{model}`, ms a question", *sizes]))
        with tempfile.TemporaryDirectory() as folder:
            for name, way in in_process(reader, Path(folder, "export")).items():
                way(sizes.get("Article", sizes["Paragraph"]))  # warms up
                times = [milliseconds(way, asked) / len(asked) for asked in sizes.values()]
                print_row(name, times)
            for name, way in commands(model, Path(folder)).items():
                print_row(name, [milliseconds(way, asked[:1]) for asked in sizes.values()])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\nThe largest command took {peak / 1024:,.0f} MB.")


if __name__ == "__main__":
    main()
