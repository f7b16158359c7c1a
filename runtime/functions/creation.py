"""Making Tensors."""

import math
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Shape
from msir.dialects.symbolic import Dim, ceil_div, maximum
from msir.runtime import number
from msir.runtime.functions import arithmetic, dynamic
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, control, dispatch
from msir.runtime.tensor.extents import known_elements

_INT = frozenset({int})


def as_shape(shape: Any) -> Shape:
    if type(shape) is int:
        return (shape,)
    if type(shape) is tuple and _INT.issuperset(map(type, shape)):
        return shape
    if isinstance(shape, Tensor):
        known = known_elements(shape)
        shape = (shape._array("a shape") if known is None else known).tolist()
    extents = shape if isinstance(shape, tuple | list | range | np.ndarray) else [shape]
    return tuple([n if type(n) is int else dynamic.known_integer(n) for n in extents])


def as_new_shape(shape: Any) -> Shape:
    """As `as_shape`, for a Tensor that is to be made, so that an extent may come from data."""
    is_vector = isinstance(shape, Tensor) and shape.ndim == 1 and dynamic.is_run_time(shape)
    entries = [*shape] if is_vector or isinstance(shape, tuple | list) else [shape]
    if any(map(dynamic.is_run_time, entries)):
        return tuple(map(dynamic.unbounded_extent, entries))
    return as_shape(shape)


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
    return dispatch.apply(ge.BroadcastTo, as_tensor(fill_value, dtype), as_new_shape(size))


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
    start, end, step = map(_as_bound, (start, end, step))
    is_whole = all(isinstance(bound, int) for bound in (start, end, step))
    if any(isinstance(n, Number) or (type(n) is Dim and not is_whole) for n in (start, end, step)):
        return _stepped_at_run_time(start, end, step, dtype, counted_in)
    if step == 0:
        raise ValueError("arange needs a step other than 0")
    if is_whole:
        count = maximum(ceil_div(end - start, step), 0)
        return as_tensor(iota(count) * step + start, dtype or t.I64)
    first, last, stride = np.array([start, end, step], counted_in.numpy)
    positions = iota(max(math.ceil((last - first) / stride), 0)).astype(t.F64)
    return as_tensor(positions * step + start, dtype or t.F32)


def _as_bound(bound: Any) -> Any:
    if isinstance(bound, Tensor):
        return number.from_tensor(bound)
    return bound if isinstance(bound, Number | Dim) else np.asarray(bound).item()


def _stepped_at_run_time(
    start: Any, end: Any, step: Any, dtype: DType | None, counted_in: DType
) -> Tensor:
    is_whole = all(number.kind_of(bound) is not float for bound in (start, end, step))
    if all(isinstance(n, int) or (type(n) is float and n.is_integer()) for n in (start, end, step)):
        start, end, step = (int(n) if type(n) is float else n for n in (start, end, step))
        return stepped(start, end, step, dtype or t.F32, counted_in)
    exact = t.I64 if is_whole else t.F64
    first, last, stride = (number.as_scalar(bound, exact) for bound in (start, end, step))
    control.check(stride != 0, ValueError, "arange needs a step other than 0")
    if is_whole:
        count = -((first - last) // stride)
    else:
        low, high, by = (bound.astype(counted_in) for bound in (first, last, stride))
        count = dispatch.apply(ge.Ceil, (high - low) / by).astype(t.I64)
    positions = iota(dynamic.unbounded_extent(Number(arithmetic.maximum(count, 0)))).astype(exact)
    return as_tensor(positions * stride + first, dtype or (t.I64 if is_whole else t.F32))
