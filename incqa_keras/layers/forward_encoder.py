from typing import Any

import keras
from keras import ops

from incqa_keras.layers.recurrence import make_rnn, run_rnn
from incqa_keras.layers.slicing import Shape, Tensor, zero_padding


@keras.saving.register_keras_serializable(package="incqa")
class ForwardEncoder(keras.layers.Layer):
    """A forward-only RNN with `SliceEncoder`'s call: `(x, padding_mask, state)` in, both out.

    Args:
        units: Width of the RNN and of the output.
        cell: `"gru"` or `"lstm"`.

    Example:
        encoded, state = ForwardEncoder(200)(x, padding_mask)
    """

    def __init__(self, units: int, cell: str = "gru", **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.cell = cell
        self.rnn = make_rnn(cell, units, "forward")
        self.rnn.supports_masking = True  # else Keras warns that the mask goes no further
        self.state_size = sum(self.rnn.state_size)

    def build(self, x_shape: Shape) -> None:
        self.rnn.build((None, None, x_shape[-1]))

    def call(self, x: Tensor, padding_mask: Tensor, state: Tensor = None) -> tuple[Tensor, Tensor]:
        if state is None:
            state = ops.zeros((ops.shape(x)[0], self.state_size), x.dtype)
        encoded, final = run_rnn(self.rnn, x, state, padding_mask)
        return zero_padding(encoded, padding_mask), ops.where(padding_mask[:, :1], final, state)

    def compute_output_shape(self, x_shape: Shape) -> tuple[Shape, Shape]:
        return (*x_shape[:2], self.units), (x_shape[0], self.state_size)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "cell": self.cell}
