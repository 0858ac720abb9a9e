"""Fits a reader's calibration and thresholds on held-out examples."""

import bisect
import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from incqa_keras.answer import Answer
from incqa_keras.data.articles import as_articles
from incqa_keras.data.examples import Example, sample
from incqa_keras.evaluation.calibration import RIGHT, fit_logistic, sigmoid
from incqa_keras.evaluation.metric import f1, official_scores, words
from incqa_keras.evaluation.readings import NEVER_STOP, Readings
from incqa_keras.evaluation.scoring import answer_examples
from incqa_keras.models import SpanModel
from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader
from incqa_keras.reading.strategy import length_measure

FEWEST_TO_CALIBRATE, FEWEST_TO_STOP = 40, 200  # answerable questions; fewer give mostly noise
SPANS_COVERED = 0.99  # of the training answers
ARTICLES, STREAMS = 1000, 300  # questions that are also asked of their whole document
F1_LOST_TO_STOPPING = 0.005
F1_LOST_ON_STREAMS = 0.01
F1_LOST_TO_ABSTAINING = 0.002
WITHHELD = 0.06  # of answerable questions, where there are no others to learn from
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

_log = logging.getLogger(__name__)


def fit_span_limit(
    settings: ReadingSettings, lengths: np.ndarray, model: SpanModel, given: int | None = None
) -> ReadingSettings:
    """`settings` with the `given` span limit, or with room for answers of these lengths.

    A limit that is given or has to grow ends the length penalty.
    """
    limit = int(np.quantile(lengths, SPANS_COVERED, method="higher")) if len(lengths) else 0
    if model.independent_slices and model.slice_size:
        limit = min(limit, model.slice_size)
    if given or limit > settings.max_span:
        settings = dataclasses.replace(settings, max_span=given or limit, length_penalty=0)
    if longer := np.count_nonzero(lengths > settings.max_span):
        message = "Answers will have up to %d word pieces; %d in the training data are longer."
        _log.info(message, settings.max_span, longer)
    return settings


def fit_settings(reader: Reader, examples: Sequence[Example]) -> ReadingSettings:
    """The settings that suit `examples`, or the reader's own if there are too few."""
    own, answerable = reader.settings, sum(bool(example.answers) for example in examples)
    if answerable < FEWEST_TO_CALIBRATE:
        _log.info(
            "Calibration and thresholds stay as they were: fitting them needs %d held-out "
            "questions, and there are %d.",
            FEWEST_TO_CALIBRATE,
            answerable,
        )
        return own
    reader.settings = ReadingSettings(  # scores come raw
        own.max_span, own.length_penalty, sentence_cost=own.sentence_cost
    )
    try:
        return _fit(reader, examples, own, answerable)
    finally:
        reader.settings = own


def held_out_scores(reader: Reader, examples: Sequence[Example]) -> dict[str, float]:
    """Exact match and F1 when reading everything, with the best threshold for abstaining."""
    answers = list(answer_examples(reader, examples, min_score=0, read_all=True))
    if errors := [answer.error for answer in answers if answer.error]:
        _log.warning("%d held-out questions failed and score 0. %s", len(errors), errors[0])
    least, unanswerable = 0.0, np.array([not example.answers for example in examples])
    if unanswerable.any():
        overlaps = np.array([f1(a.text, e.answers) for a, e in zip(answers, examples, strict=True)])
        least = fit_min_score(
            np.array([answer.score for answer in answers]), overlaps, unanswerable
        )
    return official_scores(
        examples, [None if a.error else a.text * (a.score >= least) for a in answers]
    )


def fit_min_score(scores: np.ndarray, overlaps: np.ndarray, unanswerable: np.ndarray) -> float:
    """The highest threshold whose F1 is within `F1_LOST_TO_ABSTAINING` of the best one's."""
    order = np.argsort(scores)
    gains = np.where(unanswerable, 1.0, -overlaps)[order]  # of abstaining, on each question
    totals = overlaps.sum() + np.cumsum(gains) - gains  # of abstaining on all that score lower
    return float(scores[order][totals >= (1 - F1_LOST_TO_ABSTAINING) * totals.max()][-1])


