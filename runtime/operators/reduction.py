"""Reductions. Half precision accumulates in float32."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.shapes import Axes, as_tuple, normal_axes, normal_axis, reduced
from msir.dialects.symbolic import identical, known_at_most
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import positions_along
from msir.runtime.operators.complex_numbers import parts
from msir.runtime.scalars import FUNCTIONS, REDUCTIONS
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import Specialising, composite, core_when, gradient, kernel


@kernel(*REDUCTIONS)
@Specialising
def reduce(node: ge.Node, x: Spec, axes: Axes, keep_dims: bool, result: Spec) -> Callable[..., Any]:
    combine: Any = FUNCTIONS[REDUCTIONS[node.operator]]
    dtype, axes = result.dtype.numpy, normal_axes(axes, x.ndim)
    wide = np.dtype(np.float32) if result.dtype in t.HALF else dtype
    if result.dtype.is_float and combine is np.add:
        # NumPy sums pairwise only along the last axis; along others float32 would drift.
        wide = np.dtype(np.float64)
    return lambda array: np.asarray(combine.reduce(array, axes, wide, None, keep_dims), dtype)


@core_when(ge.ReduceMax, ge.ReduceMin)
def is_real(x: Spec) -> bool:
    return x.dtype.kind != "complex"


@composite(ge.ReduceMax, ge.ReduceMin)
def complex_extremum(node: ge.Node, x: Tensor, axes: Axes, result: Spec) -> Tensor:
    """Orders complex numbers by real part, and breaks ties by imaginary part."""
    real, imaginary = parts(x)
    best = apply(node.operator, real, axes, keep_dims=True)
    tied = f.where(real == best, imaginary, real.dtype.limits[node.operator is ge.ReduceMin])
    return (best + apply(node.operator, tied, axes, keep_dims=True) * 1j).reshape(result.shape)


@composite(ge.ReduceAll)
def reduce_all(x: Tensor, axes: Axes, keep_dims: bool, result: Spec) -> Tensor:
    if identical(x.size, 0):
        return Tensor(True).broadcast_to(result.shape)
    if not known_at_most(1, x.size):
        return ~apply(ge.ReduceAny, ~x, axes, keep_dims=keep_dims)
    return apply(ge.ReduceMin, x, axes, keep_dims=keep_dims)


@composite(ge.ReduceAny)
def reduce_any(x: Tensor, axes: Axes, keep_dims: bool, result: Spec) -> Tensor:
    if identical(x.size, 0):
        return Tensor(False).broadcast_to(result.shape)
    if not known_at_most(1, x.size):
        # A maximum needs an element, and there may be none.
        return apply(ge.ReduceSum, x.astype(t.I64), axes, keep_dims=keep_dims) > 0
    return apply(ge.ReduceMax, x, axes, keep_dims=keep_dims)


@composite(ge.ReduceMean)
def reduce_mean(x: Tensor, axes: Axes, keep_dims: bool, noop_with_empty_axes: bool) -> Tensor:
    axes = normal_axes(axes if as_tuple(axes) or noop_with_empty_axes else range(x.ndim), x.ndim)
    wide = x.astype(t.I64) if x.dtype.is_integer and x.dtype.bits < 64 else widened(x)
    total = apply(ge.ReduceSum, wide, axes, keep_dims=keep_dims)
    count = Tensor(prod(x.shape[axis] for axis in axes), total.dtype)
    return apply(ge.RealDiv, total, count).astype(x.dtype)


@composite(ge.ArgMaxV2, ge.ArgMin)
def arg_extremum(node: ge.Node, x: Tensor, dimension: Axes, dtype: DType) -> Tensor:
    axis = normal_axis(dimension, x.ndim)
    extremum = ge.ReduceMin if node.operator is ge.ArgMin else ge.ReduceMax
    best = apply(extremum, x, axis, keep_dims=True)
    candidates = f.where((x == best) | (x != x), positions_along(x, axis), x.shape[axis])
    return apply(ge.ReduceMin, candidates, axis).astype(dtype)


def _restored(y: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return y.reshape(reduced(x.shape, axes, keep_dims=True))


@gradient(ge.ReduceSum)
def sum_gradient(dy: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return _restored(dy, x, axes).broadcast_to(x.shape)


@gradient(ge.ReduceMax, ge.ReduceMin)
def extremum_gradient(dy: Tensor, y: Tensor, x: Tensor, axes: Axes) -> Tensor:
    winners = (x == _restored(y, x, axes)) | (x != x)
    ties = apply(ge.ReduceSum, winners.astype(t.I64), axes, keep_dims=True)
    return f.where(winners, _restored(dy, x, axes) / ties, 0)


@composite(ge.BreakTies)
def break_ties(x: Tensor) -> Tensor:
    return x


@gradient(ge.BreakTies)
def first_winner_gradient(
    dy: Tensor, x: Tensor, candidates: Tensor, axis: int
) -> tuple[None, Tensor]:
    axis = normal_axis(axis, candidates.ndim)
    order = positions_along(candidates, axis)
    winners = (candidates == _restored(x, candidates, axis)) | (candidates != candidates)
    places = f.where(winners, order, candidates.shape[axis])
    first = apply(ge.ReduceMin, places, axis, keep_dims=True)
    return None, f.where(order == first, _restored(dy, candidates, axis), 0)


@gradient(ge.ReduceProd)
def prod_gradient(dy: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """The product of all other elements, found without dividing, since some may be 0."""
    others = _restored(dy, x, axes)
    for axis in normal_axes(axes, x.ndim):
        for reverse in (False, True):
            others = others * apply(ge.Cumprod, x, axis, exclusive=True, reverse=reverse)
        x = apply(ge.ReduceProd, x, axis, keep_dims=True)
    return others
