"""What a few hundred labels gain on other documents, with the default settings, and how fast.

python -m tools.benchmarks.fine_tuning --data policyqa-test.json
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import zoo
from incqa_keras.data.examples import sample, split_by_document
from incqa_keras.data.loading import load_examples
from zoo import registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default=registry.DEFAULT_READER)
    parser.add_argument("--data", type=Path, required=True, help="half its documents are scored")
    parser.add_argument("--labels", type=int, default=300, help="questions to train on")
    parser.add_argument("--questions", type=int, default=1000, help="questions to score")
    arguments = parser.parse_args()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as `incqa train` does
    labelled, others = split_by_document(load_examples(arguments.data), 0.5)
    labelled, others = sample(labelled, arguments.labels), sample(others, arguments.questions)
    with tempfile.TemporaryDirectory() as run:
        began = time.perf_counter()
        zoo.train(arguments.name, labelled, run, pretrained=True)
        seconds = time.perf_counter() - began
        from incqa_keras.evaluation.scoring import evaluate

        before, after = (evaluate(zoo.load(model), others)["f1"] for model in (arguments.name, run))
    print(
        f"{len(labelled):,} labels took {seconds:.0f} s. F1 on {len(others):,} questions of other "
        f"documents went from {before:.1f} to {after:.1f}."
    )


if __name__ == "__main__":
    main()
