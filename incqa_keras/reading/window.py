"""The stretch of each row's text that the reading loop is working on."""

import tensorflow as tf

from incqa_keras.text.breaks import WORD
from incqa_keras.text.spelling import spell
from incqa_keras.text.tokenizer import SPACE, Tokens


class Window:
    """The tokens of a batch of texts, indexed by row and position without padding any row.

    Args:
        tokens: Those of `text`.
        text: `[batch]`. Each starts between words.
        offset: `[batch]`, the characters of the whole text before `text`.
        final: `[batch]`, true where no more text will follow.
        slices: The text's `Strategy.index`, or no rows if it has not been made.

    Attributes:
        ids, breaks: From the tokenizer. `ids` has all rows end to end.
        first: `[batch]`, where each row starts in `ids`.
        count: `[batch]`, the number of tokens.
        settled: `[batch]`, the tokens that later text cannot change: all but an open word.
        end: `[batch]`, the offset at which the window ends.
    """

    def __init__(
        self,
        tokens: Tokens,
        text: tf.Tensor,
        offset: tf.Tensor,
        final: tf.Tensor,
        slices: tf.Tensor,
    ) -> None:
        self._text, self._tokens = text, tokens
        self._offset = offset
        self.final, self.slices = final, slices
        self.breaks = tokens.breaks
        self.first = tf.cast(tokens.ids.row_starts(), tf.int32)
        # One token more, after the last row, keeps every index below valid.
        self.ids = tf.pad(tokens.ids.values, [[0, 1]])
        self._starts = tf.cast(tf.pad(tokens.starts.values, [[0, 1]]), tf.int64)
        self._ends = tf.cast(tf.pad(tokens.ends.values, [[0, 1]]), tf.int64)
        self._breaks = tf.pad(tokens.breaks.values, [[0, 1]], constant_values=WORD)
        self._begins_word = self._breaks > 0
        self._word_starts = tf.cast(tf.where(self._begins_word)[:, 0], tf.int32)

        self.count = tf.cast(tokens.ids.row_lengths(), tf.int32)
        self.end = offset + tf.cast(tf.strings.length(text, unit="UTF8_CHAR"), tf.int64)
        last_end = offset + tf.gather(self._ends, tf.maximum(self.first + self.count - 1, 0))
        rest = self.text_between(tf.where(final, self.end, last_end), self.end)
        closed = final | tf.strings.regex_full_match(rest, f"(?s).*{SPACE}.*")
        self.settled = tf.where(closed, self.count, self.word_start(self.count - 1))

    def spelling(self) -> tf.Tensor:
        """The characters of each of `ids`."""
        return tf.pad(spell(self._text, self._tokens).values, [[0, 1], [0, 0]])

    def word_start(self, position: tf.Tensor) -> tf.Tensor:
        """For each row, the position of the first token of the word that holds `position`."""
        index = self.first + tf.maximum(position, 0)
        word = tf.searchsorted(self._word_starts, index, "right") - 1
        return tf.gather(self._word_starts, word) - self.first

    def break_at(self, position: tf.Tensor) -> tf.Tensor:
        """For each row, the break before token `position`."""
        return tf.gather(self._breaks, self.first + position)

    def offset_of(self, position: tf.Tensor, rows: tf.Tensor | None = None) -> tf.Tensor:
        """For each of `rows`, or all, where token `position` starts; past the last, the end."""
        columns = (self._offset, self.first, self.count, self.end)
        offset, first, count, end = (c if rows is None else tf.gather(c, rows) for c in columns)
        return tf.where(position < count, offset + tf.gather(self._starts, first + position), end)

    def text_between(self, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
        """For each row, the text between two offsets; empty if it starts outside the window."""
        inside = (start >= self._offset) & (start - self._offset < self.end - self._offset)
        position = tf.where(inside, start - self._offset, tf.zeros_like(start))
        length = tf.where(inside, end - start, tf.zeros_like(start))
        return tf.strings.substr(self._text, position, length, unit="UTF8_CHAR")

    def take(
        self, rows: tf.Tensor, begin: tf.Tensor, end: tf.Tensor, size: int | tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """Tokens `begin` to `end` of some rows, padded to `[rows, size]`.

        Their `index` is in `ids`, and in what `spelling` gives.
        """
        positions = begin[:, None] + tf.range(size)
        real = positions < end[:, None]
        index = tf.gather(self.first, rows)[:, None] + tf.minimum(positions, end[:, None] - 1)
        offset = tf.gather(self._offset, rows)[:, None]
        return {
            "index": tf.where(real, index, tf.size(self.ids) - 1),
            "ids": tf.where(real, tf.gather(self.ids, index), 0),
            "starts": offset + tf.gather(self._starts, index),
            "ends": offset + tf.gather(self._ends, index),
            "breaks": tf.gather(self._breaks, index),
            "begins_word": real & tf.gather(self._begins_word, index),
            "ends_word": real & tf.gather(self._begins_word, index + 1),
        }
