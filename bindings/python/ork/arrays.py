"""Between NumPy's arrays and the bytes of a blob's inputs and outputs."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import libork
from .errors import InputError

Array = NDArray[Any]

# NumPy has no bf16, so callers give and get float32. An i4 has a byte to itself.
DTYPES: dict[int, np.dtype[Any]] = {
    libork.ORK_F32: np.dtype(np.float32),
    libork.ORK_F16: np.dtype(np.float16),
    libork.ORK_BF16: np.dtype(np.float32),
    libork.ORK_I64: np.dtype(np.int64),
    libork.ORK_I32: np.dtype(np.int32),
    libork.ORK_I8: np.dtype(np.int8),
    libork.ORK_I4: np.dtype(np.int8),
    libork.ORK_U8: np.dtype(np.uint8),
    libork.ORK_BOOL: np.dtype(np.bool_),
}


def as_integer(name: str, value: Any) -> int:
    """Python's own int, since NumPy's narrow ones overflow in arithmetic."""
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, not {value!r:.60}") from None


def as_numbers(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # The last is for a PyTorch tensor that has a gradient.
        raise InputError(f"input '{name}' is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"input '{name}' must hold real numbers, not {array.dtype}")
    return array


def to_elements(name: str, array: Array, element_type: int) -> Array:
    """The array as the runtime takes it. Floats may be rounded, but any other change of a value is refused."""
    dtype = DTYPES[element_type]
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype(dtype, order="C", copy=False)
    if element_type == libork.ORK_BF16:
        converted = _round_to_bf16(converted)
    if converted is not array:
        lost = np.isinf(converted) & np.isfinite(array) if dtype.kind == "f" else converted != array
        if lost.any():
            kind = "bfloat16" if element_type == libork.ORK_BF16 else dtype
            raise InputError(f"input '{name}' holds {array[lost].flat[0]}, which does not fit its type, {kind}")
    if element_type == libork.ORK_BF16:
        return np.asarray(converted.view(np.uint32) >> 16, np.uint16)
    return converted


def from_elements(data: Any, element_type: int, shape: tuple[int, ...]) -> Array:
    """A copy of a buffer of the runtime's."""
    if element_type == libork.ORK_BF16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, DTYPES[element_type]).reshape(shape).copy()


def _round_to_bf16(floats: Array) -> Array:
    """To the nearest, and ties to even. The result's low 16 bits are 0."""
    bits = np.where(np.isnan(floats), np.float32("nan"), floats).reshape(-1).view(np.uint32)
    rounded: Array = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return rounded.view(np.float32).reshape(floats.shape)
