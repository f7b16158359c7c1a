"""Counting values, and order statistics."""

from math import inf
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import identical
from msir.ops.function._comparison import isfinite
from msir.ops.function._indexing import gather, gather_elements
from msir.ops.function._shape import movedim
from msir.ops.function._sorting import run_starts, sort
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import ones, zeros
from msir.runtime.functions.dynamic import coordinates, unbounded_extent
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply

__all__ = ["bincount", "histc", "intopk", "quantile", "unique_consecutive"]


def totals(bins: Tensor, weights: Tensor, count: int) -> Tensor:
    """The sum of the `weights` in each of `count` bins."""
    return apply(ge.TensorScatterAdd, zeros(count, weights.dtype), bins[:, None], weights)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 occurs, or the sum of its weights, as float32."""
    if not input.dtype.is_integer:
        raise TypeError(f"bincount needs integers, got {input.dtype}")
    message = "bincount needs a vector, and neither it nor minlength can be negative"
    if input.ndim != 1 or minlength < 0:
        raise ValueError(message)
    bins = input.astype(t.I64)
    control.check(bins >= 0, ValueError, message)
    if weights is not None and weights.shape != input.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit values of {input.shape}")
    count = unbounded_extent(bins.amax(initial=minlength - 1) + 1)
    wide = ones(input.shape, t.F64) if weights is None else weights.astype(t.F64)
    return totals(bins, wide, count).astype(t.F32)


def histc(input: Tensor, bins: int = 100, min: Any = 0.0, max: Any = 0.0) -> Tensor:
    """Counts in equal bins from `min` to `max`. If those are equal, the data give the range."""
    if bins < 1 or min > max:
        raise ValueError(f"histc needs bins > 0 and min <= max, got {bins}, {min} and {max}")
    x = apply(ge.StopGradient, input).flatten().astype(t.F64)
    low, high = as_tensor(min, t.F64), as_tensor(max, t.F64)
    if min == max:
        is_empty = as_tensor(x.size) == 0
        low = f.where(is_empty, low, x.amin(initial=inf))
        high = f.where(is_empty, high, x.amax(initial=-inf))
    control.check(isfinite(high - low), ValueError, "histc needs a finite range")
    low, high = low - (low == high), high + (low == high)
    is_inside = (x >= low) & (x <= high)
    place = f.where(is_inside, (x - low) * bins / (high - low), 0).astype(t.I64)
    counts = totals(f.minimum(place, bins - 1), is_inside.astype(t.I64), bins)
    return counts.astype(input.dtype)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    x, axis = (input.flatten(), 0) if dim is None else (input, normal_axis(dim, input.ndim))
    starts = run_starts(movedim(x, axis, 0))
    (firsts,), runs = coordinates(starts), starts.astype(t.I64).cumsum(0) - 1
    results = [gather(x, firsts, axis)]
    if return_inverse:
        results.append(runs.reshape(input.shape) if dim is None else runs)
    if return_counts:
        results.append(totals(runs, ones(runs.shape, t.I64), firsts.size))
    return tuple(results) if len(results) > 1 else results[0]


def intopk(x1: Tensor, x2: Tensor, k: int) -> Tensor:
    """For each row of `x1`, whether fewer than `k` of its scores beat that of the class `x2`."""
    if x1.ndim != 2 or x2.shape != x1.shape[:1]:
        raise ValueError(f"classes of shape {x2.shape} do not fit scores of shape {x1.shape}")
    is_class = (x2 >= 0) & (x2 < x1.shape[1])
    own = gather_elements(x1, 1, f.where(is_class, x2, 0)[:, None])
    return is_class & isfinite(x1).all(1) & ((x1 > own).sum(1) < k)


def quantile(input: Tensor, q: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Interpolates linearly between neighbours. The axis of `q`, if it has one, comes first."""
    if not input.dtype.is_float or identical(input.size, 0):
        raise TypeError(f"quantile needs some floats, got {input.dtype} of shape {input.shape}")
    fraction = as_tensor(q, t.F64)
    control.check((fraction >= 0) & (fraction <= 1), ValueError, "q must be from 0 to 1")
    x = input.flatten() if axis is None else movedim(input, axis, 0)
    ordered, place = sort(x, 0)[0], fraction * (x.shape[0] - 1)
    below, above = (ordered[end.astype(t.I64)] for end in (place.floor(), place.ceil()))
    share = (place - place.floor()).astype(x.dtype).reshape(place.shape + (1,) * (x.ndim - 1))
    result = f.where((x != x).any(0), float("nan"), below + (above - below) * share)
    if not keepdims:
        return result
    if axis is None:
        return result.reshape(place.shape + (1,) * input.ndim)
    return result.expand_dims(place.ndim + normal_axis(axis, input.ndim))
