"""Combining the elements along some axes. No axes, or `()`, means all of them."""

from math import inf
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import known_at_most
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import reduction
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.reduction import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    cumsum,
    mean,
    prod,
    std,
    sum,
    var,
)
from msir.runtime.operators.gathering import flat_positions, gather_flat
from msir.runtime.operators.scans import last_winners
from msir.runtime.tensor import Axis, Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "cummax",
    "cummin", "cumprod", "cumsum", "diff", "logsumexp", "max", "mean", "min", "nanmean", "nansum",
    "prod", "reduce_max", "reduce_mean", "reduce_min", "reduce_sum", "std", "std_mean", "sum",
    "var", "var_mean",
]  # fmt: skip


def reduce_sum(x: Tensor, axis: Axis = ()) -> Tensor:
    """Unlike `sum`, this keeps an integer dtype."""
    return reduction.reduce(ge.ReduceSum, x, axis, False)


def reduce_mean(x: Tensor, axis: Axis = ()) -> Tensor:
    return mean(x, axis)


def reduce_max(x: Tensor, axis: Axis = ()) -> Tensor:
    return amax(x, axis)


def reduce_min(x: Tensor, axis: Axis = ()) -> Tensor:
    return amin(x, axis)


def max(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> tuple[Tensor, Tensor]:
    """The values and their positions. Without an axis, the position is always 0."""
    return reduction.extreme_with_index(ge.ArgMaxV2, input, axis, keepdims, initial, where)


def min(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> tuple[Tensor, Tensor]:
    """The values and their positions. Without an axis, the position is always 0."""
    return reduction.extreme_with_index(ge.ArgMin, input, axis, keepdims, initial, where)


def aminmax(input: Tensor, *, axis: Axis = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return reduction.first_min(input, axis, keepdims), reduction.first_max(input, axis, keepdims)


def var_mean(
    input: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    return var(input, axis, ddof, keepdims), mean(input, axis, keepdims)


def std_mean(
    input: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    return std(input, axis, ddof, keepdims), mean(input, axis, keepdims)


def logsumexp(input: Tensor, dim: Axis, keepdim: bool = False) -> Tensor:
    x = to_float(input)
    peak = apply(
        ge.StopGradient,
        amax(widened(x), dim, True, initial=None if known_at_most(1, x.size) else -inf),
    )
    shift = f.where(abs(peak) < inf, peak, 0)
    total = f.log(sum(f.exp(x - shift), dim, keepdim))
    return (total + shift.reshape(total.shape)).astype(x.dtype)


def count_nonzero(
    x: Tensor, axis: Axis = (), keep_dims: bool = False, dtype: DType = t.I32
) -> Tensor:
    return sum(x != 0, axis, keep_dims).astype(dtype)


def nansum(
    input: Tensor, axis: Axis = None, keepdims: bool = False, *, dtype: DType | None = None
) -> Tensor:
    x = input.astype(t.I64) if input.dtype is t.BOOL else input
    return sum(f.where(x == x, x, 0), axis, keepdims, dtype=dtype or x.dtype)


def nanmean(
    input: Tensor, axis: Axis = None, keepdims: bool = False, *, dtype: DType | None = None
) -> Tensor:
    x = to_float(as_tensor(input, dtype))
    return (nansum(widened(x), axis, keepdims) / sum(x == x, axis, keepdims)).astype(x.dtype)


def cumprod(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return apply(ge.Cumprod, as_tensor(input, dtype or reduction.total_dtype(input)), dim)


def _running(x: Tensor, keys: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The element with the largest key so far, and its position."""
    axis = normal_axis(axis, x.ndim)
    places = last_winners(keys, axis, apply(ge.RunningMax, keys, axis))
    return gather_flat(x, flat_positions(x.shape, axis, places)), places


@fused
def cummax(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    return _running(input, input, axis)


@fused
def cummin(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    values, places = _running(input, -input if input.dtype.is_float else ~input, axis)
    return values, places.astype(t.I32)


def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if n < 0:
        raise ValueError(f"diff needs an order of 0 or more, got {n}")
    before = (slice(None),) * normal_axis(axis, x.ndim)
    x = shapes.concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype is t.BOOL else later - earlier
    return x
