import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor


@keras.saving.register_keras_serializable(package="incqa")
class Trilinear(keras.layers.Layer):
    """DocQA's attention score, `w1·a + w2·b + w3·(a ⊙ b) + c`, for every pair of positions.

    Call arguments:
        queries: `[batch, queries, width]`.
        keys: `[batch, keys, width]`.
        allowed: Broadcasts to `[batch, queries, keys]`; other pairs score `MASKED`.

    Example:
        scores = Trilinear()(passage, question, question_mask[:, None, :])
    """

    def build(self, queries_shape: Shape) -> None:
        shape = (queries_shape[-1],)
        self.query_weights = self.add_weight(shape, "glorot_uniform", name="query")
        self.key_weights = self.add_weight(shape, "glorot_uniform", name="key")
        self.product_weights = self.add_weight(shape, "glorot_uniform", name="product")
        self.bias = self.add_weight((), "zeros", name="bias")

    def call(self, queries: Tensor, keys: Tensor, allowed: Tensor) -> Tensor:
        # (w3 ⊙ a + w2)·b covers two of the terms in one matrix product.
        mixed = queries * self.product_weights + self.key_weights
        scores = ops.matmul(mixed, ops.swapaxes(keys, -1, -2))
        scores += ops.sum(queries * self.query_weights, axis=-1, keepdims=True) + self.bias
        return ops.where(allowed, scores, MASKED)
