"""Shape helpers shared by the layers that work slice by slice."""

from typing import Any

from keras import ops

Tensor = Any  # a tensor of whichever backend Keras runs on
Shape = tuple[int | None, ...]

MASKED = -1e4  # a logit that vanishes in a softmax, yet is finite in float16


def split_slices(x: Tensor, slice_size: int | None) -> Tensor:
    """Turn `[batch, tokens, ...]` into `[batch, slices, slice_size, ...]`, padding with zeros.

    A `slice_size` of `None` makes the whole passage one slice.
    """
    if slice_size is None:
        return ops.expand_dims(x, 1)
    batch, tokens, *rest = ops.shape(x)
    slices = (tokens + slice_size - 1) // slice_size
    x = ops.pad(x, [(0, 0), (0, slices * slice_size - tokens)] + [(0, 0)] * len(rest))
    return ops.reshape(x, (batch, slices, slice_size, *rest))


def join_slices(x: Tensor, tokens: Tensor) -> Tensor:
    """Undo `split_slices` for a passage of `tokens` positions."""
    batch, slices, slice_size, *rest = ops.shape(x)
    x = ops.reshape(x, (batch, slices * slice_size, *rest))
    return ops.slice(x, [0] * len(x.shape), [batch, tokens, *rest])  # a faster gradient than [:]


def zero_padding(x: Tensor, padding_mask: Tensor) -> Tensor:
    """Zero the vectors of `x` where `padding_mask` is false."""
    return x * ops.cast(padding_mask, x.dtype)[..., None]
