"""A reader's forced answers at many stop thresholds, without reading everything each time."""

from collections.abc import Sequence

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.evaluation.scoring import answer_examples
from incqa_keras.reading import Reader

NEVER_STOP = 1e9


class Readings:
    """Remembers its answers. One that did not stop at a threshold stands for all higher ones."""

    def __init__(self, reader: Reader, examples: Sequence[Example], in_order: bool = False) -> None:
        self.examples = examples
        self._reader, self._in_order = reader, in_order
        self._known: list[dict[float, Answer]] = [{} for _ in examples]

    def at(self, threshold: float, rows: Sequence[int] | None = None) -> list[Answer]:
        """The answers to the examples numbered `rows`, or to all."""
        rows = range(len(self.examples)) if rows is None else rows
        for known in (self._known[row] for row in rows):
            for lower, answer in list(known.items()):
                if lower < threshold and answer.stop_reason != "confident":
                    known[threshold] = answer
        missing = [row for row in rows if threshold not in self._known[row]]
        answers = answer_examples(
            self._reader,
            [self.examples[row] for row in missing],
            min_score=0,
            stop_threshold=threshold,
            in_order=self._in_order,
        )
        for row, answer in zip(missing, answers, strict=True):
            self._known[row][threshold] = answer
        return [self._known[row][threshold] for row in rows]
