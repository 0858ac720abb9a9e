from typing import Any

import keras
from keras import ops

from incqa_keras.layers.recurrence import make_rnn, run_rnn
from incqa_keras.layers.slicing import Shape, Tensor, join_slices, split_slices, zero_padding
from incqa_keras.layers.step_transfer import StepTransfer


@keras.saving.register_keras_serializable(package="incqa")
class SliceEncoder(keras.layers.Layer):
    """A bidirectional RNN that never looks past the end of the current slice.

    Args:
        units: Width of each direction.
        slice_size: Tokens per slice; `None` reads the passage as one slice.
        cell: `"gru"` or `"lstm"`.
        transfer: Start each slice's forward pass from a `StepTransfer` of the slice
            before. Otherwise slices are independent.

    Call arguments:
        x: `[batch, tokens, width]`.
        padding_mask: `[batch, tokens]`, true on real tokens. Padding is on the right.
        state: `[batch, state_size]` from the call on the text before; zeros by default.
        whole: Encode `x` uncut and from zeros, as a question is.

    Returns:
        `[batch, tokens, 2 * units]`, zero on padding, and the state for the text that
        follows. Without `transfer` the state has no columns.

    Example:
        encoder = SliceEncoder(100, slice_size=64, transfer=True)
        first, state = encoder(x[:, :64], mask[:, :64])
        rest, state = encoder(x[:, 64:], mask[:, 64:], state)
    """

    def __init__(
        self,
        units: int,
        slice_size: int | None = None,
        cell: str = "gru",
        transfer: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        if slice_size is not None and slice_size < 1:
            raise ValueError(f"slice_size must be at least 1, not {slice_size}.")
        self.units = units
        self.slice_size = slice_size
        self.cell = cell
        self.transfer = transfer
        self.forward_rnn = make_rnn(cell, units, "forward")
        self.backward_rnn = make_rnn(cell, units, "backward")
        self.state_size = 0
        if transfer:
            if slice_size is None:
                raise ValueError("Step transfer needs a slice_size.")
            self.step_transfer = StepTransfer(units, cell, name="transfer")
            self.state_size = self.step_transfer.state_size
            step = _SliceCell(self.forward_rnn, self.step_transfer, slice_size)
            self.chain = keras.layers.RNN(step, return_sequences=True, return_state=True)

    def build(self, x_shape: Shape) -> None:
        self.forward_rnn.build((None, None, x_shape[-1]))
        self.backward_rnn.build((None, None, x_shape[-1]))
        if self.transfer:
            self.step_transfer.build((None, 2 * self.units))
            self.chain.build((None, None, None))

    def call(
        self, x: Tensor, padding_mask: Tensor, state: Tensor = None, whole: bool = False
    ) -> tuple[Tensor, Tensor]:
        if state is None:
            state = ops.zeros((ops.shape(x)[0], self.state_size), x.dtype)
        slice_size = None if whole else self.slice_size
        slices = split_slices(x, slice_size)  # [B, N, S, D]
        lengths = ops.sum(ops.cast(split_slices(padding_mask, slice_size), "int32"), -1)
        batch, count, size, width = ops.shape(slices)
        rows = ops.reshape(slices, (-1, size, width))  # every slice is a row of its own
        encoded_shape = (batch, count, size, self.units)

        backward = ops.reshape(self._run_backward(rows, ops.reshape(lengths, (-1,))), encoded_shape)
        if self.transfer and not whole:
            forward, state = self._run_chained(slices, lengths, backward[:, :, 0], state)
        else:
            forward, _ = run_rnn(self.forward_rnn, rows)
        encoded = ops.concatenate([ops.reshape(forward, encoded_shape), backward], axis=-1)
        return zero_padding(join_slices(encoded, ops.shape(x)[1]), padding_mask), state

    def _run_backward(self, rows: Tensor, lengths: Tensor) -> Tensor:
        # Reversing only the real tokens keeps the padding on the right.
        position = ops.arange(ops.shape(rows)[1])[None, :]
        mirrored = ops.where(position < lengths[:, None], lengths[:, None] - 1 - position, position)
        outputs, _ = run_rnn(self.backward_rnn, _pick(rows, mirrored))
        return _pick(outputs, mirrored)

    def _run_chained(
        self, slices: Tensor, lengths: Tensor, backward_final: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch, count, size, width = ops.shape(slices)
        tokens = ops.reshape(slices, (batch, count, size * width))
        lengths = ops.cast(lengths, tokens.dtype)[..., None]
        packed = ops.concatenate([lengths, backward_final, tokens], axis=-1)
        if slices.shape[1] == 1:  # a single step needs no loop
            outputs, (state,) = self.chain.cell(packed[:, 0], [state])
            return outputs, state
        return self.chain(packed, initial_state=[state])

    def compute_output_shape(self, x_shape: Shape) -> tuple[Shape, Shape]:
        return (*x_shape[:2], 2 * self.units), (x_shape[0], self.state_size)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "slice_size": self.slice_size,
            "cell": self.cell,
            "transfer": self.transfer,
        }


class _SliceCell(keras.layers.Layer):
    """The forward pass over one slice, as a step of the recurrence over slices.

    A cell takes one vector a step, so a slice comes packed as its length, its final
    backward state and its flattened tokens.
    """

    def __init__(self, rnn: keras.layers.RNN, transfer: StepTransfer, slice_size: int) -> None:
        super().__init__()
        self.rnn = rnn
        self.transfer = transfer
        self.slice_size = slice_size
        self.state_size = transfer.state_size
        self.output_size = slice_size * rnn.units
        self.built = True

    def call(self, packed: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        length, backward, tokens = ops.split(packed, [1, 1 + self.rnn.units], axis=-1)
        length = ops.cast(length, "int32")
        tokens = ops.reshape(tokens, (-1, self.slice_size, tokens.shape[-1] // self.slice_size))
        outputs, _ = run_rnn(self.rnn, tokens, states[0])
        forward = _pick(outputs, ops.maximum(length - 1, 0))[:, 0]
        summary = ops.concatenate([forward, backward], axis=-1)
        state = self.transfer(summary, states[0], length[:, 0] > 0)
        return ops.reshape(outputs, (-1, self.output_size)), [state]


def _pick(x: Tensor, positions: Tensor) -> Tensor:
    """`x[row, positions[row]]` for each row, as one gather of whole vectors."""
    rows, tokens, width = ops.shape(x)
    flat = positions + ops.arange(rows)[:, None] * tokens
    return ops.take(ops.reshape(x, (-1, width)), flat, axis=0)
