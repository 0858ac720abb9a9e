"""Cuts tokens into slices that end where sentences do."""

from typing import NamedTuple

import tensorflow as tf

from incqa_keras.text.breaks import LOOK_BACK, PARAGRAPH, SENTENCE


class Slices(NamedTuple):
    """Slices in reading order, row after row. Positions count over all rows laid end to end.

    The network sees tokens `begin` to `end`. Only spans that start from `own_begin` to
    `own_end` are the slice's own. Those ranges tile the text, so no span is found twice.
    """

    row: tf.Tensor
    begin: tf.Tensor
    own_begin: tf.Tensor
    own_end: tf.Tensor
    end: tf.Tensor


def tokens_to_keep(size: int, carry: int) -> int:
    """How many tokens before a slice's own decide where it begins and ends."""
    return max(carry, size // 8) + LOOK_BACK


def lead(opening: tf.Tensor, size: int | tf.Tensor, carry: int | tf.Tensor) -> tf.Tensor:
    """How many tokens a slice shows before its own, given the break at which those begin."""
    carry = tf.minimum(carry, size // 2)
    tokens = tf.where(opening == SENTENCE, carry, tf.maximum(carry, size // 8))
    return tf.where(opening == PARAGRAPH, 0, tokens)


def cut(
    breaks: tf.RaggedTensor,
    size: int | tf.Tensor,
    carry: int | tf.Tensor = 0,
    first: int | tf.Tensor = 0,
    settled: tf.Tensor | None = None,
    final: bool | tf.Tensor = True,
) -> Slices:
    """Every slice that later text cannot change.

    A slice ends at the last paragraph end that fits, or else at the last sentence end, but
    takes at least a quarter of `size`. Failing that it is cut mid-sentence: its last quarter
    is then only seen, and is the next slice's own, which also sees an eighth before that.

    Args:
        breaks: `[batch, tokens]`, from the tokenizer. The others are scalars or `[batch]`.
        size: The most tokens that a slice shows.
        carry: Tokens of the same paragraph that a slice shows before its own; at most
            half of `size`.
        first: The first token that no slice owns yet.
        settled: The number of tokens that are certain; by default all.
        final: Whether the text ends there.
    """
    row_start = tf.cast(breaks.row_starts(), tf.int32)
    count = tf.cast(breaks.row_lengths(), tf.int32) if settled is None else settled
    size, carry, final = (tf.broadcast_to(part, tf.shape(count)) for part in (size, carry, final))
    strength = tf.pad(breaks.values, [[0, 1]])
    last_paragraph, last_sentence = (_last(strength >= level) for level in (PARAGRAPH, SENTENCE))

    def next_slices(rows: tf.Tensor, own_begin: tf.Tensor) -> tuple[Slices, tf.Tensor]:
        of_rows = (tf.gather(part, rows) for part in (row_start, count, size, carry, final))
        start, tokens, width, carried, ends_here = of_rows
        begin = tf.maximum(own_begin - lead(tf.gather(strength, own_begin), width, carried), start)
        stop = start + tokens
        limit, least = tf.minimum(begin + width, stop), own_begin + tf.maximum(width // 4, 1)
        paragraph, sentence = tf.gather(last_paragraph, limit), tf.gather(last_sentence, limit)
        natural = tf.where(limit == stop, stop, tf.where(paragraph >= least, paragraph, sentence))
        forced = (natural < least) & (limit < stop)
        own_end = tf.where(forced, limit - width // 4, natural)
        slices = Slices(rows, begin, own_begin, own_end, tf.where(forced, limit, natural))
        return slices, (own_begin < stop) & (ends_here | (limit < stop))

    def step(rows: tf.Tensor, own_begin: tf.Tensor, found: tf.TensorArray) -> list[object]:
        slices, complete = next_slices(rows, own_begin)
        table = tf.gather(tf.stack(slices, axis=1), tf.where(complete)[:, 0])
        latest = Slices(*tf.unstack(table, axis=1))
        return [latest.row, latest.own_end, found.write(found.size(), table)]

    columns = len(Slices._fields)
    found = tf.TensorArray(tf.int32, 0, True, infer_shape=False, element_shape=[None, columns])
    *_, found = tf.while_loop(
        lambda rows, *_: tf.size(rows) > 0,
        step,
        [tf.range(tf.size(row_start)), row_start + first, found],
        [tf.TensorShape([None]), tf.TensorShape([None]), None],
    )
    table = found.concat()
    order = tf.argsort(table[:, Slices._fields.index("own_begin")])
    return Slices(*tf.unstack(tf.gather(table, order), columns, axis=1))


def _last(marked: tf.Tensor) -> tf.Tensor:
    """For each position, the last marked one up to it, or -1."""
    places = tf.pad(tf.cast(tf.where(marked)[:, 0], tf.int32), [[1, 0]], constant_values=-1)
    return tf.gather(places, tf.cumsum(tf.cast(marked, tf.int32)))
