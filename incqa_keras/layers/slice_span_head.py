from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor, join_slices


@keras.saving.register_keras_serializable(package="incqa")
class SliceSpanHead(keras.layers.Layer):
    """Turns a transformer's states for `[CLS] question [SEP] slice [SEP]` into span logits.

    The first state gives the log-odds that the answer is in the slice. A token's logit is
    that plus its log-probability within the slice, which makes all slices comparable.

    Call arguments:
        states: `[batch * slices, pair tokens, width]`.
        slice_mask: `[batch * slices, slice tokens]`, true on real tokens.
        padding_mask: `[batch, tokens]`, the same before it was cut into slices.

    Returns:
        Start and end logits, `[batch, tokens]`, and the log-odds, `[batch, slices]`.

    Example:
        start, end, in_slice = SliceSpanHead()(states, slice_mask, padding_mask)
    """

    def build(self, states_shape: Any) -> None:
        width, small = states_shape[-1], keras.initializers.TruncatedNormal(stddev=0.02)
        self.pooler = keras.layers.Dense(width, "tanh", name="pooler")
        self.relevance = keras.layers.Dense(1, kernel_initializer=small, name="relevance")
        self.span = keras.layers.Dense(2, kernel_initializer=small, name="span")
        for layer in (self.pooler, self.relevance, self.span):
            layer.build((None, width))

    def call(
        self, states: Tensor, slice_mask: Tensor, padding_mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        (batch, tokens), size = ops.shape(padding_mask), ops.shape(slice_mask)[1]
        in_slice = self.relevance(self.pooler(states[:, 0]))  # [B * N, 1]
        in_slice = ops.where(ops.any(slice_mask, axis=1, keepdims=True), in_slice, MASKED)
        logits = ops.where(slice_mask[..., None], self.span(states)[:, -size - 1 : -1], MASKED)
        logits += in_slice[..., None] - ops.logsumexp(logits, axis=1, keepdims=True)
        logits = join_slices(ops.reshape(logits, (batch, -1, size, 2)), tokens)
        start, end = ops.unstack(ops.where(padding_mask[..., None], logits, MASKED), 2, axis=-1)
        return start, end, ops.reshape(in_slice, (batch, -1))

    def compute_output_shape(
        self, states_shape: Shape, slice_mask_shape: Shape, padding_mask_shape: Shape
    ) -> tuple[Shape, Shape, Shape]:
        return padding_mask_shape, padding_mask_shape, (padding_mask_shape[0], None)
