from typing import Any

import keras
from keras import ops

from incqa_keras.layers.slicing import Shape, Tensor, zero_padding

CHARACTERS = 14  # of each token
ALPHABET, UNKNOWN = 256, 1  # the number of ids, and that of every other character


@keras.saving.register_keras_serializable(package="incqa")
class CharacterCNN(keras.layers.Layer):
    """DocQA's word vector from characters: the maximum of a convolution over their vectors.

    Args:
        filters: The width of the result.
        window: How many characters a filter sees.
        character_width: The width of a character's vector.
        dropout: The rate on those vectors.

    Call arguments:
        characters: `[batch, tokens, characters]`, ids under `ALPHABET`, padded with 0.
            A token without any gets zeros.

    Example:
        vectors = CharacterCNN()(characters)
    """

    def __init__(
        self,
        filters: int = 100,
        window: int = 5,
        character_width: int = 20,
        dropout: float = 0.0,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.window = window
        self.character_width = character_width
        self.dropout = dropout
        self.table = keras.layers.Embedding(ALPHABET, character_width, name="table")
        self.convolution = keras.layers.Dense(filters, "relu", name="convolution")
        self.drop = keras.layers.Dropout(dropout, name="dropout")

    def build(self, characters_shape: Shape) -> None:
        self.table.build(characters_shape)
        self.convolution.build((None, self.window * self.character_width))

    def call(self, characters: Tensor, training: bool = False) -> Tensor:
        real, windows = ops.not_equal(characters, 0), characters.shape[-1] - self.window + 1
        # Multiplying by 1 makes the table's gradient dense, as every other one is.
        x = ops.take(self.table.embeddings * 1, characters, axis=0)
        x = self.drop(zero_padding(ops.cast(x, self.compute_dtype), real), training=training)
        x = ops.concatenate([x[:, :, i : i + windows] for i in range(self.window)], axis=-1)
        return ops.max(zero_padding(self.convolution(x), real[:, :, :windows]), axis=2)

    def compute_output_shape(self, characters_shape: Shape) -> Shape:
        return (*characters_shape[:2], self.filters)

    def get_config(self) -> dict[str, Any]:
        names = ("filters", "window", "character_width", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
