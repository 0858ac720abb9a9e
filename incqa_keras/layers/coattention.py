from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor, zero_padding


@keras.saving.register_keras_serializable(package="incqa")
class Coattention(keras.layers.Layer):
    """Lets passage and question attend to each other through one affinity matrix.

    The first level gives each passage token a summary of the question. The second gives it
    a summary of what those question tokens found in the passage.

    Args:
        levels: 2, or 1 for the first level alone.
        bilinear: Pass passage vectors through a dense layer before their dot products.

    Call arguments:
        passage, question: `[batch, tokens, width]`.
        passage_mask, question_mask: `[batch, tokens]`, true on real tokens.

    Returns:
        `[batch, passage tokens, levels * width]`, zero on padding.

    Example:
        attended = Coattention()(passage, passage_mask, question, question_mask)
    """

    def __init__(self, levels: int = 2, bilinear: bool = False, **kwargs: object) -> None:
        super().__init__(**kwargs)
        if levels not in (1, 2):
            raise ValueError(f"levels must be 1 or 2, not {levels!r}.")
        self.levels = levels
        self.bilinear = bilinear

    def build(self, passage_shape: Any) -> None:
        if self.bilinear:
            self.projection = keras.layers.Dense(passage_shape[-1], name="projection")
            self.projection.build(passage_shape)

    def call(
        self, passage: Tensor, passage_mask: Tensor, question: Tensor, question_mask: Tensor
    ) -> Tensor:
        keys = self.projection(passage) if self.bilinear else passage
        affinity = ops.matmul(keys, ops.swapaxes(question, 1, 2))  # [B, T, J]
        values = zero_padding(question, question_mask)
        if self.levels == 2:
            over_passage = ops.where(passage_mask[:, None, :], ops.swapaxes(affinity, 1, 2), MASKED)
            found = ops.matmul(ops.softmax(over_passage), passage)
            values = ops.concatenate([values, zero_padding(found, question_mask)], axis=-1)
        over_question = ops.softmax(ops.where(question_mask[:, None, :], affinity, MASKED))
        return zero_padding(ops.matmul(over_question, values), passage_mask)

    def compute_output_shape(self, passage_shape: Any) -> Shape:
        return (*passage_shape[:2], self.levels * passage_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "levels": self.levels, "bilinear": self.bilinear}
