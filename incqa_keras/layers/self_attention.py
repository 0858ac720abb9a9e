from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import Shape, Tensor, join_slices, split_slices
from incqa_keras.layers.trilinear import Trilinear


class _SelfAttentionBase(keras.layers.Layer):
    """What both forms share. They differ in the keys that a token may see."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.score = Trilinear(name="score")

    def build(self, x_shape: Shape) -> None:
        self.score.build(x_shape)
        self.nothing = self.add_weight((), keras.initializers.Constant(-1), name="nothing")

    def _attend(self, queries: Tensor, keys: Tensor, allowed: Tensor) -> Tensor:
        scores = self.score(queries, keys, allowed)
        # One more logit, with no value behind it, lets a token attend to nothing.
        scores = ops.pad(scores - self.nothing, [(0, 0), (0, 0), (0, 1)])
        return ops.matmul(ops.softmax(scores)[..., :-1], keys)


@keras.saving.register_keras_serializable(package="incqa")
class SelfAttention(_SelfAttentionBase):
    """DocQA's self-attention: each token attends to the others in its slice, or to nothing.

    Args:
        slice_size: Tokens per slice; `None` attends over the whole passage.

    Call arguments:
        x: `[batch, tokens, width]`.
        padding_mask: `[batch, tokens]`, true on real tokens.

    Returns:
        `[batch, tokens, 3 * width]`, and a state without columns: nothing is carried.

    Example:
        attended, _ = SelfAttention(64)(x, padding_mask)
    """

    def __init__(self, slice_size: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.slice_size = slice_size

    def call(self, x: Tensor, padding_mask: Tensor, state: Tensor = None) -> tuple[Tensor, Tensor]:
        slices = split_slices(x, self.slice_size)
        batch, count, size, width = ops.shape(slices)
        rows = ops.reshape(slices, (-1, size, width))
        real = ops.reshape(split_slices(padding_mask, self.slice_size), (-1, 1, size))
        other = ops.not_equal(ops.arange(size)[:, None], ops.arange(size)[None, :])
        attended = self._attend(rows, rows, ops.logical_and(real, other))
        attended = join_slices(ops.reshape(attended, (batch, count, size, width)), ops.shape(x)[1])
        return ops.concatenate([attended, x, attended * x], axis=-1), x[:, 0, :0]

    def compute_output_shape(self, x_shape: Any) -> tuple[Shape, Shape]:
        batch, tokens, width = x_shape
        return (batch, tokens, 3 * width), (batch, 0)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "slice_size": self.slice_size}


@keras.saving.register_keras_serializable(package="incqa")
class CausalSelfAttention(_SelfAttentionBase):
    """`SelfAttention` over all earlier tokens, those of earlier calls included.

    Its state grows with the text: `[batch, tokens so far, width + 1]`, each input with
    its mask.

    Example:
        attended, state = CausalSelfAttention()(x, padding_mask)
    """

    def call(self, x: Tensor, padding_mask: Tensor, state: Tensor = None) -> tuple[Tensor, Tensor]:
        history = ops.concatenate([x, ops.cast(padding_mask, x.dtype)[..., None]], axis=-1)
        if state is not None:
            history = ops.concatenate([state, history], axis=1)
        total, tokens = ops.shape(history)[1], ops.shape(x)[1]
        earlier = ops.arange(total)[None, :] < ops.arange(tokens)[:, None] + total - tokens
        allowed = ops.logical_and(history[:, None, :, -1] > 0, earlier)
        attended = self._attend(x, history[..., :-1], allowed)
        return ops.concatenate([attended, x, attended * x], axis=-1), history

    def compute_output_shape(self, x_shape: Any) -> tuple[Shape, Shape]:
        batch, tokens, width = x_shape
        return (batch, tokens, 3 * width), (batch, None, width + 1)
