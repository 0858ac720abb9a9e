"""BERT's WordPiece in graph ops, with offsets in code points."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow_text as tf_text

from incqa_keras.graphs import row_ids, unchecked
from incqa_keras.text.breaks import BreakFinder

SPACE = r"[\t-\r\x{85}\p{Z}]"
_INVISIBLE = r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]"
_TEXTS_AT_ONCE = 2048
_WORDS_REMEMBERED = 4096


class Tokens(NamedTuple):
    """Ragged `[batch, tokens]` tensors.

    `text[starts[i]:ends[i]]` is token `i`, and `breaks[i]` is the break before it, from
    `INSIDE_WORD` (0) to `PARAGRAPH`.
    """

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor
    ends: tf.RaggedTensor
    breaks: tf.RaggedTensor


class Tokenizer:
    """Splits text into word pieces, as BERT does.

    Unless the vocabulary has capital letters, text is lower-cased and loses its accents.
    It has no tables or assets, so a graph that calls it can be saved as it is.

    Args:
        vocabulary: The pieces in id order. The first is padding, and one is `[UNK]`.

    Example:
        tokens = tokenizer(["Café Doré"])
    """

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        if "[UNK]" not in self.vocabulary[1:]:
            raise ValueError("A vocabulary starts with the padding token and holds [UNK].")
        self.cased = "A" in self.vocabulary
        self._wordpiece = tf_text.FastWordpieceTokenizer(self.vocabulary, token_out_type=tf.int32)
        self._pieces = frozenset(self.vocabulary)
        self._find_breaks = BreakFinder(self.vocabulary)

    def __call__(self, texts: Sequence[str] | tf.Tensor) -> Tokens:
        texts = tf.convert_to_tensor(texts, tf.string)
        splits, code_points = tf.raw_ops.UnicodeDecode(
            input=texts, input_encoding="UTF-8", Tsplits=tf.int32
        )
        # Text repeats its characters, so each distinct one is normalised only once.
        distinct, which = tf.unique(code_points)
        characters = tf.raw_ops.UnicodeEncode(
            input_values=distinct,
            input_splits=tf.range(tf.size(distinct) + 1),
            output_encoding="UTF-8",
        )
        normalised = _normalise(characters, self.cased)
        joined = tf.strings.unsorted_segment_join(
            tf.gather(normalised, which), row_ids(splits), tf.size(texts)
        )
        joined = tf.ensure_shape(joined, texts.shape)
        ids, first_byte, end_byte = self._wordpiece.tokenize_with_offsets(joined)

        # Map bytes of the normalised text back to characters, all rows laid end to end.
        byte_ends = tf.cumsum(tf.gather(tf.strings.length(normalised), which))
        rows = row_ids(ids.row_splits)
        row_byte = tf.gather(tf.cumsum(tf.strings.length(joined), exclusive=True), rows)
        row_character = tf.gather(splits, rows)

        def character_at(byte: tf.RaggedTensor) -> tf.Tensor:
            return tf.searchsorted(byte_ends, row_byte + tf.cast(byte.values, tf.int32), "right")

        def matches(pattern: str) -> tf.Tensor:
            return tf.gather(tf.strings.regex_full_match(characters, pattern), which)

        starts, ends = character_at(first_byte), character_at(end_byte - 1) + 1
        # A stripped accent belongs to the token before it.
        is_mark = matches(r"\p{Mn}") & (not self.cased)
        unmarked = tf.cast(tf.where(tf.concat([~is_mark, [True]], 0))[:, 0], tf.int32)
        ends = tf.gather(unmarked, tf.searchsorted(unmarked, ends))
        ends = tf.minimum(ends, tf.gather(splits, rows + 1))

        return Tokens(
            ids,
            ids.with_values(starts - row_character),
            ids.with_values(ends - row_character),
            ids.with_values(self._find_breaks(ids, rows, starts, ends, matches)),
        )

    def most_tokens(self, word: str) -> int:
        """A quick limit on a decomposed word's tokens, which is usually exact.

        An invisible character may stand for an unknown part of the word.
        """
        if not word.isprintable() or (self.cased and not word.isascii()):
            return len(word)
        whole = word.isascii() and (word if self.cased else word.lower()) in self._pieces
        return 1 if whole else self._count(word)

    @functools.cached_property
    def _count(self) -> Callable[[str], int]:
        @tf.function(autograph=False)
        def count(word: tf.Tensor) -> tf.Tensor:
            return tf.size(self._wordpiece.tokenize(_normalise(word, self.cased)))

        call = unchecked(count.get_concrete_function(tf.TensorSpec([], tf.string)))
        return functools.lru_cache(_WORDS_REMEMBERED)(lambda w: int(call(tf.constant(w))[0]))

    def tokenize_all(self, texts: Sequence[str]) -> Tokens:
        """Tokenize a corpus in parts, which bounds the working memory."""
        firsts = range(0, max(len(texts), 1), _TEXTS_AT_ONCE)
        parts = [self(texts[first : first + _TEXTS_AT_ONCE]) for first in firsts]
        return Tokens(*(tf.concat(column, axis=0) for column in zip(*parts, strict=True)))


def _normalise(characters: tf.Tensor, cased: bool) -> tf.Tensor:
    characters = tf.strings.regex_replace(characters, SPACE, " ")
    characters = tf.strings.regex_replace(characters, _INVISIBLE, "")
    if cased:
        return characters
    characters = tf.strings.regex_replace(tf_text.normalize_utf8(characters, "NFD"), r"\p{Mn}", "")
    return tf.strings.lower(characters, encoding="utf-8")
