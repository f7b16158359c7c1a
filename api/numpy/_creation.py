"""Making arrays."""

from math import nan
from typing import Any

from msir.dialects import dtypes as t
from msir.numpy._arrays import dtype_of, operand
from msir.ops import function as ops
from msir.runtime.functions import creation, promotion
from msir.runtime.functions.creation import iota
from msir.runtime.tensor import Tensor

__all__ = [
    "arange", "array", "asarray", "copy", "diag", "diagflat", "empty", "empty_like", "eye", "full",
    "full_like", "identity", "linspace", "logspace", "meshgrid", "ones", "ones_like", "rand",
    "randint", "randn", "tri", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def asarray(a: Any, dtype: Any = None) -> Tensor:
    return operand(a, dtype)


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    x = operand(obj, dtype)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if copy or ndmin > x.ndim else x


def copy(a: Any) -> Tensor:
    return array(a)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return creation.full(shape, operand(fill_value, dtype))


def zeros(shape: Any, dtype: Any = t.F32) -> Tensor:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = t.F32) -> Tensor:
    return full(shape, 1.0, dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    x = operand(a)
    return full(x.shape if shape is None else shape, fill_value, dtype or x.dtype)


def zeros_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape)


empty = zeros


def empty_like(prototype: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    return zeros_like(prototype, dtype, shape)


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    # Unlike the other functions here, MindSpore's `arange` reads `int` and `float` as NumPy does.
    wanted = None if dtype is None else promotion.as_numpy_dtype(dtype)
    values = creation.stepped(start, stop, 1 if step is None else step, wanted, counted_in=t.F64)
    return values.astype(t.I32) if dtype is None and values.dtype.is_integer else values


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    first = promotion.as_tensor(start, t.F64)
    span = promotion.as_tensor(stop, t.F64) - first
    intervals = max(num - endpoint, 1)
    order = iota(num).astype(t.F64).reshape((num, *[1] * span.ndim))
    values = ops.movedim(first + order * span / intervals, 0, axis).astype(dtype_of(dtype) or t.F32)
    if not retstep:
        return values
    return values, (span / intervals).astype(t.F32) if num > endpoint else nan


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    exponents = linspace(start, stop, num, endpoint, dtype=t.F64, axis=axis)
    return ops.pow(base, exponents).astype(dtype_of(dtype) or t.F32)


def _offsets(rows: int, columns: int | None) -> Tensor:
    return iota(rows if columns is None else columns) - iota(rows)[:, None]


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = t.F32) -> Tensor:
    return (_offsets(N, M) == k).astype(dtype_of(dtype))


def identity(n: int, dtype: Any = t.F32) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = t.F32) -> Tensor:
    return (_offsets(N, M) <= k).astype(dtype_of(dtype))


def _matrices(m: Any) -> Tensor:
    """A vector stands for the square matrix that has it in every row."""
    x = operand(m)
    return x.broadcast_to(x.shape * 2) if x.ndim == 1 else x


def tril(m: Any, k: int = 0) -> Tensor:
    return ops.tril(_matrices(m), k)


def triu(m: Any, k: int = 0) -> Tensor:
    return ops.triu(_matrices(m), k)


def diag(v: Tensor, k: int = 0) -> Tensor:
    """The matrix with a vector on its diagonal, or the diagonal of a matrix."""
    if v.ndim not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, got shape {v.shape}")
    return ops.diag_embed(v, k) if v.ndim == 1 else ops.diagonal(v, k)


def diagflat(v: Tensor, k: int = 0) -> Tensor:
    return ops.diagflat(v, k)


def meshgrid(*xi: Tensor, sparse: bool = False, indexing: str = "xy") -> list[Tensor]:
    grids = list(ops.meshgrid(*(x.flatten() for x in xi), indexing=indexing))
    if not sparse:
        return grids
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    return [
        x.reshape([x.size if at == own else 1 for at in range(len(xi))]) for x, own in zip(xi, axes)
    ]


def rand(*shape: Any, dtype: Any = t.F32) -> Tensor:
    return ops.rand(*shape, dtype=dtype_of(dtype))


def randn(*shape: Any, dtype: Any = t.F32) -> Tensor:
    return ops.randn(*shape, dtype=dtype_of(dtype))


def randint(minval: Any, maxval: Any = None, shape: Any = None, dtype: Any = t.I32) -> Tensor:
    low, high = (0, minval) if maxval is None else (minval, maxval)
    return ops.randint(low, high, 1 if shape is None else shape, dtype=dtype_of(dtype))
