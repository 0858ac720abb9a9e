import keras
from keras import ops

from incqa_keras.layers.slicing import Shape, Tensor


@keras.saving.register_keras_serializable(package="incqa")
class StepTransfer(keras.layers.Layer):
    """Predicts the recurrent state that the next slice starts from (Abnar et al. 2019).

    Args:
        units: Width of the RNN that the state is for.
        cell: `"gru"` or `"lstm"`. The hidden state goes through tanh; an LSTM's cell
            state is predicted linearly and appended.

    Call arguments:
        summary: `[batch, width]`, the final forward and backward states of a slice.
        state: `[batch, state_size]`, the state that this slice started from.
        has_text: `[batch]`, false for a slice of padding, which passes `state` on untouched.

    Example:
        next_state = StepTransfer(100)(summary, state, has_text)
    """

    def __init__(self, units: int, cell: str = "gru", **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.cell = cell
        self.state_size = units * (2 if cell == "lstm" else 1)
        self.dense = keras.layers.Dense(self.state_size, name="dense")

    def build(self, summary_shape: Shape) -> None:
        self.dense.build(summary_shape)

    def call(self, summary: Tensor, state: Tensor, has_text: Tensor) -> Tensor:
        predicted = self.dense(summary)
        hidden, memory = predicted[:, : self.units], predicted[:, self.units :]
        predicted = ops.concatenate([ops.tanh(hidden), memory], axis=-1)
        return ops.where(has_text[:, None], predicted, state)

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "units": self.units, "cell": self.cell}
