"""Fits a reader's calibration and thresholds on held-out examples."""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np

from incqa_keras.answer import Answer
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.evaluation.calibration import RIGHT, fit_logistic, sigmoid
from incqa_keras.evaluation.metric import f1, words
from incqa_keras.evaluation.scoring import answer_examples
from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader
from incqa_keras.reading.strategy import length_measure

FEWEST_EXAMPLES = 200  # with fewer, a fit is mostly noise
ARTICLES, STREAMS = 500, 300  # questions that are also asked of their whole document
F1_LOST_TO_STOPPING = 0.005
F1_LOST_ON_STREAMS = 0.01
F1_LOST_TO_ABSTAINING = 0.002
WITHHELD = 0.05  # of answerable questions, where there are no others to learn from
NEVER_STOP = 1e9
STOP_THRESHOLDS = (
    0.7,
    0.8,
    0.85,
    0.9,
    0.93,
    0.95,
    0.97,
    0.98,
    0.99,
    0.995,
    0.998,
    1.2,
    1.5,
    NEVER_STOP,
)


def fit_settings(reader: Reader, examples: Sequence[Example]) -> ReadingSettings:
    """The settings that suit `examples`, or the reader's own if there are too few."""
    own = reader.settings
    if sum(bool(example.answers) for example in examples) < FEWEST_EXAMPLES:
        return own
    reader.settings = ReadingSettings(own.max_span, own.length_penalty)  # scores come raw
    try:
        return _fit(reader, examples)
    finally:
        reader.settings = own


def fit_min_score(scores: np.ndarray, overlaps: np.ndarray, unanswerable: np.ndarray) -> float:
    """The highest threshold whose F1 is within `F1_LOST_TO_ABSTAINING` of the best one's."""
    order = np.argsort(scores)
    gains = np.where(unanswerable, 1.0, -overlaps)[order]  # of abstaining, on each question
    totals = overlaps.sum() + np.cumsum(gains) - gains  # of abstaining on all that score lower
    return float(scores[order][totals >= (1 - F1_LOST_TO_ABSTAINING) * totals.max()][-1])


def _fit(reader: Reader, examples: Sequence[Example]) -> ReadingSettings:
    ranks = reader.model.independent_slices
    pairs = zip(as_articles(examples), examples, strict=True)
    longer = [
        a for a, e in pairs if reader.model.fixed_state and a.answers and a.context != e.context
    ]
    longer = sample(longer, ARTICLES)
    passages, articles = _Readings(reader, examples), _Readings(reader, longer)

    threshold, on_streams = NEVER_STOP, None
    if "stop_confidence" in reader.model.output:
        threshold = passages.lowest_threshold(F1_LOST_TO_STOPPING, STOP_THRESHOLDS[0])
    if ranks and longer:
        threshold = articles.lowest_threshold(F1_LOST_TO_STOPPING, threshold)
        streams = _Readings(reader, longer[:STREAMS], in_order=True)
        on_streams = streams.lowest_threshold(F1_LOST_ON_STREAMS, threshold)

    asked, answers = [*examples, *longer], passages.at(threshold) + articles.at(threshold)
    both = list(zip(asked, answers, strict=True))
    raw = np.clip([answer.score for answer in answers], 1e-6, 1 - 1e-6)
    lengths = length_measure([len(e.context) if ranks else a.characters_read for e, a in both])
    features = np.column_stack([np.log(raw / (1 - raw)), np.ones_like(raw), lengths])
    slope, shift, per_length = fit_logistic(features, np.array([_rightness(*p) for p in both]))
    slope = max(slope, 0.01)  # calibration never reorders answers
    scores = sigmoid(features @ [slope, shift, per_length])

    unanswerable = np.array([not example.answers for example in asked])
    if unanswerable.any():
        overlaps = np.array([f1(answer.text, example.answers) for example, answer in both])
        min_score = fit_min_score(scores, overlaps, unanswerable)
    else:
        parts = np.split(scores, [len(examples)])
        min_score = min(float(np.quantile(part, WITHHELD)) for part in parts if len(part))
    return dataclasses.replace(
        reader.settings,
        stop_threshold=threshold,
        stream_stop_threshold=on_streams,
        score_slope=round(slope, 4),
        score_shift=round(shift, 4),
        score_length=round(per_length, 4),
        min_score=round(min(min_score, 0.5), 4),  # an answer that is probably right is given
    )


def _rightness(example: Example, answer: Answer) -> float:
    """1 or 0; or a half where the only reference is a much longer or shorter form of it.

    People differ on how much of a phrase to mark, so a second reference often matches those.
    """
    if example.answers and f1(answer.text, example.answers) >= RIGHT:
        return 1.0
    if len(example.answers) != 1:
        return 0.0
    shorter, longer = sorted((" ".join(words(t)) for t in (answer.text, *example.answers)), key=len)
    return 0.5 * (bool(shorter) and f" {shorter} " in f" {longer} ")


class _Readings:
    """Forced answers at any stop threshold. Each is read once, and only if it may differ."""

    def __init__(self, reader: Reader, examples: Sequence[Example], in_order: bool = False) -> None:
        self._reader, self._examples, self._in_order = reader, examples, in_order
        self._known: list[dict[float, Answer]] = [{} for _ in examples]

    def at(self, threshold: float, rows: Sequence[int] | None = None) -> list[Answer]:
        rows = range(len(self._examples)) if rows is None else rows
        for known in (self._known[row] for row in rows):
            for lower, answer in list(known.items()):
                if lower < threshold and answer.stop_reason != "confident":
                    known[threshold] = answer
        missing = [row for row in rows if threshold not in self._known[row]]
        answers = answer_examples(
            self._reader,
            [self._examples[row] for row in missing],
            min_score=0,
            stop_threshold=threshold,
            in_order=self._in_order,
        )
        for row, answer in zip(missing, answers, strict=True):
            self._known[row][threshold] = answer
        return [self._known[row][threshold] for row in rows]

    def lowest_threshold(self, tolerance: float, least: float) -> float:
        """The lowest on the grid, from `least` up, that loses at most that share of F1."""

        def overlaps(threshold: float, rows: Sequence[int]) -> np.ndarray:
            pairs = zip(self.at(threshold, rows), rows, strict=True)
            return np.array([f1(answer.text, self._examples[row].answers) for answer, row in pairs])

        everything = range(len(self._examples))
        hasty, full = overlaps(least, everything), overlaps(NEVER_STOP, everything)
        # A question that scores the same at both ends of the grid nearly always does between.
        rows = np.flatnonzero(hasty != full).tolist()
        enough = full[rows].sum() - tolerance * full.sum()
        grid = [threshold for threshold in STOP_THRESHOLDS if threshold >= least]
        return grid[bisect.bisect_left(grid, True, key=lambda t: overlaps(t, rows).sum() >= enough)]
