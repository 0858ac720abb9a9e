from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import Shape, Tensor, split_slices


@keras.saving.register_keras_serializable(package="incqa")
class SlicePairs(keras.layers.Layer):
    """Makes each slice of a passage a row of its own, beside a copy of the row's question.

    Args:
        slice_size: Tokens per slice; `None` leaves the passage whole.
        shrink: Do not pad a passage that is shorter than one slice.

    Call arguments:
        question, passage: Lists of `[batch, tokens, ...]` tensors, such as words and mask.

    Returns:
        Both lists with `batch * slices` rows, a passage's slices following each other.

    Example:
        (question,), (slices, real) = SlicePairs(64)([question], [passage, padding_mask])
    """

    def __init__(
        self, slice_size: int | None = None, shrink: bool = False, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        self.slice_size = slice_size
        self.shrink = shrink

    def call(
        self, question: list[Tensor], passage: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        size = self.slice_size
        if size and self.shrink:  # plain arithmetic, so that a static length stays static
            tokens = ops.shape(passage[0])[1]
            size = (size + tokens - abs(size - tokens)) // 2
        slices = [split_slices(part, size) for part in passage]
        batch, count = ops.shape(slices[0])[:2]
        owner = ops.arange(batch * count) // count
        return (
            [ops.take(part, owner, axis=0) for part in question],
            [ops.reshape(part, (batch * count, *ops.shape(part)[2:])) for part in slices],
        )

    def compute_output_spec(self, question: list[Tensor], passage: list[Tensor]) -> Any:
        def like(part: Tensor, shape: Shape) -> keras.KerasTensor:
            return keras.KerasTensor((None, *shape), part.dtype)

        size = None if self.shrink else self.slice_size
        return (
            [like(part, part.shape[1:]) for part in question],
            [like(part, (size, *part.shape[2:])) for part in passage],
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "slice_size": self.slice_size, "shrink": self.shrink}
