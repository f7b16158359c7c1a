"""Making Tensors."""

import math
import operator
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Shape
from msir.runtime import number, support
from msir.runtime.functions import promotion
from msir.runtime.functions import shape as shapes
from msir.runtime.tensor import Tensor, dispatch, wrap

_ALIGNED_BYTES = 1 << 14


def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """`data` itself if it is a Tensor of the right dtype, and otherwise a new one."""
    dtype = None if dtype is None else promotion.as_dtype(dtype)
    if isinstance(data, Tensor):
        return promotion.cast(data, dtype or data.dtype)
    if isinstance(data, number.Number):
        return number.as_scalar(data, dtype or promotion.weak_dtype(data))
    if isinstance(data, tuple | list) and _holds_tensors(data):
        items = [
            as_tensor(item, dtype) if dtype or isinstance(item, tuple | list) else item
            for item in data
        ]
        return shapes.stack(promotion.promote(*items))
    if not promotion.is_operand(data) and not isinstance(data, range):
        raise TypeError(f"cannot make a Tensor from {type(data).__name__}")
    array = np.asarray(data)
    if array.dtype.kind == "O" and isinstance(data, int) and dtype and dtype.is_inexact:
        array = np.array(float(data))
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("="))
    found = t.from_numpy(array.dtype)
    if dtype is None:
        python_floats = found is t.F64 and not isinstance(data, np.ndarray | np.generic)
        dtype = t.F32 if python_floats else found
    with np.errstate(all="ignore"):
        return wrap(_copy(array if dtype is found else support.cast(array, dtype.numpy)))


def _copy(array: Array) -> Array:
    """A large one starts on a cache line, or else each vector of it would be read from two."""
    if array.nbytes < _ALIGNED_BYTES:
        return np.array(array, order="C")
    copy: Array = np.ndarray(array.shape, array.dtype, support.aligned_bytes(array.nbytes))
    copy[...] = array
    return copy


def _holds_tensors(items: tuple[Any, ...] | list[Any]) -> bool:
    return any(
        isinstance(item, Tensor | number.Number)
        or (isinstance(item, tuple | list) and _holds_tensors(item))
        for item in items
    )


def as_shape(shape: Any) -> Shape:
    if isinstance(shape, Tensor):
        shape = shape._array("a shape").tolist()
    extents = shape if isinstance(shape, tuple | list | range | np.ndarray) else [shape]
    return tuple(map(operator.index, extents))


def initialised(data: Any, shape: Any, dtype: DType | None, init: Any) -> Array:
    """The contents of `Tensor(shape=..., dtype=..., init=...)`. An initializer fills an array."""
    if data is not None:
        raise ValueError("a Tensor takes either data, or a shape and an initializer")
    if shape is None or dtype is None or not callable(init):
        raise ValueError(
            "a Tensor without data needs a shape, a dtype and an initializer as `init`"
        )
    array = np.zeros(as_shape(shape), dtype.numpy)
    init(array)
    return array


def full(size: Any, fill_value: Any, dtype: DType | None = None) -> Tensor:
    return dispatch.apply(ge.BroadcastTo, as_tensor(fill_value, dtype), as_shape(size))


def zeros(size: Any, dtype: DType | None = None) -> Tensor:
    return full(size, 0, dtype or t.F32)


def ones(shape: Any, dtype: DType | None = None) -> Tensor:
    return full(shape, 1, dtype or t.F32)


def zeros_like(input: Tensor, *, dtype: DType | None = None) -> Tensor:
    return full(input.shape, 0, dtype or input.dtype)


def ones_like(input: Tensor, *, dtype: DType | None = None) -> Tensor:
    return full(input.shape, 1, dtype or input.dtype)


def iota(count: int) -> Tensor:
    return dispatch.apply(ge.Iota, count=count)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: DType | None = None) -> Tensor:
    start, end = (0, start) if end is None else (start, end)
    start, end, step = (np.asarray(bound).item() for bound in (start, end, step))
    if step == 0:
        raise ValueError("arange needs a step other than 0")
    if all(isinstance(bound, int) for bound in (start, end, step)):
        return as_tensor(iota(len(range(start, end, step))) * step + start, dtype or t.I64)
    positions = iota(max(math.ceil((end - start) / step), 0)).astype(t.F64)
    return as_tensor(positions * step + start, dtype or t.F32)
