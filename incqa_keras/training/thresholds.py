"""Fits a reader's calibration and thresholds on held-out examples."""

import bisect
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.evaluation.metric import f1
from incqa_keras.evaluation.scoring import answer_examples
from incqa_keras.options import ReadingSettings
from incqa_keras.reading import Reader

FEWEST_EXAMPLES = 200  # with fewer, a fit is mostly noise
F1_LOST_TO_STOPPING = 0.005
F1_LOST_TO_ABSTAINING = 0.002
STOP_THRESHOLDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99, 1.0, 1.2, 1.5)
NEVER_STOP = 1e9


def fit_settings(reader: Reader, examples: Sequence[Example]) -> ReadingSettings:
    """The settings that suit `examples`, or the reader's own if there are too few."""
    answerable = [example for example in examples if example.answers]
    if len(answerable) < FEWEST_EXAMPLES:
        return reader.settings

    @functools.cache
    def read(threshold: float) -> tuple[list[Answer], np.ndarray]:
        answers = list(answer_examples(reader, examples, min_score=0, stop_threshold=threshold))
        overlaps = [f1(a.text, e.answers) for a, e in zip(answers, examples, strict=True)]
        return answers, np.array(overlaps)

    threshold = NEVER_STOP
    answers, overlaps = read(threshold)
    if "stop_confidence" in reader.model.output:
        enough = (1 - F1_LOST_TO_STOPPING) * overlaps.sum()
        index = bisect.bisect_left(STOP_THRESHOLDS, True, key=lambda t: read(t)[1].sum() >= enough)
        threshold = (*STOP_THRESHOLDS, NEVER_STOP)[index]
        answers, overlaps = read(threshold)

    old = reader.settings
    scores = np.clip([answer.score for answer in answers], 1e-6, 1 - 1e-6)
    log_odds = (np.log(scores / (1 - scores)) - old.score_shift) / old.score_slope
    slope, shift = fit_logistic(log_odds, overlaps >= 0.5)
    unanswerable = np.array([not example.answers for example in examples])
    min_score = fit_min_score(_sigmoid(slope * log_odds + shift), overlaps, unanswerable)
    return dataclasses.replace(
        old,
        stop_threshold=threshold,
        score_slope=round(slope, 4),
        score_shift=round(shift, 4),
        min_score=round(min_score, 4),
    )


def fit_min_score(scores: np.ndarray, overlaps: np.ndarray, unanswerable: np.ndarray) -> float:
    """The highest threshold whose F1 is within `F1_LOST_TO_ABSTAINING` of the best one's."""
    order = np.argsort(scores)
    gains = np.where(unanswerable, 1.0, -overlaps)[order]  # of abstaining, on each question
    totals = overlaps.sum() + np.cumsum(gains) - gains  # of abstaining on all that score lower
    return float(scores[order][totals >= (1 - F1_LOST_TO_ABSTAINING) * totals.max()][-1])


def fit_logistic(x: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Slope and shift of `sigmoid(slope * x + shift)`, by damped Newton steps.

    The slope stays positive, so that calibration never reorders answers.
    """
    features = np.column_stack([x, np.ones_like(x)])
    weights = np.zeros(2)
    for _ in range(50):
        chance = _sigmoid(features @ weights)
        curvature = features.T @ (features * (chance * (1 - chance))[:, None]) + np.eye(2)
        weights -= np.linalg.solve(curvature, features.T @ (chance - right) + weights)
    return max(float(weights[0]), 0.01), float(weights[1])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