def _fit(
    reader: Reader, examples: Sequence[Example], own: ReadingSettings, answerable: int
) -> ReadingSettings:
    ranks = reader.model.independent_slices
    pairs = zip(as_articles(examples), examples, strict=True)
    longer = [
        a for a, e in pairs if reader.model.fixed_state and a.answers and a.context != e.context
    ]
    longer = sample(longer, ARTICLES if ranks else STREAMS)  # reading in order takes far longer
    passages, articles = Readings(reader, examples), Readings(reader, longer)

    threshold, on_streams = own.stop_threshold, own.stream_stop_threshold
    if "stop_confidence" in reader.model.output and answerable >= FEWEST_TO_STOP:
        threshold = _lowest_threshold(passages, F1_LOST_TO_STOPPING, STOP_THRESHOLDS[0])
        if ranks and len(longer) >= FEWEST_TO_STOP:
            threshold = _lowest_threshold(articles, F1_LOST_TO_STOPPING, threshold)
            streams = Readings(reader, longer[:STREAMS], in_order=True)
            on_streams = _lowest_threshold(streams, F1_LOST_ON_STREAMS, threshold)
        elif ranks:  # in order, misleading slices come up before the best one
            on_streams = max(threshold, on_streams or own.stop_threshold)

    groups = [
        [(e, a) for e, a in zip(part.examples, part.at(threshold), strict=True) if not a.error]
        for part in (passages, articles)
    ]
    if sum(map(len, groups)) < FEWEST_TO_CALIBRATE:
        return own
    stops = dataclasses.replace(own, stop_threshold=threshold, stream_stop_threshold=on_streams)
    return _calibrated(stops, groups, ranks)


def _calibrated(
    settings: ReadingSettings, groups: list[list[tuple[Example, Answer]]], ranks: bool
) -> ReadingSettings:
    """`settings` with scores and `min_score` fitted to raw answers, grouped by kind of text."""
    read = [pair for group in groups for pair in group]
    raw = np.clip([answer.score for _, answer in read], 1e-6, 1 - 1e-6)
    lengths = length_measure(
        [len(e.context) if ranks else a.characters_read for e, a in read]
    ).numpy()
    # Among texts of one length, its effect cannot be told from the shift.
    varied = np.ptp(lengths) > 1
    features = np.column_stack([np.log(raw / (1 - raw)), raw, np.ones_like(raw), varied * lengths])
    right = np.array([_rightness(*pair) for pair in read])
    weights = fit_logistic(features, right)
    if min(weights[:2]) < 0:  # calibration never reorders answers
        weights = fit_logistic(features * [1, 0, 1, 1], right)
    slope, per_chance, shift, per_length = max(weights[0], 0.01), *weights[1:]
    scores = sigmoid(features @ [slope, per_chance, shift, per_length])
    if not varied:
        per_length = settings.score_length
        shift -= per_length * float(lengths.mean())

    unanswerable = np.array([not example.answers for example, _ in read])
    if unanswerable.any():
        overlaps = np.array([f1(answer.text, example.answers) for example, answer in read])
        min_score = fit_min_score(scores, overlaps, unanswerable)
    else:
        parts = np.split(scores, [len(groups[0])])
        min_score = min(float(np.quantile(part, WITHHELD)) for part in parts if len(part))
    return dataclasses.replace(
        settings,
        score_slope=round(slope, 4),
        score_chance=round(per_chance, 4),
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


def _lowest_threshold(readings: Readings, tolerance: float, least: float) -> float:
    """The lowest on the grid, from `least` up, that loses at most that share of F1."""

    def overlaps(threshold: float, rows: Sequence[int]) -> np.ndarray:
        pairs = zip(readings.at(threshold, rows), rows, strict=True)
        return np.array([f1(answer.text, readings.examples[row].answers) for answer, row in pairs])

    everything = range(len(readings.examples))
    hasty, full = overlaps(least, everything), overlaps(NEVER_STOP, everything)
    # A question that scores the same at both ends of the grid nearly always does between.
    rows = np.flatnonzero(hasty != full).tolist()
    enough = full[rows].sum() - tolerance * full.sum()
    grid = [threshold for threshold in STOP_THRESHOLDS if threshold >= least]
    return grid[bisect.bisect_left(grid, True, key=lambda t: overlaps(t, rows).sum() >= enough)]
