"""RNN loops that train faster on a CPU, where Keras's own redo every product at each token."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from incqa_keras.layers.recurrence import next_gru_state, other_loops

States = Sequence[tf.Tensor]  # the output first


def cpu_loops(model: keras.Model) -> contextlib.AbstractContextManager[None]:
    """Give graphs traced in this block the same RNNs, with loops that suit a CPU."""
    return other_loops(model, _inner_loop)


def _inner_loop(
    cell: Any,
    sequences: tf.Tensor,
    initial_state: States,
    mask: tf.Tensor | None,
    training: bool = False,
) -> tuple[tf.Tensor, tf.Tensor, States]:
    kernel, recurrent, bias = map(tf.identity, (cell.kernel, cell.recurrent_kernel, cell.bias))
    gru = isinstance(cell, keras.layers.GRUCell)
    x = tf.transpose(sequences, [1, 0, 2])  # [T, B, D]
    from_input = tf.reshape(x, [-1, kernel.shape[0]]) @ kernel
    from_input = tf.nn.bias_add(from_input, bias[0] if gru else bias)
    from_input = tf.reshape(from_input, [tf.shape(x)[0], tf.shape(x)[1], kernel.shape[1]])
    if gru:
        states = [_gru(from_input, recurrent, bias[1], *initial_state)]
    else:
        states = _lstm(from_input, recurrent, *initial_state)
    if mask is None:
        finals = [part[-1] for part in states]
    else:
        last = tf.math.count_nonzero(mask, 1, dtype=tf.int32) - 1
        places = tf.stack([last, tf.range(tf.size(last))], 1)
        finals = [tf.gather_nd(part, places) for part in states]
    return finals[0], tf.transpose(states[0], [1, 0, 2]), finals


@tf.custom_gradient
def _gru(
    from_input: tf.Tensor, recurrent: tf.Tensor, bias: tf.Tensor, first: tf.Tensor
) -> tuple[tf.Tensor, Callable[..., States]]:
    """The state after each token."""
    tokens, (units, width) = tf.shape(from_input)[0], recurrent.shape
    minus_bias = -bias  # an addition would be fused into a product that is six times slower

    def forwards(t: tf.Tensor, state: tf.Tensor) -> tuple[States, States]:
        from_state = state @ recurrent - minus_bias
        state = next_gru_state(from_input[t], from_state, state)
        return [state], [state, from_state]

    _, (states, from_state) = _scan(forwards, [first], tokens, [units, width])

    def gradient(upstream: tf.Tensor) -> States:
        before, transposed = _shifted(first, states), tf.transpose(recurrent)
        # The gates work unit by unit, so one pass gives their slopes at every token.
        with tf.GradientTape() as tape:
            tape.watch(parts := [from_input, from_state, before])
            after = next_gru_state(*parts)
        by_input, by_product, by_state = tape.gradient(after, parts)
        by_gate = tf.reshape(by_product, [tokens, -1, 3, units])

        def backwards(t: tf.Tensor, later: tf.Tensor) -> tuple[States, States]:
            total = later + upstream[t]
            through_gates = tf.reshape(by_gate[t] * total[:, None], [-1, width]) @ transposed
            return [total * by_state[t] + through_gates], [total]

        of_first, (totals,) = _scan(backwards, [tf.zeros_like(first)], tokens, [units], True)
        totals = tf.tile(totals, [1, 1, 3])
        of_product = totals * by_product
        of_bias = tf.reduce_sum(of_product, [0, 1])
        return [totals * by_input, _outer_sum(before, of_product), of_bias, *of_first]

    return states, gradient


@tf.custom_gradient
def _lstm(
    from_input: tf.Tensor, recurrent: tf.Tensor, *first: tf.Tensor
) -> tuple[States, Callable[..., States]]:
    """The output and the memory after each token."""
    tokens, (units, width) = tf.shape(from_input)[0], recurrent.shape

    def forwards(t: tf.Tensor, output: tf.Tensor, memory: tf.Tensor) -> tuple[States, States]:
        admit, keep, new, show = tf.split(output @ recurrent + from_input[t], 4, -1)
        admit, keep, new, show = tf.sigmoid(admit), tf.sigmoid(keep), tf.tanh(new), tf.sigmoid(show)
        memory = keep * memory + admit * new
        states = [show * tf.tanh(memory), memory]
        return states, [*states, admit, keep, new, show]

    _, (outputs, memories, admit, keep, new, show) = _scan(forwards, first, tokens, [units] * 6)

    def gradient(of_outputs: tf.Tensor, of_memories: tf.Tensor) -> States:
        shown, transposed = tf.tanh(memories), tf.transpose(recurrent)
        by_memory = tf.raw_ops.TanhGrad(y=shown, dy=show)
        slopes = [
            tf.raw_ops.SigmoidGrad(y=admit, dy=new),
            tf.raw_ops.SigmoidGrad(y=keep, dy=_shifted(first[1], memories)),
            tf.raw_ops.TanhGrad(y=new, dy=admit),
            tf.raw_ops.SigmoidGrad(y=show, dy=shown),
        ]
        by_gate = tf.concat(slopes, -1)

        def backwards(t: tf.Tensor, output: tf.Tensor, memory: tf.Tensor) -> tuple[States, States]:
            output += of_outputs[t]
            memory += of_memories[t] + output * by_memory[t]
            of_gates = by_gate[t] * tf.concat([memory, memory, memory, output], -1)
            return [of_gates @ transposed, memory * keep[t]], [of_gates]

        zeros = [tf.zeros_like(state) for state in first]
        of_first, (of_gates,) = _scan(backwards, zeros, tokens, [width], True)
        return [of_gates, _outer_sum(_shifted(first[0], outputs), of_gates), *of_first]

    return [outputs, memories], gradient


def _scan(
    step: Callable[..., tuple[States, States]],
    first: States,
    tokens: tf.Tensor,
    widths: Sequence[int],
    reverse: bool = False,
) -> tuple[States, States]:
    """What `step` carries past the last token, and its results for each, of these `widths`."""

    def body(count: tf.Tensor, carried: States, collected: Any) -> Any:
        t = tokens - 1 - count if reverse else count
        carried, results = step(t, *carried)
        return count + 1, carried, [c.write(t, r) for c, r in zip(collected, results, strict=True)]

    empty = [tf.TensorArray(tf.float32, tokens, element_shape=[None, width]) for width in widths]
    _, last, collected = tf.while_loop(lambda count, *_: count < tokens, body, (0, [*first], empty))
    return last, [part.stack() for part in collected]


def _shifted(first: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    """The state before each token."""
    return tf.concat([first[None], states[:-1]], 0)


def _outer_sum(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    left, right = (tf.reshape(part, [-1, part.shape[-1]]) for part in (left, right))
    return tf.matmul(left, right, transpose_a=True)
