"""GRU and LSTM loops as one GPU kernel each way. A plain scan launches several for each token."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
from jax import numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import triton

ROWS = 16  # of a batch, in each block of threads
RESIDENT = 128  # the most units whose recurrent weights stay on the chip between tokens
WARPS = 8

Arrays = Sequence[jax.Array]
# From each gate's two products and the states, to the next states, the output first.
Gates = Callable[[Arrays, Arrays, Arrays], Arrays]


def _gru(from_input: Arrays, from_state: Arrays, states: Arrays) -> Arrays:
    keep, reset = (jax.nn.sigmoid(from_input[gate] + from_state[gate]) for gate in (0, 1))
    candidate = jnp.tanh(from_input[2] + reset * from_state[2])
    return [candidate + keep * (states[0] - candidate)]


def _lstm(from_input: Arrays, from_state: Arrays, states: Arrays) -> Arrays:
    admit, keep, new, show = (a + b for a, b in zip(from_input, from_state, strict=True))
    memory = jax.nn.sigmoid(keep) * states[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
    return [jax.nn.sigmoid(show) * jnp.tanh(memory), memory]


def fused_loop(
    cell: Any, sequences: jax.Array, initial_state: Arrays, mask: Any, training: bool = False
) -> tuple[jax.Array, jax.Array, Arrays]:
    """For `other_loops`. The recurrent product takes bfloat16 factors."""
    units, batch = cell.units, len(sequences)
    size = max(ROWS, pallas.next_power_of_2(units))

    def widened(weights: jax.Array) -> jax.Array:
        """Each gate padded to `size` units. Those stay 0."""
        gates = weights.reshape(len(weights), -1, units)
        return jnp.pad(gates, [(0, 0), (0, 0), (0, size - units)]).reshape(len(weights), -1)

    gru = isinstance(cell, keras.layers.GRUCell)
    bias = widened(cell.bias.value if gru else jnp.pad(cell.bias.value[None], [(0, 1), (0, 0)]))
    recurrent = jnp.pad(widened(cell.recurrent_kernel.value), [(0, size - units), (0, 0)])
    more_rows = (0, -batch % ROWS)
    from_input = jnp.pad(sequences, [more_rows, (0, 0), (0, 0)]) @ widened(cell.kernel.value)
    first = [jnp.pad(state, [more_rows, (0, size - units)]) for state in initial_state]
    states = _loop(_gru if gru else _lstm, from_input + bias[0], recurrent, bias[1], first)
    states = [part[:batch, :, :units] for part in states]
    last = (slice(None), -1) if mask is None else (jnp.arange(batch), mask.sum(1) - 1)
    return states[0][last], states[0], [part[last] for part in states]


@functools.partial(jax.custom_vjp, nondiff_argnums=[0])
def _loop(
    gates: Gates, from_input: jax.Array, recurrent: jax.Array, bias: jax.Array, first: Arrays
) -> Arrays:
    """The states after each token, `[batch, tokens, size]`."""
    (batch, tokens, _), size, columns = from_input.shape, len(recurrent), _columns(recurrent)

    def kernel(shared: Any, given: Any, results: Any) -> None:
        matrix = _gate_matrices(shared[0], columns, transposed=False)
        biases = [shared[1][gate] for gate in columns]

        def step(t: jax.Array, states: Arrays) -> Arrays:
            inputs = [given[0][:, t, gate] for gate in columns]
            products = [_product(states[0], matrix(i)) + b[None] for i, b in enumerate(biases)]
            states = gates(inputs, products, states)
            for result, state in zip(results, states, strict=True):
                result[:, t] = state
            return states

        jax.lax.fori_loop(0, tokens, step, [state[...] for state in given[1:]])

    shared = [recurrent.astype(jnp.bfloat16), bias]
    return _launch(kernel, shared, [from_input, *first], [(batch, tokens, size)] * len(first))


def _forwards(gates: Gates, *arguments: Any) -> tuple[Arrays, Any]:
    states = _loop(gates, *arguments)
    return states, (*arguments, states)


def _backwards(gates: Gates, saved: Any, upstream: Arrays) -> tuple[Any, ...]:
    from_input, recurrent, bias, first, states = saved
    tokens, count, columns = from_input.shape[1], len(first), _columns(recurrent)
    pairs = zip(first, states, strict=True)
    before = [jnp.concatenate([start[:, None], part[:, :-1]], 1) for start, part in pairs]

    def kernel(shared: Any, given: Any, results: Any) -> None:
        matrix = _gate_matrices(shared[0], columns, transposed=True)

        def step(done: jax.Array, later: Arrays) -> Arrays:
            t = tokens - 1 - done
            products = [[part[:, t, gate] for gate in columns] for part in given[:2]]
            rest = [part[:, t] for part in given[2:]]
            _, slopes = jax.vjp(gates, *products, rest[:count])
            *of_products, earlier = slopes(
                [a + b for a, b in zip(later, rest[count:], strict=True)]
            )
            for result, parts in zip(results[:2], of_products, strict=True):
                for gate, part in zip(columns, parts, strict=True):
                    result[:, t, gate] = part
            earlier[0] += sum(_product(part, matrix(i)) for i, part in enumerate(of_products[1]))
            return earlier

        zeros = [jnp.zeros(result.shape) for result in results[2:]]
        for result, part in zip(
            results[2:], jax.lax.fori_loop(0, tokens, step, zeros), strict=True
        ):
            result[...] = part

    given = [from_input, _product(before[0], recurrent) + bias, *before, *upstream]
    shapes = [part.shape for part in (from_input, from_input, *first)]
    of_input, of_product, *of_first = _launch(
        kernel, [recurrent.T.astype(jnp.bfloat16)], given, shapes
    )
    of_recurrent = jnp.einsum("btu,btg->ug", before[0], of_product)
    return of_input, of_recurrent, of_product.sum((0, 1)), of_first


_loop.defvjp(_forwards, _backwards)


def _columns(recurrent: jax.Array) -> list[slice]:
    size, width = recurrent.shape
    return [slice(begin, begin + size) for begin in range(0, width, size)]


def _gate_matrices(weights: Any, columns: list[slice], transposed: bool) -> Callable[[int], Any]:
    def load(gate: int) -> jax.Array:
        return weights[columns[gate], :] if transposed else weights[:, columns[gate]]

    if min(weights.shape) > RESIDENT:
        return load
    return [load(gate) for gate in range(len(columns))].__getitem__


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    factors = (part.astype(jnp.bfloat16) for part in (left, right))
    return jnp.dot(*factors, preferred_element_type=jnp.float32)


def _launch(kernel: Any, shared: Arrays, given: Arrays, shapes: Sequence[Any]) -> Arrays:
    """Run `kernel` on every `ROWS` rows of `given` and the results, with all of `shared`."""

    def rows(shape: Any) -> pallas.BlockSpec:
        return pallas.BlockSpec((ROWS, *shape[1:]), lambda block: (block, *[0] * len(shape[1:])))

    return pallas.pallas_call(
        lambda shared, given, *results: kernel(shared, given, results),
        [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes],
        grid=(len(given[0]) // ROWS,),
        in_specs=[[pallas.BlockSpec() for _ in shared], [rows(part.shape) for part in given]],
        out_specs=[rows(shape) for shape in shapes],
        compiler_params=triton.CompilerParams(num_warps=WARPS, num_stages=1),
        interpret=jax.default_backend() == "cpu",
    )(shared, given)
