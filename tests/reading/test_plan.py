import numpy as np
import pytest
import tensorflow as tf

from incqa_keras.reading import plan
from incqa_keras.text.relevancy import Relevancy
from tests.helpers import softmax

WORDS = 5
RELEVANCY = Relevancy(["[PAD]", *"abcde"], None)


def planned(matches, counts, whole=True, read_all=False):
    rows = len(counts)
    matches = np.float32(matches * (np.arange(matches.shape[1]) < np.c_[counts])[..., None])
    questions = np.tile(np.arange(1, WORDS + 1), (rows, 1))
    flags = (tf.fill([rows], flag) for flag in (whole, read_all))
    seen = plan.nothing_seen(rows, WORDS)
    made, _ = plan.make_plan(RELEVANCY, questions, matches, tf.constant(counts), *flags, seen)
    return plan.Plan(*(part.numpy() for part in made))


@pytest.mark.parametrize("seed", range(3))
def test_a_long_text_matches_numpy_beside_rows_of_other_lengths(seed):
    counts = [40, 5, plan.MOST_SLICES, 23]
    matches = np.random.default_rng(seed).random((len(counts), 40, WORDS)) ** 6
    made = planned(matches, counts)
    for row, count in enumerate(counts):
        own = matches[row, :count]
        near = np.array([own[max(i - 1, 0) : i + 2].max(axis=0) for i in range(count)])
        rarity = np.log((count + 1) / (own.sum(axis=0) + 0.5))
        scores = (own + plan.NEIGHBOURS_SHARE * (near - own)) @ rarity / rarity.sum()
        best = np.argsort(-scores)[: plan.MOST_SLICES]
        prior = softmax(plan.PRIOR_SLOPE * scores[best])
        assert made.order[row, : len(best)].tolist() == best.tolist()
        assert np.exp(made.log_prior[row, : len(best)]) == pytest.approx(prior, rel=1e-3)
        for odds in (0, 0.3, 100):
            worth = prior >= plan.LEAST_PRIOR * (1 + odds) ** plan.CONTENTMENT
            read = np.log1p(odds) <= made.most_mass[row]
            assert np.flatnonzero(read).tolist() == [*range(max(worth.sum(), plan.FEWEST_SLICES))]


@pytest.mark.parametrize(("count", "read_all"), [(plan.NEVER_SKIPPED, False), (30, True)])
def test_a_short_text_or_read_all_reads_everything_and_doubts_nothing(count, read_all):
    matches = np.zeros((1, 30, WORDS))
    matches[0, 2] = 1
    made = planned(matches, [count], read_all=read_all)
    assert made.order[0, 0] == 2
    assert sorted(made.order[made.most_mass == np.inf]) == [*range(count)]
    assert not made.log_prior.any()


def test_in_order_only_the_first_slices_and_the_relevant_ones_are_read():
    matches = np.zeros((1, 12, WORDS))
    matches[0, [1, 7, 10]] = 1
    made = planned(matches, [12], whole=False)
    assert made.order[made.most_mass == np.inf].tolist() == [0, 1, 2, 3, 7, 10]
    assert not made.log_prior[made.most_mass == np.inf].any()


@pytest.mark.parametrize("seed", range(3))
def test_in_order_a_later_slice_is_doubted_for_its_low_relevancy(seed):
    matches = np.random.default_rng(seed).random((1, 30, WORDS)) ** 2
    rarity = np.log((np.c_[1:31] + 1) / (matches[0].cumsum(axis=0) + 0.5))
    scores = (matches[0] * rarity).sum(axis=1) / rarity.sum(axis=1)
    doubt = plan.PRIOR_SLOPE * np.minimum(scores - plan.BELIEVED, 0)
    doubt[: plan.NEVER_SKIPPED] = 0
    made = planned(matches, [30], whole=False)
    assert doubt.min() < -1
    assert made.log_prior[0] == pytest.approx(doubt[made.order[0]], abs=1e-4)
    assert not planned(matches, [30], whole=False, read_all=True).log_prior.any()


def test_in_order_only_a_slice_that_beats_all_before_it_has_a_lead():
    matches, expected = np.zeros((1, 90, WORDS)), np.zeros(90)
    matches[0, [10, 39, 50, 81, 84, 87]] = np.c_[[0.3, 0.5, 0.45, 0.6, 1.0, 0.9]]
    expected[[39, 81, 84]] = 0.8 / 2, 0.8, plan.MOST_LEAD
    made = planned(matches, [90], whole=False)
    assert made.lead[0] == pytest.approx(expected[made.order[0]], abs=1e-3)
    assert not planned(matches, [90]).lead.any()
