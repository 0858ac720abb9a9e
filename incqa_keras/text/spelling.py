"""The characters of each token, for a model with a character CNN."""

from collections.abc import Sequence

import tensorflow as tf

from incqa_keras.layers.character_cnn import ALPHABET, CHARACTERS, UNKNOWN
from incqa_keras.text.tokenizer import Tokens


def spell(texts: Sequence[str] | tf.Tensor, tokens: Tokens) -> tf.RaggedTensor:
    """`[batch, (tokens), CHARACTERS]`: how `texts` write each of their `tokens`, padded with 0.

    A character's id is its code point, or `UNKNOWN` beyond Latin-1. Letter case is kept.
    """
    points = tf.strings.unicode_decode(tf.convert_to_tensor(texts, tf.string), "UTF-8")
    row_start = tf.gather(tf.cast(points.row_starts(), tf.int32), tokens.ids.value_rowids())
    places = tokens.starts.values[:, None] + tf.range(CHARACTERS)
    real = places < tokens.ends.values[:, None]
    found = tf.gather(points.values, tf.where(real, row_start[:, None] + places, 0))
    known = (found > UNKNOWN) & (found < ALPHABET)
    return tokens.ids.with_values(tf.where(real, tf.where(known, found, UNKNOWN), 0))
