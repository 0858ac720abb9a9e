from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Tensor
from incqa_keras.options import refuse_unknown

MODES = ("scale", "append")
POOLINGS = ("max", "mean")
FEATURE_SIZE = 3.0  # makes two features count beside word vectors of length 8
SAME_WORD = 0.999  # the cosine from which two vectors are taken for one word


@keras.saving.register_keras_serializable(package="incqa")
class RelevancyScaling(keras.layers.Layer):
    """Weighs each passage word by its highest cosine with a question word.

    The relevancy score is from Hollander, Gupta and Despo. It has no weights, may be
    negative, and is 0 for a zero vector.

    Args:
        mode: `"scale"` multiplies each vector by its score, as in the paper. `"append"`
            keeps the vector and adds two columns: the score, and a flag for a word that
            is in the question.
        pooling: `"max"`, or `"mean"` to score by the mean cosine instead.

    Call arguments:
        passage, question: Word vectors, `[batch, tokens, width]`.
        question_mask: `[batch, question tokens]`, true on real tokens.

    Example:
        scaled = RelevancyScaling()(passage, question, question_mask)
    """

    def __init__(self, mode: str = "scale", pooling: str = "max", **kwargs: object) -> None:
        super().__init__(**kwargs)
        refuse_unknown("mode", [mode], MODES)
        refuse_unknown("pooling", [pooling], POOLINGS)
        self.mode = mode
        self.pooling = pooling

    def call(self, passage: Tensor, question: Tensor, question_mask: Tensor) -> Tensor:
        real, similarity = question_mask[:, None, :], cosines(passage, question)
        relevancy = highest = ops.maximum(
            ops.max(ops.where(real, similarity, MASKED), axis=-1, keepdims=True), -1.0
        )
        if self.pooling == "mean":
            real = ops.cast(real, similarity.dtype)
            count = ops.maximum(ops.sum(real, axis=-1, keepdims=True), 1)
            relevancy = ops.sum(real * similarity, axis=-1, keepdims=True) / count
        if self.mode == "scale":
            return passage * relevancy
        same_word = ops.cast(highest > SAME_WORD, passage.dtype)
        return ops.concatenate([passage, FEATURE_SIZE * relevancy, FEATURE_SIZE * same_word], -1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode, "pooling": self.pooling}


def cosines(passage: Tensor, question: Tensor) -> Tensor:
    """The cosine of every pair of words, `[..., passage tokens, question tokens]`."""
    return ops.matmul(_unit(passage), ops.swapaxes(_unit(question), -1, -2))


def _unit(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.maximum(ops.sum(x * x, axis=-1, keepdims=True), 1e-12))
