"""Time and memory to load and tokenize a training file, and one many times its size.

python -m tools.benchmarks.loading --data train-v1.1.json
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import zoo
from incqa_keras.data.loading import load_examples
from incqa_keras.files import read_json_text
from tools.tables import markdown_row, markdown_table


def measure(path: Path) -> str:
    """Memory is the peak's growth over that of the imports, in Linux's units."""
    from incqa_keras.data.batches import Batches

    tokenizer = zoo.tokenizer()
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    examples = load_examples(path)
    Batches(examples, tokenizer)
    seconds = time.perf_counter() - began
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return markdown_row(f"{len(examples):,}", seconds, f"{grown:,.0f}")


def write_copies(source: Path, copies: int, path: Path) -> None:
    """A SQuAD file that many times over, with no passage, id or title repeated."""
    text, articles = read_json_text(source), []
    for copy in range(copies):
        for article in json.loads(text)["data"]:
            article["title"] += f" {copy}"
            for paragraph in article["paragraphs"]:
                paragraph["context"] += f" {copy}"
                for question in paragraph["qas"]:
                    question["id"] += f"-{copy}"
            articles.append(json.dumps(article))
    path.write_text(f'{{"data": [{", ".join(articles)}]}}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="SQuAD v1.1 train")
    parser.add_argument("--copies", type=int, default=10)
    arguments = parser.parse_args()
    print(markdown_table(["Questions", "Seconds", "MB"]))
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        larger = Path(folder, "larger.json")
        fresh.submit(write_copies, arguments.data, arguments.copies, larger).result()
        for path in (arguments.data, larger):
            print(fresh.submit(measure, path).result(), flush=True)


if __name__ == "__main__":
    main()
