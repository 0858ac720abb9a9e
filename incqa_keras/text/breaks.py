"""How strong a break comes before each token: none, a word's, a sentence's or a paragraph's."""

from collections.abc import Callable, Sequence

import tensorflow as tf

INSIDE_WORD, WORD, SENTENCE, PARAGRAPH = range(4)
LOOK_BACK = 3  # a token's break depends on this many tokens before it

_ABBREVIATIONS = (
    "al approx ca capt cf col dr fig ft gen gov jr lt mr mrs ms mt no pp prof rev sr st vol vs"
)
_OTHER, _FULL_STOP, _MARK, _WIDE_MARK, _CLOSER, _ABBREVIATION = range(6)
_KINDS = {
    ".": _FULL_STOP,
    **dict.fromkeys("!?", _MARK),
    **dict.fromkeys("\u3002\uff01\uff1f", _WIDE_MARK),  # no space follows these
    **dict.fromkeys("\"')]\u2019\u201d\u00bb", _CLOSER),
    **dict.fromkeys([*_ABBREVIATIONS.split(), *"abcdefghijklmnopqrstuvwxyz"], _ABBREVIATION),
}


class BreakFinder:
    """Finds sentence ends by rule. A doubtful one is left out: a missed end only costs time.

    A blank line after a sentence ends a paragraph. After anything else, such as a heading,
    it counts as a sentence end, so that a heading tends to stay with what follows it.

    Args:
        vocabulary: The tokenizer's pieces in id order.
    """

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._begins_word = tf.constant([not piece.startswith("##") for piece in vocabulary])
        self._kinds = tf.constant([_KINDS.get(piece.lower(), _OTHER) for piece in vocabulary])

    def __call__(
        self,
        ids: tf.RaggedTensor,
        rows: tf.Tensor,
        starts: tf.Tensor,
        ends: tf.Tensor,
        matches: Callable[[str], tf.Tensor],
    ) -> tf.Tensor:
        """The break before each token, with all rows laid end to end.

        Args:
            rows: Each token's row.
            starts, ends: Each token's place among the characters of all rows.
            matches: Says which of those characters a regular expression matches.
        """
        place = tf.range(tf.size(ids.values))
        place -= tf.cast(tf.gather(ids.row_splits, rows), tf.int32)

        def before(values: tf.Tensor, tokens: int) -> tf.Tensor:
            shifted = tf.pad(values, [[tokens, 0]])[:-tokens]
            return tf.where(place >= tokens, shifted, tf.zeros([], values.dtype))

        kinds = tf.gather(self._kinds, ids.values)
        full_stop = (kinds == _FULL_STOP) & (before(kinds, 1) != _ABBREVIATION)
        ended = full_stop | (kinds == _MARK)
        ended = before(ended | (kinds == _CLOSER) & before(ended, 1), 1)
        gap_start = tf.where(place > 0, before(ends, 1), starts)
        sentence = ended & (starts > gap_start) & ~tf.gather(matches(r"\p{Ll}"), starts)
        sentence |= before(kinds, 1) == _WIDE_MARK

        line_ends = tf.pad(tf.cumsum(tf.cast(matches(r"\n"), tf.int32)), [[1, 0]])
        blank_line = tf.gather(line_ends, starts) - tf.gather(line_ends, gap_start) > 1
        word = tf.cast(tf.gather(self._begins_word, ids.values), tf.int32)
        return word * tf.where(
            blank_line & ended, PARAGRAPH, tf.where(blank_line | sentence, SENTENCE, WORD)
        )
