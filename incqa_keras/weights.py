"""Named arrays in safetensors files, with optional 8-bit matrices."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from incqa_keras.files import replacing

Arrays = dict[str, np.ndarray]

_SCALE = ":scale"
_SMALLEST_TO_SHRINK = 10_000  # numbers in a matrix


def values_of(variables: Iterable[Any]) -> Arrays:
    """A copy of each Keras variable's value, by its path."""
    return {variable.path: np.array(variable.numpy()) for variable in variables}


def assign(variables: Iterable[Any], arrays: Arrays) -> None:
    """Set each Keras variable from the array of its path."""
    for variable in variables:
        array = arrays.get(variable.path)
        if array is None or array.shape != tuple(variable.shape):
            found = "missing" if array is None else f"{array.shape}, not {tuple(variable.shape)}"
            raise ValueError(
                f"The stored weights do not fit this model: {variable.path} is {found}."
            )
        variable.assign(array)


def write_arrays(path: Path, arrays: Arrays, eight_bit: bool = False) -> None:
    """Write atomically. With `eight_bit`, large matrices get one scale a row and int8 values."""
    stored = dict(arrays)
    for name, array in arrays.items():
        if eight_bit and array.ndim == 2 and array.size >= _SMALLEST_TO_SHRINK:
            scale = np.maximum(np.abs(array).max(axis=1, keepdims=True), 1e-12) / 127
            stored[name], stored[name + _SCALE] = np.round(array / scale).astype(np.int8), scale
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(stored))


def read_arrays(path: Path) -> Arrays:
    """Read what `write_arrays` wrote, widening 8-bit matrices."""
    try:
        stored = safetensors.numpy.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    except KeyError as error:
        raise ValueError(f"{path} holds numbers of type {error}. Save it in float32.") from None
    return {
        name: array * stored[name + _SCALE] if name + _SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }
