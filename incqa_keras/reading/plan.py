"""Which slices are worth reading, in what order, and how far to believe each."""

import math
from typing import NamedTuple

import tensorflow as tf

from incqa_keras.layers.slicing import MASKED
from incqa_keras.reading.strategy import Tensors
from incqa_keras.text.relevancy import Relevancy

# Chosen on SQuAD's training articles.
NEVER_SKIPPED = 4  # slices: a text of no more, or the first of a stream
RELEVANT = 0.17  # in order, a slice with this relevancy is read,
NEAR_RECORD = 0.8  # and so is one with this share of the highest so far
BELIEVED = 0.5  # in order, a slice's odds are lowered by how far its relevancy is below this
STANDS_OUT = 0.4  # in order, a relevancy over this and all before it makes a stop more likely,
MOST_LEAD = 2.0  # by up to this in log-odds,
FULL_LEAD_AFTER = 80  # and by less before this many slices, when a record is no surprise

NEIGHBOURS_SHARE = 0.4  # what a match counts for in the slices before and after its own
PRIOR_SLOPE = 8.0  # turns relevancies into log-odds
FEWEST_SLICES, MOST_SLICES = 2, 16  # of a longer whole text
LEAST_PRIOR = 0.018  # for a slice to be read while nothing is found
CONTENTMENT = 3  # that least prior is divided by this power of the chance that nothing is

_SHARPNESS = 200.0  # makes a running log-sum-exp a running maximum, which TensorFlow lacks


class Plan(NamedTuple):
    """Each row's slices in the order to read them. All are `[batch, slices]`.

    Attributes:
        order: The slices' numbers.
        log_prior: What is added to the slice's log-odds of holding the answer.
        most_mass: The slice is read unless the log of 1 plus the odds found so far is higher.
            It never rises along a row.
        lead: What is added to those log-odds only to decide on stopping, not to rank answers.
    """

    order: tf.Tensor
    log_prior: tf.Tensor
    most_mass: tf.Tensor
    lead: tf.Tensor


def nothing_seen(batch: tf.Tensor, max_question: int) -> Tensors:
    """What `make_plan` remembers of earlier slices, before there are any."""
    return {
        "slices": tf.zeros([batch], tf.int32),
        "matches": tf.zeros([batch, max_question]),
        "record": tf.fill([batch], MASKED),
    }


def make_plan(
    relevancy: Relevancy,
    question_ids: tf.Tensor,
    matches: tf.Tensor,
    count: tf.Tensor,
    whole: tf.Tensor,
    read_all: tf.Tensor,
    seen: Tensors,
) -> tuple[Plan, Tensors]:
    """The plan for each row's next `count` slices, and the next `seen`.

    Args:
        matches: `[batch, slices, question tokens]`, from `relevancy`.
        whole: `[batch]`, true where these slices are all of a text that may be ranked.
    """
    _, slices, words = tf.unstack(tf.shape(matches))
    real, whole = tf.sequence_mask(count, slices), whole[:, None]
    number = seen["slices"][:, None] + tf.range(1, slices + 1)
    # In order, a word's rarity is judged only by the slices so far.
    totals = tf.cumsum(tf.concat([seen["matches"][:, None, :words], matches], 1), axis=1)[:, 1:]
    long = whole & (count[:, None] > NEVER_SKIPPED)
    share = NEIGHBOURS_SHARE * tf.cast(long[..., None], tf.float32)
    scores = relevancy.scores(
        question_ids,
        matches + share * (tf.nn.max_pool1d(matches, 3, 1, "SAME") - matches),
        tf.where(whole[..., None], totals[:, -1:], totals),
        tf.where(whole, count[:, None], number)[..., None],
    )
    scores = tf.where(real, scores, MASKED)

    records = tf.concat([seen["record"][:, None], _SHARPNESS * scores], axis=1)
    records = tf.math.cumulative_logsumexp(records, axis=1)
    highest = records[:, :-1] / _SHARPNESS  # before each slice
    enough = tf.minimum(RELEVANT, NEAR_RECORD * highest)
    exempt = whole | read_all[:, None] | (number <= NEVER_SKIPPED)
    wanted = real & (exempt | (scores >= enough))
    priority, order = tf.math.top_k(tf.where(wanted, tf.where(whole, scores, 0.0), MASKED), slices)

    turn = tf.range(slices)
    log_prior = tf.nn.log_softmax(tf.where(turn < MOST_SLICES, PRIOR_SLOPE * priority, MASKED))
    most_mass = (log_prior - math.log(LEAST_PRIOR)) / CONTENTMENT
    choosy = long & ~read_all[:, None]
    most_mass = tf.where(choosy & (turn >= FEWEST_SLICES), most_mass, math.inf)
    doubt = tf.where(exempt, 0.0, PRIOR_SLOPE * tf.minimum(scores - BELIEVED, 0.0))
    log_prior = tf.where(choosy, log_prior, tf.gather(doubt, order, batch_dims=1))
    lead = tf.clip_by_value(PRIOR_SLOPE * (scores - tf.maximum(highest, STANDS_OUT)), 0, MOST_LEAD)
    lead *= tf.minimum(tf.cast(number, tf.float32) / FULL_LEAD_AFTER, 1.0)
    lead = tf.gather(tf.where(exempt, 0.0, lead), order, batch_dims=1)
    plan = Plan(order, log_prior, tf.where(priority > MASKED, most_mass, -math.inf), lead)
    unused = seen["matches"].shape[1] - words
    return plan, {
        "slices": seen["slices"] + count,
        "matches": tf.ensure_shape(
            tf.pad(totals[:, -1], [[0, 0], [0, unused]]), seen["matches"].shape
        ),
        "record": records[:, -1],
    }
