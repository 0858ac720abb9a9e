from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import Shape, Tensor


@keras.saving.register_keras_serializable(package="incqa")
class PairEmbedding(keras.layers.Layer):
    """BERT's input: word vectors plus those of their position and segment, normalised.

    Positions count only real tokens, so padding may stand anywhere in a row.

    Args:
        positions: How many positions have a vector. Later tokens share the last one.
        epsilon: Of the layer normalisation.

    Call arguments:
        words: `[batch, tokens, width]`.
        segments: `[batch, tokens]`, 0 in the question and 1 in the passage.
        padding_mask: `[batch, tokens]`, true on real tokens.

    Example:
        x = PairEmbedding(512)(words, segments, padding_mask)
    """

    def __init__(self, positions: int, epsilon: float = 1e-12, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.positions = positions
        self.epsilon = epsilon
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, name="norm")

    def build(self, words_shape: Shape) -> None:
        width, small = words_shape[-1], keras.initializers.TruncatedNormal(stddev=0.02)
        self.position_table = self.add_weight((self.positions, width), small, name="positions")
        self.segment_table = self.add_weight((2, width), small, name="segments")
        self.norm.build(words_shape)

    def call(self, words: Tensor, segments: Tensor, padding_mask: Tensor) -> Tensor:
        position = ops.cumsum(ops.cast(padding_mask, "int32"), axis=1) - 1
        position = ops.clip(position, 0, self.positions - 1)
        # Multiplying by 1 makes the tables' gradients dense, as every other one is.
        words += ops.take(self.position_table * 1, position, axis=0)
        return self.norm(words + ops.take(self.segment_table * 1, segments, axis=0))

    def compute_output_shape(self, words_shape: Shape) -> Shape:
        return words_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "positions": self.positions, "epsilon": self.epsilon}
