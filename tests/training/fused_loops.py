"""Run with Keras on JAX. It fails unless the fused loops give the stock ones' values and slopes."""

import contextlib

import jax
import keras
import numpy as np

from incqa_keras.layers.recurrence import make_rnn, other_loops, run_rnn
from tools.gpu.recurrence import fused_loop


def compare(cell):
    random, rnn = np.random.default_rng(0), make_rnn(cell, 5, "rnn")
    x = random.normal(size=(3, 7, 4)).astype("float32")
    mask = np.arange(7) < np.c_[[7, 2, 4]]
    _, first = run_rnn(rnn, x, None, mask)
    weights = [random.normal(0, 0.5, w.shape).astype("float32") for w in rnn.trainable_variables]

    def total(weights, x, first):
        with keras.StatelessScope(list(zip(rnn.trainable_variables, weights, strict=True))):
            outputs, last = run_rnn(rnn, x, first, mask)
        return (jax.numpy.sin(outputs) * mask[..., None]).sum() + (last**2).sum()

    results = []
    for loops in (contextlib.nullcontext(), other_loops(keras.Sequential([rnn]), fused_loop)):
        with loops:
            results.append(jax.tree.leaves(jax.value_and_grad(total, (0, 1, 2))(weights, x, first)))
    for stock, fused in zip(*results, strict=True):
        np.testing.assert_allclose(fused, stock, rtol=0.02, atol=0.03)
    assert results[0][0] != results[1][0]  # bfloat16 shows that the fused loop ran


if __name__ == "__main__":
    compare("gru")
    compare("lstm")
