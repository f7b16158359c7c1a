"""Making Tensors."""

from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import maximum
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import creation
from msir.runtime.functions.creation import (
    arange,
    as_new_shape,
    iota,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from msir.runtime.functions.promotion import as_tensor, promote
from msir.runtime.tensor import Tensor, control

__all__ = [
    "arange", "eye", "fill", "full", "full_like", "linspace", "logspace", "meshgrid", "one_hot",
    "ones", "ones_like", "range", "scalar_to_tensor", "sequence_mask", "tril_indices",
    "triu_indices", "tuple_to_array", "zeros", "zeros_like",
]  # fmt: skip


def full(size: Any, fill_value: Any, *, dtype: DType | None = None) -> Tensor:
    """As in MindSpore, the dtype is int64 unless it is given, whatever the value."""
    return creation.full(size, fill_value, dtype or t.I64)


def full_like(input: Tensor, fill_value: Any, *, dtype: DType | None = None) -> Tensor:
    return creation.full(input.shape, fill_value, dtype or input.dtype)


def fill(type: DType, shape: Any, value: Any) -> Tensor:
    return creation.full(shape, value, type)


def eye(n: int, m: int | None = None, dtype: DType | None = None) -> Tensor:
    rows, columns = as_new_shape((n, n if m is None else m))
    return (iota(rows)[:, None] == iota(columns)).astype(dtype or t.F32)


def range(start: Any, end: Any, step: Any, maxlen: int = 1000000) -> Tensor:
    values = arange(start, end, step, dtype=promote(start, end, step)[0].dtype)
    message = "the range has {0} elements, more than maxlen={1}"
    count = as_tensor(values.size)
    control.check(count <= maxlen, ValueError, message, count, maxlen)
    return values


def linspace(start: Any, end: Any, steps: Any) -> Tensor:
    """`steps` evenly spaced values, with both ends."""
    (count,) = as_new_shape(steps)
    given = [bound.dtype for bound in (start, end) if isinstance(bound, Tensor)]
    first, last = (as_tensor(bound, t.F64).reshape(()) for bound in (start, end))
    share = iota(count).astype(t.F64) / maximum(count - 1, 1)
    dtype = given[0] if given and given[0].is_float else t.F32
    return (first * (1 - share) + last * share).astype(dtype)


def logspace(start: Any, end: Any, steps: int, base: Any = 10, *, dtype: DType = t.F32) -> Tensor:
    return f.pow(base, linspace(as_tensor(start, t.F64), end, steps)).astype(dtype)


def meshgrid(*inputs: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    if not all(isinstance(x, Tensor) and x.ndim <= 1 for x in inputs):
        raise TypeError("meshgrid needs Tensors of rank 0 or 1, each as an argument of its own")
    shape = [x.size for x in inputs]
    grids = [
        x.reshape((x.size, *[1] * len(inputs[axis + 1 :]))).broadcast_to(shape)
        for axis, x in enumerate(inputs)
    ]
    if indexing == "xy" and len(inputs) > 1:
        return tuple(grid.swapaxes(0, 1) for grid in grids)
    return tuple(grids)


def one_hot(
    indices: Tensor, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1
) -> Tensor:
    """An index outside `range(depth)` gives a row that is all off."""
    if not indices.dtype.is_integer:
        raise TypeError(f"one_hot needs integer indices, got {indices.dtype}")
    axis = normal_axis(axis, indices.ndim + 1)
    (count,) = as_new_shape(depth)
    classes = iota(count).reshape((count, *[1] * (indices.ndim - axis)))
    return f.where(indices.expand_dims(axis) == classes, on_value, off_value)


def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    (count,) = as_new_shape(lengths.max() if maxlen is None else maxlen)
    return iota(count) < lengths[..., None]


def scalar_to_tensor(input_x: Any, dtype: DType = t.F32) -> Tensor:
    return as_tensor(input_x, dtype).reshape(())


def tuple_to_array(input_x: tuple[Any, ...]) -> Tensor:
    """Ints give int32, and floats float32."""
    values = as_tensor(input_x)
    return values.astype(t.I32 if values.dtype.is_integer else values.dtype)


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: DType = t.I64) -> Tensor:
    return as_tensor(np.stack(np.tril_indices(row, offset, col)), dtype)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: DType = t.I64) -> Tensor:
    return as_tensor(np.stack(np.triu_indices(row, offset, col)), dtype)
