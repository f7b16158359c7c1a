"""Bit-exact conversion of constants to and from attributes and text.

xDSL's own printer changes infinities, NaN, -0.0 and some large values inside `dense<...>`.
"""

import math
from typing import Any

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute

from msir.dialects.dtypes import BOOL, F32, Array, spec_of, spec_of_array, tensor_type

_LONGEST_LIST = 100


def dense(array: Array) -> DenseIntOrFPElementsAttr:
    spec = spec_of_array(array)
    # xDSL stores `true` as a byte of ones.
    stored = array.astype(np.uint8) * np.uint8(255) if spec.dtype is BOOL else array
    type: Any = tensor_type(spec)
    return DenseIntOrFPElementsAttr(type, BytesAttr(stored.tobytes()))


def array_of(attribute: Attribute) -> Array:
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        raise TypeError(f"expected dense<...>, got {attribute}")
    shape, dtype = spec_of(attribute.type)
    if dtype is BOOL:
        return np.frombuffer(attribute.data.data, np.uint8).astype(bool).reshape(shape)
    return np.frombuffer(attribute.data.data, dtype.numpy).reshape(shape)


def is_splat(array: Array) -> bool:
    """Whether the array is not empty, and all its elements have the same bits."""
    if array.size <= 1:
        return array.size == 1
    if array.flat[0].tobytes() != array.flat[-1].tobytes():
        return False
    bits = np.ascontiguousarray(array).view(np.uint8).reshape(array.size, -1)
    return bool((bits == bits[0]).all())


def float_text(value: float) -> str:
    """A finite value as an MLIR literal, which needs a decimal point."""
    mantissa, e, exponent = repr(value).partition("e")
    return mantissa + ("" if "." in mantissa else ".0") + e + exponent


def shortest(value: Any) -> float:
    """The Python float with the fewest digits that rounds to a NumPy float."""
    if value.dtype == F32.numpy and math.isfinite(value):
        short = float(str(value))
        if np.float32(short) == value:
            return short
    return float(value)


def dense_text(attribute: DenseIntOrFPElementsAttr) -> str:
    array = array_of(attribute)
    dtype = spec_of_array(array).dtype

    def text(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(text, part))}]"
        return float_text(shortest(part[()])) if dtype.is_float else str(part).lower()

    if array.size == 0:
        body = ""
    elif dtype.kind == "complex" or (dtype.is_float and not np.isfinite(array).all()):
        body = f'"0x{attribute.data.data.hex().upper()}"'
    elif is_splat(array):
        body = text(array.flat[0])
    elif array.size > _LONGEST_LIST and dtype is not BOOL:
        body = f'"0x{attribute.data.data.hex().upper()}"'
    else:
        body = text(array)
    return f"dense<{body}> : {attribute.type}"
