"""The one place that makes and calls an RNN, so that every RNN stays fit for cuDNN."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import keras
from keras import ops

from incqa_keras.layers.slicing import Tensor

CELLS = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}


def next_gru_state(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """A GRU's gates in their cuDNN form, given the input's and the state's biased products."""
    from_input, from_state = ops.split(from_input, 3, axis=-1), ops.split(from_state, 3, axis=-1)
    keep, reset = (ops.sigmoid(from_input[gate] + from_state[gate]) for gate in (0, 1))
    candidate = ops.tanh(from_input[2] + reset * from_state[2])
    return candidate + keep * (state - candidate)


class _GRUCell(keras.layers.GRUCell):
    """The stock cell with its gates split, since the gradients of slices are slow on a CPU."""

    def call(
        self, inputs: Tensor, states: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        (state,) = states
        input_bias, state_bias = ops.unstack(self.bias)
        from_input = ops.matmul(inputs, self.kernel) + input_bias
        from_state = ops.matmul(state, self.recurrent_kernel) + state_bias
        state = next_gru_state(from_input, from_state, state)
        return state, [state]


def make_rnn(cell: str, units: int, name: str) -> keras.layers.RNN:
    """A forward RNN with DocQA's initialisation that returns its outputs and final states."""
    if cell not in CELLS:
        raise ValueError(f"Unknown cell {cell!r}. Valid cells: {', '.join(CELLS)}.")
    rnn = CELLS[cell](
        units,
        kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.05),
        recurrent_initializer=keras.initializers.TruncatedNormal(stddev=0.05),
        return_sequences=True,
        return_state=True,
        name=name,
    )
    if cell == "gru":  # only the stock layer reaches cuDNN, and it takes no cell as an argument
        rnn.cell.__class__ = _GRUCell
    rnn.plain = True  # no option that `other_loops` would overlook
    return rnn


def rnns_of(model: keras.Model) -> list[keras.layers.RNN]:
    """The GRUs and LSTMs that are the model's layers, or their attributes."""
    members = (member for layer in model.layers for member in (layer, *vars(layer).values()))
    return [member for member in members if isinstance(member, tuple(CELLS.values()))]


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Keep cuDNN's op out of graphs traced in this block, so that they run on a CPU too."""
    before = {rnn: rnn.use_cudnn for rnn in rnns_of(model)}
    try:
        for rnn in before:
            rnn.use_cudnn = False
        yield
    finally:
        for rnn, setting in before.items():
            rnn.use_cudnn = setting


@contextlib.contextmanager
def other_loops(model: keras.Model, loop: Callable[..., object]) -> Iterator[None]:
    """In this block, `loop` is our RNNs' `inner_loop`, with the cell as its first argument."""
    rnns = [rnn for rnn in rnns_of(model) if getattr(rnn, "plain", False)]
    try:
        for rnn in rnns:
            rnn.inner_loop = functools.partial(loop, rnn.cell)
        yield
    finally:
        for rnn in rnns:
            del rnn.inner_loop


def run_rnn(
    rnn: keras.layers.RNN, x: Tensor, state: Tensor = None, padding_mask: Tensor = None
) -> tuple[Tensor, Tensor]:
    """Run `rnn` over `[batch, tokens, width]`, with its states packed into one tensor.

    Padding is on the right, so it cannot reach the outputs of real tokens. A mask is
    needed only when the final state is used, and the RNN is faster without one.
    """
    states = None if state is None else ops.split(state, len(rnn.state_size), axis=-1)
    if padding_mask is not None:  # cuDNN refuses a row that is all padding
        padding_mask = ops.logical_or(padding_mask, ops.arange(ops.shape(x)[1]) == 0)
    outputs, *states = rnn(x, initial_state=states, mask=padding_mask)
    return outputs, ops.concatenate(states, axis=-1)
