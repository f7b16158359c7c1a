"""Making Tensors."""

import math
import operator
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Shape
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor, dispatch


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
    """As in MindSpore, the length is counted in float32, whatever the dtype."""
    return stepped(start, end, step, dtype, counted_in=t.F32)


def stepped(start: Any, end: Any, step: Any, dtype: DType | None, counted_in: DType) -> Tensor:
    """The precision `counted_in` decides whether a float that falls on `end` is included."""
    start, end = (0, start) if end is None else (start, end)
    start, end, step = (np.asarray(bound).item() for bound in (start, end, step))
    if step == 0:
        raise ValueError("arange needs a step other than 0")
    if all(isinstance(bound, int) for bound in (start, end, step)):
        return as_tensor(iota(len(range(start, end, step))) * step + start, dtype or t.I64)
    first, last, stride = np.array([start, end, step], counted_in.numpy)
    positions = iota(max(math.ceil((last - first) / stride), 0)).astype(t.F64)
    return as_tensor(positions * step + start, dtype or t.F32)
