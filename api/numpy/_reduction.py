"""Reductions, running totals and products of arrays."""

from functools import reduce
from math import inf
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.ge.shapes import with_extent
from msir.numpy._arrays import dtype_of, operand
from msir.ops import function as ops
from msir.runtime.functions.promotion import to_float
from msir.runtime.functions.reduction import axes_of
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "amax", "amin", "argmax", "argmin", "average", "count_nonzero", "cross", "cumprod", "cumsum",
    "diff", "dot", "inner", "kron", "max", "mean", "min", "multi_dot", "nanmean", "nansum", "norm",
    "outer", "ptp", "std", "sum", "tensordot", "trace", "var",
]  # fmt: skip


def _summable(a: Any, dtype: Any) -> Tensor:
    """Bools and short integers add up in int32."""
    x = operand(a, dtype)
    return x.astype(t.I32) if dtype is None and not x.dtype.is_inexact and x.dtype.bits < 32 else x


def sum(
    a: Any, axis: Axis = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> Tensor:
    return operand(a).sum(axis, dtype_of(dtype), keepdims, initial)


def mean(a: Any, axis: Axis = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    x, wanted = operand(a), dtype_of(dtype)
    if wanted and wanted.is_inexact and not x.dtype.is_inexact:
        x = x.astype(t.F64)
    return operand(x.mean(axis, keepdims), wanted)


def average(x: Any, axis: Axis = None, weights: Any = None, returned: bool = False) -> Any:
    values = to_float(operand(x))
    shares = operand(1 if weights is None else weights, values.dtype)
    if shares.ndim == 1 < values.ndim:
        if not isinstance(axis, int):
            raise ValueError("weights of another shape than the array need one axis")
        shares = shares.reshape((shares.size, *[1] * (values.ndim - axis % values.ndim - 1)))
    total = shares.broadcast_to(values.shape).sum(axis)
    result = (values * shares).sum(axis) / total
    return (result, total) if returned else result


def var(x: Any, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return ops.var(operand(x), axis, ddof, keepdims)


def std(x: Any, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return ops.std(operand(x), axis, ddof, keepdims)


def amax(
    a: Any, axis: Axis = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    return ops.amax(operand(a), axis, keepdims, initial=initial, where=where)


def amin(
    a: Any, axis: Axis = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    return ops.amin(operand(a), axis, keepdims, initial=initial, where=where)


max, min = amax, amin


def ptp(x: Any, axis: Axis = None, keepdims: bool = False) -> Tensor:
    return amax(x, axis, keepdims) - amin(x, axis, keepdims)


def argmax(a: Any, axis: int | None = None) -> Tensor:
    return ops.argmax(operand(a), axis)


def argmin(a: Any, axis: int | None = None) -> Tensor:
    return ops.argmin(operand(a), axis)


def count_nonzero(x: Any, axis: Axis = None, keepdims: bool = False) -> Tensor:
    return ops.count_nonzero(operand(x), axis, keepdims)


def nansum(a: Any, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return operand(ops.nansum(operand(a), axis, keepdims), dtype)


def nanmean(a: Any, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return operand(ops.nanmean(operand(a), axis, keepdims), dtype)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _summable(a, dtype).cumsum(axis)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = _summable(a, dtype)
    if dtype is None and operand(a).dtype in (t.U8, t.U16):
        x = x.astype(t.U32)
    return ops.cumprod(x.flatten() if axis is None else x, axis or 0, x.dtype)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    x = operand(a)

    def edge(value: Any) -> Tensor | None:
        if value is None:
            return None
        part = operand(value)
        return part if part.ndim else part.broadcast_to(with_extent(x.shape, axis % x.ndim, 1))

    return ops.diff(x, n, axis, edge(prepend), edge(append))


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return ops.diagonal(operand(a), offset, axis1, axis2).sum(-1, dtype_of(dtype))


def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Tensor:
    values = operand(x)
    axes = axes_of(values, axis)
    if ord is not None and len(axes) == 2:
        return ops.matrix_norm(values, ord, axes, keepdims)
    if ord is not None and len(axes) > 2:
        raise ValueError(f"a norm of order {ord!r} needs one axis or two")
    if ord in (inf, -inf):
        # Unlike in `ops.norm`, equal elements share the gradient.
        return (ops.amax if ord > 0 else ops.amin)(abs(to_float(values)), axis, keepdims)
    return ops.norm(values, ord, axis, keepdims)


def dot(a: Any, b: Any) -> Tensor:
    return ops.dot(operand(a), operand(b))


def inner(a: Any, b: Any) -> Tensor:
    return ops.inner(operand(a), operand(b))


def outer(a: Any, b: Any) -> Tensor:
    return ops.outer(operand(a).flatten(), operand(b).flatten())


def kron(a: Any, b: Any) -> Tensor:
    return ops.kron(operand(a), operand(b))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    return ops.tensor_dot(operand(a), operand(b), axes)


def multi_dot(arrays: Any) -> Tensor:
    """The product of the matrices, from the left. The first and the last may be vectors."""
    if len(arrays) < 2:
        raise ValueError(f"multi_dot needs at least two arrays, got {len(arrays)}")
    return reduce(ops.dot, map(operand, arrays))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """A vector of length 2 lies in the plane. Two of those give only the third component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = ops.movedim(operand(a), axisa, -1), ops.movedim(operand(b), axisb, -1)
    if not {u.shape[-1], v.shape[-1]} <= {2, 3}:
        raise ValueError(f"cross needs vectors of length 2 or 3, got {u.shape} and {v.shape}")
    product = ops.cross(ops.pad(u, (0, 3 - u.shape[-1])), ops.pad(v, (0, 3 - v.shape[-1])), -1)
    return product[..., 2] if u.shape[-1] == v.shape[-1] == 2 else ops.movedim(product, -1, axisc)
