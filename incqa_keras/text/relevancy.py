"""A cheap score of how likely each slice is to hold a question's answer."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from incqa_keras.graphs import row_ids
from incqa_keras.layers.relevancy_scaling import cosines

UNRELATED = 0.2  # a cosine that words have by chance

# Rare in documents, yet no sign of an answer.
_ASKING = "? did do does how kind many much name type what when where which who whom whose why"


class Relevancy:
    """Paper B's relevancy turned round: how well a slice covers each word of the question.

    A word counts by its highest cosine with a word of the slice, and the more the rarer
    such matches are in this text. The score runs from 0 to 1.

    Args:
        vocabulary: The tokenizer's pieces in id order.
        table: The model's word vectors, `[pieces, width]`.
    """

    def __init__(self, vocabulary: Sequence[str], table: Any) -> None:
        ignored = {*_ASKING.split(), vocabulary[0].lower()}
        self._counts = tf.constant([float(piece.lower() not in ignored) for piece in vocabulary])
        self._table = table

    def matches(
        self, question_ids: tf.Tensor, slice_ids: tf.RaggedTensor, rows: tf.Tensor
    ) -> tf.Tensor:
        """`[slices, question tokens]`, from 0 to 1. `rows` names each slice's question."""
        batch, tokens = tf.unstack(tf.shape(question_ids))
        words, word = tf.unique(slice_ids.values)
        # After one gather from the variable itself, every plain read of it would copy it whole.
        table = tf.convert_to_tensor(self._table)
        centre = tf.reduce_mean(_every_nth_row(table, min(64, table.shape[0])), 0)
        vectors = (tf.gather(table, tf.reshape(ids, [-1])) for ids in (words, question_ids))
        similar = cosines(*(vector - centre for vector in vectors))  # each distinct word once
        similar = tf.reshape(similar, [tf.size(words) * batch, tokens])
        slices = row_ids(slice_ids.row_splits)
        of_tokens = tf.gather(similar, word * batch + tf.gather(rows, slices))
        highest = tf.math.unsorted_segment_max(of_tokens, slices, tf.size(rows))
        return (tf.maximum(highest, UNRELATED) - UNRELATED) / (1 - UNRELATED)

    def scores(
        self, question_ids: tf.Tensor, matches: tf.Tensor, total: tf.Tensor, count: tf.Tensor
    ) -> tf.Tensor:
        """`[batch, slices]`, for `matches` of shape `[batch, slices, question tokens]`.

        Rarity is judged from `total`, the sum of the matches of `count` slices.
        """
        rarity = tf.math.log((tf.cast(count, tf.float32) + 1) / (total + 0.5))
        weights = rarity * tf.gather(self._counts, question_ids)[:, None]
        # With no word to go by, as in "Why?", every slice is relevant.
        return 1 - tf.math.divide_no_nan(
            tf.reduce_sum(weights * (1 - matches), 2), tf.reduce_sum(weights, 2)
        )


def _every_nth_row(table: tf.Tensor, n: int) -> tf.Tensor:
    """Faster than a gather, which TensorFlow spreads over threads."""
    rows, width = table.shape
    return tf.reshape(table[: rows // n * n], [-1, n * width])[:, :width]
