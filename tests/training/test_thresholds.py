import numpy as np
import pytest

from incqa_keras.data.squad import read_squad
from incqa_keras.data.toy import toy_examples
from incqa_keras.evaluation.scoring import evaluate
from incqa_keras.training.thresholds import fit_logistic, fit_min_score, fit_settings
from tests.helpers import sigmoid


def test_logistic_fit_finds_the_true_curve():
    random = np.random.default_rng(0)
    x = random.normal(0, 3, 20_000)
    right = random.random(len(x)) < sigmoid(0.6 * x + 1.2)
    assert fit_logistic(x, right) == pytest.approx((0.6, 1.2), abs=0.05)


def test_min_score_abstains_where_that_pays():
    scores, overlaps = np.array([0.9, 0.1, 0.4, 0.2, 0.7]), np.array([1, 0, 0, 1, 1.0])
    assert fit_min_score(scores, overlaps, np.zeros(5, bool)) == 0.2
    assert fit_min_score(scores, overlaps, overlaps == 0) == 0.7


def test_a_few_examples_leave_the_settings_alone(shipped):
    assert fit_settings(shipped, toy_examples(20)) == shipped.settings


def test_fitted_thresholds_cost_no_more_than_they_may(shipped, squad):
    examples = read_squad(squad / "train-v1.1.json.gz")[::200]
    settings = fit_settings(shipped, examples)
    fitted = evaluate(shipped, examples, stop_threshold=settings.stop_threshold)
    assert fitted["f1"] >= 0.995 * evaluate(shipped, examples, read_all=True)["f1"]
    assert fitted["tokens_read"] < 95
