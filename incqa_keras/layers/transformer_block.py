from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import MASKED, Shape, Tensor

ACTIVATIONS = {
    "gelu": lambda x: 0.5 * x * (1 + ops.erf(x * 0.5**0.5)),
    "gelu_new": lambda x: ops.gelu(x, approximate=True),
    "relu": ops.relu,
}


@keras.saving.register_keras_serializable(package="incqa")
class TransformerBlock(keras.layers.Layer):
    """One layer of BERT: self-attention and a feed-forward network, each added and normalised.

    Args:
        heads: The number of attention heads. It divides the input's width.
        inner_width: Width of the feed-forward network.
        activation: `"gelu"` (the exact one), `"gelu_new"` (its tanh form) or `"relu"`.
        epsilon: Of the layer normalisations.
        dropout: The rate on the output of each half.

    Call arguments:
        x: `[batch, tokens, width]`.
        padding_mask: `[batch, tokens]`, true on real tokens.

    Example:
        x = TransformerBlock(12, 1536)(x, padding_mask)
    """

    def __init__(
        self,
        heads: int,
        inner_width: int,
        activation: str = "gelu",
        epsilon: float = 1e-12,
        dropout: float = 0.0,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.heads = heads
        self.inner_width = inner_width
        self.activation = activation
        self.epsilon = epsilon
        self.dropout = dropout

    def build(self, x_shape: Any) -> None:
        width = x_shape[-1]

        def built(layer: keras.Layer, inputs: int = width) -> keras.Layer:
            layer.build((None, inputs))
            return layer

        def dense(name: str, units: int) -> keras.Layer:
            initializer = keras.initializers.TruncatedNormal(stddev=0.02)
            return keras.layers.Dense(units, kernel_initializer=initializer, name=name)

        def norm(name: str) -> keras.Layer:
            return built(keras.layers.LayerNormalization(epsilon=self.epsilon, name=name))

        self.query_key_value = built(dense("query_key_value", 3 * width))
        self.merge = built(dense("merge", width))
        self.attention_norm = norm("attention_norm")
        self.expand = built(dense("expand", self.inner_width))
        self.contract = built(dense("contract", width), self.inner_width)
        self.output_norm = norm("output_norm")
        self.drop = keras.layers.Dropout(self.dropout, name="dropout")

    def call(self, x: Tensor, padding_mask: Tensor, training: bool = False) -> Tensor:
        batch, tokens, width = ops.shape(x)
        size = width // self.heads
        x = ops.reshape(x, (-1, width))  # products of plain matrices are the fastest
        heads = ops.reshape(self.query_key_value(x), (batch, tokens, 3, self.heads, size))
        query, key, value = ops.unstack(ops.transpose(heads, (2, 0, 3, 1, 4)), 3)  # [B, H, T, D]
        scores = ops.matmul(query * size**-0.5, ops.swapaxes(key, 2, 3))
        scores += ops.cast(ops.where(padding_mask, 0.0, MASKED), scores.dtype)[:, None, None, :]
        attended = ops.swapaxes(ops.matmul(ops.softmax(scores), value), 1, 2)
        attended = self.merge(ops.reshape(attended, (-1, width)))
        x = self.attention_norm(x + self.drop(attended, training=training))
        inner = ACTIVATIONS[self.activation](self.expand(x))
        x = self.output_norm(x + self.drop(self.contract(inner), training=training))
        return ops.reshape(x, (batch, tokens, width))

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("heads", "inner_width", "activation", "epsilon", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
