"""Trains and scores the cells of an experiment, and keeps each result so that a rerun goes on."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import zoo
from incqa_keras.data.examples import Example, split_by_document
from incqa_keras.data.loading import load_examples
from incqa_keras.evaluation.metric import official_scores
from incqa_keras.evaluation.scoring import answer_examples
from incqa_keras.files import replacing
from incqa_keras.reading import Reader
from incqa_keras.training.claim import fingerprint
from tools.gpu.finish import finish
from tools.gpu.job import read_jobs
from tools.gpu.pack import Bundle
from tools.tables import markdown_table
from zoo.parts import read_folder

HELD_OUT = 0.03  # of the training file; no cell trains on it


@dataclasses.dataclass(frozen=True)
class Cell:
    """One training run.

    Attributes:
        warm: It starts from the study's common checkpoint.
        evaluations: How often it is scored on held-out articles.
    """

    name: str
    model: str
    settings: Mapping[str, Any]
    warm: bool = True
    evaluations: int = 0


def arguments_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--train", type=Path, required=True, help="SQuAD v1.1 train")
    parser.add_argument("--dev", type=Path, required=True, help="SQuAD v1.1 dev")
    parser.add_argument("--glove", type=Path, help="adds a row on the paper's own inputs")
    parser.add_argument("--common-epochs", type=float, default=0.6, help="before the cells part")
    parser.add_argument("--epochs", type=float, default=0.25, help="of each cell, after those")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--bundle", type=Path, help="pack the cells here for tools.gpu.train")
    parser.add_argument("--trained", type=Path, help="what that made of the bundle")
    parser.add_argument("--runs", type=Path, default=Path("runs", name))
    parser.add_argument("--out", type=Path, default=Path("docs/results", name))
    return parser


class Study:
    """Every cell gets the same number of epochs, whether or not it shares the first of them."""

    def __init__(self, arguments: argparse.Namespace, common: Cell, **shared: Any) -> None:
        self.arguments, self.common = arguments, common
        self._shared = {"batch_size": arguments.batch_size, **shared}
        self.training, self.dev = load_examples(arguments.train), load_examples(arguments.dev)
        self._seen, self.held_out = split_by_document(self.training, HELD_OUT)
        self._dev_name = fingerprint(self.dev)
        self._sections: list[str] = []
        self._finished: set[str] = set()
        arguments.out.mkdir(parents=True, exist_ok=True)

    def pack_if_asked(self, cells: Iterable[Cell]) -> None:
        """With `--bundle` and no `--trained`, pack the cells and end the program."""
        a = self.arguments
        if a.bundle and not a.trained:
            bundle = Bundle(a.bundle)
            for cell in {cell.name: cell for cell in (self.common, *cells)}.values():
                data, settings = self._plan(cell)
                start = a.runs / self.common.name if cell.warm else False
                bundle.add(cell.model, data, a.runs / cell.name, start, **settings)
            sys.exit()

    def folder(self, cell: Cell) -> Path:
        """The cell's finished run folder."""
        if cell.name not in self._finished:
            self._train(cell)
            self._finished.add(cell.name)
        return Path(self.arguments.runs, cell.name)

    def _train(self, cell: Cell) -> None:
        a, (data, settings) = self.arguments, self._plan(cell)
        start = self.folder(self.common) if cell.warm else False
        if a.trained:
            jobs = {Path(job.out): job for job in read_jobs(a.bundle)}
            finish(jobs[a.runs / cell.name], a.bundle, a.trained, data, fit_thresholds=False)
        else:
            zoo.train(cell.model, data, a.runs / cell.name, start, **settings)

    def _plan(self, cell: Cell) -> tuple[Sequence[Example], dict[str, Any]]:
        a, settings = self.arguments, {**self._shared, **cell.settings}
        epochs = a.epochs if cell.warm else a.common_epochs + a.epochs * (cell != self.common)
        if "recipe" not in settings:  # a warm start would otherwise get fine-tuning's
            settings = {"learning_rate": 1e-3 if cell.warm else 2e-3, **settings}
        settings |= {"epochs": epochs, "evaluations": cell.evaluations or 1, "held_out": HELD_OUT}
        data = self.training
        if not cell.evaluations:
            data, settings["held_out"] = self._seen, 0
        return data, settings

    def remembered(self, cell: Cell, what: str, work: Callable[[Reader], Any]) -> Any:
        """What `work` makes of the cell's reader, as JSON would give it back."""
        folder = self.folder(cell)
        path = folder / f"{what}-{self._dev_name}.json"
        if not path.exists():
            parts = read_folder(folder)
            settings = dataclasses.replace(parts.config.reading, sentence_cost=0)  # as the papers
            with replacing(path) as temporary:
                result = work(Reader(parts.model(), parts.tokenizer(), settings))
                temporary.write_text(json.dumps(result))
        return json.loads(path.read_text())

    def read(self, reader: Reader) -> list[str]:
        """The forced answers to all of dev, reading everything."""
        return [a.text for a in answer_examples(reader, self.dev, min_score=0, read_all=True)]

    def answers(self, cell: Cell) -> list[str]:
        return list(self.remembered(cell, "answers", self.read))

    def scores(self, cell: Cell) -> dict[str, float]:
        return official_scores(self.dev, self.answers(cell))

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._add(title, markdown_table(header, rows))

    def figure(self, title: str, name: str, figure: Figure) -> None:
        figure.savefig(self.arguments.out / f"{name}.png", dpi=110)
        self._add(title, f"![{title}]({name}.png)")

    def _add(self, title: str, body: str) -> None:
        a = self.arguments
        self._sections.append(f"## {title}\n\n{body}\n")
        budget = (
            f"# Results\n\nEach cell had {a.common_epochs:g} + {a.epochs:g} epochs of "
            f"{a.train.name} in batches of {a.batch_size},\nand is scored on the "
            f"{len(self.dev):,} questions of {a.dev.name}.\n"
        )
        (a.out / "results.md").write_text("\n".join([budget, *self._sections]), encoding="utf-8")


def panels(count: int = 1) -> tuple[Figure, Any]:
    """A figure and its axes, side by side."""
    figure = Figure(figsize=(max(5, 3.6 * count), 3.2), layout="constrained")
    return figure, figure.subplots(1, count)
