"""Cheaper forms of two TensorFlow facilities. On a short text, overhead is most of the cost."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def row_ids(row_splits: tf.Tensor) -> tf.Tensor:
    """A ragged tensor's `value_rowids`, in fewer ops."""
    limits = row_splits[None, 1:]
    values = tf.range(row_splits[-1])[None]
    return tf.raw_ops.UpperBound(sorted_inputs=limits, values=values, out_type=tf.int32)[0]


def unchecked(function: Any) -> Callable[..., list[tf.Tensor]]:
    """A traced function that takes and gives flattened tensors, and checks none of them."""
    call, captured = function.inference_fn.call_flat, function.captured_inputs
    return lambda *tensors: list(call(*tensors, *captured))
