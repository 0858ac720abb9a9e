import numpy as np
import pytest

from incqa_keras.answer import Answer
from incqa_keras.data.examples import Example
from incqa_keras.data.loading import load_examples
from incqa_keras.data.toy import toy_examples
from incqa_keras.evaluation.calibration import calibration_error, fit_logistic
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.options import ReadingSettings
from incqa_keras.training.thresholds import _calibrated, fit_min_score, fit_settings, fit_span_limit
from tests.helpers import sigmoid


def test_logistic_fit_finds_the_true_curve():
    random = np.random.default_rng(0)
    x = random.normal(0, 3, 20_000)
    right = random.random(len(x)) < sigmoid(0.6 * x + 1.2)
    assert fit_logistic(np.c_[x, x**0], right) == pytest.approx((0.6, 1.2), abs=0.05)


@pytest.mark.parametrize("per_chance", [3, -3])
def test_calibration_follows_a_bent_curve_but_never_reorders(per_chance):
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 3, 8000)
    raw = sigmoid(log_odds)
    right = random.random(len(raw)) < sigmoid(0.5 * log_odds + per_chance * (raw - 0.5))
    example = Example("", "Where?", "here or there", ("here",), 0)
    answers = (Answer("here" if r else "or", score=s) for r, s in zip(right, raw, strict=True))
    settings = _calibrated(ReadingSettings(), [[(example, a) for a in answers]], ranks=True)
    assert settings.score_slope > 0
    assert 2 < settings.score_chance < 4 if per_chance > 0 else settings.score_chance == 0


def test_calibration_error_is_the_mean_gap_within_bins():
    scores, right = np.array([0.91, 1.0, 0.2, 0.24]), np.array([True, False, False, True])
    assert calibration_error(scores, right) == pytest.approx((0.91 + 0.56) / 4)


def test_min_score_abstains_where_that_pays():
    scores, overlaps = np.array([0.9, 0.1, 0.4, 0.2, 0.7]), np.array([1, 0, 0, 1, 1.0])
    assert fit_min_score(scores, overlaps, np.zeros(5, bool)) == 0.2
    assert fit_min_score(scores, overlaps, overlaps == 0) == 0.7


def test_the_span_limit_follows_long_answers(recurrent):
    short, long = np.array([3] * 200 + [500]), np.array([3, 70, 20])
    assert fit_span_limit(recurrent.settings, short, recurrent.model) == recurrent.settings
    fitted = fit_span_limit(recurrent.settings, long, recurrent.model)
    assert (fitted.max_span, fitted.length_penalty) == (70, 0)


def test_a_few_examples_leave_the_settings_alone(recurrent):
    assert fit_settings(recurrent, toy_examples(20)) == recurrent.settings


def test_fitted_thresholds_cost_no_more_than_they_may(recurrent, squad, monkeypatch):
    examples = load_examples(squad / "train-v1.1.json.gz")[::200]
    monkeypatch.setattr(recurrent, "settings", fit_settings(recurrent, examples))
    fitted = evaluate(recurrent, examples)
    assert fitted["calibration_error"] < 0.08
    assert fitted["f1"] >= 0.992 * evaluate(recurrent, examples, read_all=True)["f1"]
    assert fitted["tokens_read"] < 95
