"""Tokenize a training run's data into a bundle, for `tools.gpu.train`.

python -m tools.gpu.pack runs/bundle docqa --data train-v1.1.json --out runs/docqa --set epochs=20
"""

import argparse
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from incqa_keras.data.batches import CHOOSING_ROWS, Batches
from incqa_keras.data.examples import split_by_document
from incqa_keras.data.loading import Data, load_examples
from incqa_keras.training.claim import fingerprint
from incqa_keras.weights import Arrays
from tools.gpu.job import THOUSANDTHS, Job, read_jobs, store, write_run
from zoo import factory
from zoo.cli.training import parse_settings

DRAWS = 6  # epochs whose slices and negatives are drawn; later ones take these in turn
_CHOOSING_ROWS = (*CHOOSING_ROWS, "seed", "longest_passage", "longest_question")


class Bundle:
    """A folder to pack runs into. Runs with the same rows are tokenized once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._packed: dict[object, dict[str, str]] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def add(
        self, name: str, data: Data, out: Path, pretrained: bool | Path = False, **settings: Any
    ) -> None:
        """As `zoo.train`. `pretrained` may be the `out` of a fresh run in the bundle."""
        earlier = {Path(job.out): job for job in read_jobs(self.folder)}
        with tempfile.TemporaryDirectory() as untrained:
            source = pretrained
            if isinstance(source, Path) and source in earlier and not source.exists():
                job, source = earlier[source], Path(untrained)
                start, _ = factory.prepare(job.model, job.pretrained, job.settings)
                write_run(source, start, start.model())
                settings.setdefault("held_out", job.settings["held_out"])
            start, recipe = factory.prepare(name, source, settings)
        examples, model = load_examples(data), start.model()
        recipe = start.keeping_held_out(recipe, examples, settings)
        settings["held_out"] = recipe.held_out
        training, _ = split_by_document(examples, recipe.held_out)
        draws = min(DRAWS, math.ceil(recipe.epochs))
        pieces = model.slice_size if model.independent_slices else None
        chosen = tuple(getattr(recipe, setting) for setting in _CHOOSING_ROWS)
        key = fingerprint(training), tuple(start.vocabulary), model.spelled, pieces, draws, chosen
        if key not in self._packed:
            batches = Batches.for_recipe(training, start.tokenizer(), model, recipe)
            arrays = as_arrays(batches, draws)
            self._packed[key] = {name: store(self.folder, part) for name, part in arrays.items()}
        origin = pretrained if isinstance(pretrained, bool) else str(pretrained)
        job = Job(name, str(out), origin, settings, fingerprint(examples), self._packed[key])
        job.write(self.folder)


def as_arrays(batches: Batches, draws: int) -> Arrays:
    """What `tools.gpu.batches` reads."""
    rows = batches.rows
    arrays = {"question_lengths": rows.question_ids.row_lengths().numpy()}
    arrays["answer_lengths"] = rows.answer_lengths
    for kind, (asked, text) in rows.inputs.items():
        arrays |= {f"question_{kind}": asked.values.numpy(), f"context_{kind}": text.numpy()}
    for epoch in range(draws):
        drawn, _ = batches.draw(epoch)
        arrays[f"rows_{epoch}"] = drawn.T.copy()
    if batches.taught:
        positions, shares = (part.numpy() for part in batches.taught)
        arrays["shares"] = shares = np.rint(shares * THOUSANDTHS).astype(int)
        arrays["likeliest"] = positions[..., :1]
        arrays["from_likeliest"] = np.where(shares, positions - positions[..., :1], 0)
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=Path, required=True, help="the run folder to be")
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--start-from", type=Path, help="a run folder, or one to be")
    a = parser.parse_args()
    Bundle(a.bundle).add(
        a.model, a.data, a.out, a.start_from or a.pretrained, **parse_settings(a.set)
    )


if __name__ == "__main__":
    main()
