"""Finds the Markdown among a slice's tokens, which a network that learned from prose misreads."""

from collections.abc import Sequence

import tensorflow as tf


class MarkupFinder:
    """Marks the `**` of bold text, and all of `[a link](and/its/target)` but its words.

    Args:
        vocabulary: The tokenizer's pieces in id order.
    """

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._ids = {mark: vocabulary.index(mark) if mark in vocabulary else -1 for mark in "*[]()"}

    def __call__(self, ids: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        """Whether each token is markup. All are `[rows, tokens]`."""
        marks = {mark: ids == number for mark, number in self._ids.items()}
        bold = marks["*"] & (_previous(marks["*"]) | _next(marks["*"]))
        spaced = starts > _previous(ends)
        targets = marks["]"] & _next(marks["("] & ~spaced)
        over = (_previous(marks[")"]) | spaced) & ~targets
        target_follows = _nearest(targets[:, ::-1], (marks["]"] & ~targets)[:, ::-1])[:, ::-1]
        return bold | (marks["["] & target_follows) | _nearest(targets, over)


def _previous(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values, [[0, 0], [1, 0]])[:, :-1]


def _next(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values, [[0, 0], [0, 1]])[:, 1:]


def _nearest(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """For each position, whether `one` holds more lately up to it than `other`."""
    position = tf.range(tf.shape(one)[1])
    reach = tf.where(position <= position[:, None], position + 1, 0)
    latest = [tf.reduce_max(tf.where(marked[:, None], reach, 0), 2) for marked in (one, other)]
    return latest[0] > latest[1]
