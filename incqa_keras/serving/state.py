"""The reading loop's state as one JSON-safe string a row, in graph ops."""

import math

import tensorflow as tf

from incqa_keras.reading.strategy import Tensors

DAMAGED = "The state is damaged. Pass back exactly the state that the last piece returned."
OTHER_MODEL = "The state comes from another model. Keep a stream on one version of the export."
OTHER_QUESTION = "The state belongs to another question."

_TAG = 16  # hexadecimal digits
_BASE64 = "(?:[A-Za-z0-9_-]{4})*(?:[A-Za-z0-9_-]{2,3})?"
_FORM = rf"[0-9a-f]{{{3 * _TAG}}}\.{_BASE64}\.{_BASE64}\.{_BASE64}\.{_BASE64}"


class StateCodec:
    """Writes a checksum and tags for the model and question, then base64 fields joined by dots.

    The first field holds all numbers, and each other one a string.

    Args:
        example: A state of the loop with one row.
        model: A digest of everything that a state's meaning depends on.
    """

    def __init__(self, example: Tensors, model: str) -> None:
        self._model = model[:_TAG]
        self._example = example
        self._bytes = tf.constant([bytes([value]) for value in range(256)])
        self._numbers = [part for part in tf.nest.flatten(example) if part.dtype != tf.string]
        self._sizes = [math.prod(part.shape[1:]) * part.dtype.size for part in self._numbers]

    def encode(self, state: Tensors, question: tf.Tensor) -> tf.Tensor:
        parts = tf.nest.flatten(state)
        numbers = (part for part in parts if part.dtype != tf.string)
        columns = [
            tf.reshape(_as_bytes(part), [tf.size(question), size])
            for part, size in zip(numbers, self._sizes, strict=True)
        ]
        packed = tf.gather(self._bytes, tf.cast(tf.concat(columns, axis=1), tf.int32))
        fields = [tf.strings.reduce_join(packed, 1), *(p for p in parts if p.dtype == tf.string)]
        body = tf.strings.join(
            [self._model + _tag(question), *map(tf.io.encode_base64, fields)], "."
        )
        return _tag(body) + body

    def decode(
        self, text: tf.Tensor, question: tf.Tensor, fresh: Tensors
    ) -> tuple[Tensors, tf.Tensor]:
        """The state, or `fresh` where `text` is empty or refused; and each refusal's cause."""
        formed = tf.strings.regex_full_match(text, _FORM)
        padded = tf.where(formed, text, "0" * 3 * _TAG + "....")
        checksum, model, asked = (tf.strings.substr(padded, i * _TAG, _TAG) for i in range(3))
        fields = tf.reshape(tf.strings.split(padded, ".").values, [-1, 5])[:, 1:]
        packed, *strings = tf.unstack(tf.io.decode_base64(fields), axis=1)

        error = tf.where(tf.strings.length(packed) == sum(self._sizes), "", DAMAGED)
        error = tf.where(asked == _tag(question), error, OTHER_QUESTION)
        error = tf.where(model == self._model, error, OTHER_MODEL)
        intact = formed & (checksum == _tag(tf.strings.substr(padded, _TAG, -1)))
        error = tf.where(text == "", "", tf.where(intact, error, DAMAGED))

        packed = tf.io.decode_raw(packed, tf.uint8, fixed_length=sum(self._sizes))
        numbers = map(_from_bytes, tf.split(packed, self._sizes, axis=1), self._numbers)
        usable = (text != "") & (error == "")

        def choose(default: tf.Tensor) -> tf.Tensor:
            part = strings.pop(0) if default.dtype == tf.string else next(numbers)
            return tf.where(tf.reshape(usable, [-1] + [1] * (part.shape.rank - 1)), part, default)

        return tf.nest.map_structure(choose, fresh), error


def _as_bytes(part: tf.Tensor) -> tf.Tensor:
    return tf.cast(part, tf.uint8) if part.dtype == tf.bool else tf.bitcast(part, tf.uint8)


def _from_bytes(column: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    shape = [tf.shape(column)[0], *like.shape[1:]]
    if like.dtype == tf.bool:
        return tf.reshape(column, shape) > 0
    return tf.bitcast(tf.reshape(column, [*shape, like.dtype.size]), like.dtype)


def _tag(text: tf.Tensor) -> tf.Tensor:
    """A 64-bit hash that is the same in every process, in hexadecimal."""
    digits = tf.constant([f"{value:02x}" for value in range(256)])
    return tf.strings.reduce_join(tf.gather(digits, tf.cast(tf.fingerprint(text), tf.int32)), 1)
