"""Run exports on the pinned server's TensorFlow and tensorflow-text, and compare with Python.

python -m tools.serving.check --dev dev-v1.1.json

It installs those two versions into a temporary folder. Linux only.
"""

import argparse
import dataclasses
import subprocess
import sys
import tempfile
from pathlib import Path

import zoo
from incqa_keras import Answer
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import sample
from incqa_keras.data.loading import load_examples
from incqa_keras.reading import Reader
from incqa_keras.serving import Client
from incqa_keras.serving.export import export
from tools.serving import launch
from zoo import registry

SERVER_VERSION = "2.20.0"  # docs/serving.md pins the same
SERVER_PYTHON = "3.13"  # the last that it has wheels for; only their C++ libraries are loaded
ONE_ARTICLE_IN = 50  # questions


def agree(served: Answer, expected: Answer) -> bool:
    close = abs(served.score - expected.score) < 1e-3
    return close and dataclasses.replace(served, score=expected.score) == expected


def differences(reader: Reader, pairs: list[tuple[str, str]], packages: Path) -> dict[str, int]:
    """How many of the export's answers differ from Python's, for each way of asking."""
    expected = list(reader.answer_many(pairs))
    with (
        tempfile.TemporaryDirectory() as out,
        launch.stand_in(export(reader, Path(out)), packages) as url,
    ):
        client = Client(url, launch.NAME, timeout=300)

        def streamed(question: str, text: str) -> Answer:
            stream = client.stream(question)
            for begin in range(0, len(text), 400):
                stream.feed(text[begin : begin + 400])
            return stream.finish()

        ways = {
            "singly": ([client.answer(*pair) for pair in pairs], expected),
            "in mixed batches": (list(client.answer_many(pairs)), expected),
            "as streams (every tenth)": (
                [streamed(*pair) for pair in pairs[::10]],
                list(reader.answer_many(pairs[::10], in_order=True)),
            ),
        }
    return {way: len(both[0]) - sum(map(agree, *both)) for way, both in ways.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="zoo names or run folders; default: all shipped")
    parser.add_argument("--dev", type=Path, required=True, help="SQuAD v1.1 dev")
    parser.add_argument("--questions", type=int, default=1000)
    arguments = parser.parse_args()
    examples = load_examples(arguments.dev)
    short, long = (sample(e, arguments.questions) for e in (examples, as_articles(examples)))
    mixed = list(short)
    mixed[::ONE_ARTICLE_IN] = long[::ONE_ARTICLE_IN]

    failed = False
    with tempfile.TemporaryDirectory() as packages:
        wheels = [f"{name}=={SERVER_VERSION}" for name in ("tensorflow-cpu", "tensorflow-text")]
        install = ["pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", packages]
        install += ["--python-version", SERVER_PYTHON]
        subprocess.run([sys.executable, "-m", *install, *wheels], check=True)
        for model in arguments.models or registry.shipped():
            reader = zoo.load(model)
            asked = mixed if reader.model.fixed_state else short
            pairs = [(example.question, example.context) for example in asked]
            for way, count in differences(reader, pairs, Path(packages)).items():
                print(
                    f"{model} on {SERVER_VERSION}, {len(pairs):,} questions {way}: {count} differ"
                )
                failed |= count > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
