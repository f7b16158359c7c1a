"""Functions that combine the elements along some axes. No axes, or `()`, means all of them."""

import math
from collections.abc import Callable
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import normal_axes, normal_axis, reduced
from msir.dialects.symbolic import depends_on_data, identical, known_at_most, maximum
from msir.runtime.functions import arithmetic, creation, promotion
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Axis, Tensor, dispatch
from msir.runtime.tensor.fusion import fused


def axes_of(x: Tensor, axis: Any) -> Shape:
    if axis is None:
        return tuple(range(x.ndim))
    axes = creation.as_shape(axis)
    if not x.ndim and axes in ((0,), (-1,)):
        return ()
    return axes or tuple(range(x.ndim))


def reduce(operator: type[ge.Operator], x: Tensor, axis: Axis, keep_dims: bool) -> Tensor:
    return dispatch.apply(operator, x, axes_of(x, axis), keep_dims=keep_dims)


def total_dtype(x: Tensor) -> DType:
    return x.dtype if x.dtype.is_inexact or x.dtype is t.U64 else t.I64


def _as_total(x: Tensor, dtype: Any) -> Tensor:
    return promotion.cast(x, promotion.as_numpy_dtype(dtype) if dtype else total_dtype(x))


def sum(
    input: Tensor, dim: Axis = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Integers and bools add up in int64."""
    return reduce(ge.ReduceSum, _as_total(input, dtype), dim, keepdim)


def prod(
    input: Tensor, axis: Axis = None, keep_dims: bool = False, dtype: DType | None = None
) -> Tensor:
    """Integers and bools multiply in int64."""
    return reduce(ge.ReduceProd, _as_total(input, dtype), axis, keep_dims)


def mean(x: Tensor, axis: Axis = None, keep_dims: bool = False) -> Tensor:
    return reduce(ge.ReduceMean, x, axis, keep_dims)


def _masked(x: Tensor, initial: Any, where: Any) -> Tensor:
    if where is None or where is True:
        return x
    if initial is None:
        raise ValueError("a maximum or a minimum with `where` needs `initial`")
    return arithmetic.where(where, x, promotion.as_tensor(initial, x.dtype))


def never_empty(x: Tensor, axes: Shape, neutral: Any) -> Tensor:
    """`x` with a `neutral` cell more on each of these axes that is, or may turn out to be, empty."""

    def may_be_empty(extent: int) -> bool:
        return not known_at_most(1, extent) if depends_on_data(extent) else extent == 0

    doubtful = [axis for axis in normal_axes(axes, x.ndim) if may_be_empty(x.shape[axis])]
    return pad(x, [(0, int(a in doubtful)) for a in range(x.ndim)], neutral) if doubtful else x


def _extreme(
    operator: type[ge.Operator], x: Tensor, axis: Axis, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    x = _masked(x, initial, where)
    if initial is None:
        return reduce(operator, x, axis, keepdims)
    start = promotion.as_tensor(initial, x.dtype)
    if identical(x.size, 0):
        return start.broadcast_to(reduced(x.shape, axes_of(x, axis), keepdims))
    x = never_empty(x, axes_of(x, axis), x.dtype.limits[operator is ge.ReduceMin])
    better = arithmetic.maximum if operator is ge.ReduceMax else arithmetic.minimum
    return better(reduce(operator, x, axis, keepdims), start)


def amax(
    input: Tensor,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Tensor:
    return _extreme(ge.ReduceMax, input, axis, keepdims, initial, where)


def amin(
    input: Tensor,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Tensor:
    return _extreme(ge.ReduceMin, input, axis, keepdims, initial, where)


def first_of_ties(extreme: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`amax` or `amin`, except that along one int axis the first of equal elements gets the gradient."""

    def reduced_along(
        input: Tensor,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
    ) -> Tensor:
        y = extreme(input, axis, keepdims, initial=initial, where=where)
        if isinstance(axis, int) and initial is None and input.ndim and input.dtype.is_float:
            return dispatch.apply(ge.BreakTies, y, input, axis=axis)
        return y

    return reduced_along


first_max, first_min = first_of_ties(amax), first_of_ties(amin)


def extreme_with_index(
    operator: type[ge.Operator],
    x: Tensor,
    axis: Any,
    keepdims: bool,
    initial: Any = None,
    where: Any = None,
) -> tuple[Tensor, Tensor]:
    """The maxima or minima and their indices. In a tie, the first element gets the gradient."""
    largest = operator is ge.ArgMaxV2
    extreme = amax if largest else amin
    if axis is None or not x.ndim:
        return extreme(x, axis, keepdims, initial=initial, where=where), creation.zeros((), t.I64)
    x, axis = _masked(x, initial, where), normal_axis(axis, x.ndim)
    if initial is not None:
        better = arithmetic.maximum if largest else arithmetic.minimum
        x = better(x, promotion.as_tensor(initial, x.dtype))
    index = _position(operator, x, axis, True)
    order = creation.iota(x.shape[axis]).reshape((x.shape[axis], *[1] * (x.ndim - axis - 1)))
    least, greatest = x.dtype.limits
    alone = arithmetic.where(order == index, x, least if largest else greatest)
    values = extreme(alone, axis, keepdims)
    return values, index.reshape(values.shape)


def all(input: Tensor, axis: Axis = None, keep_dims: bool = False) -> Tensor:
    return reduce(ge.ReduceAll, promotion.cast(input, t.BOOL), axis, keep_dims)


def any(input: Tensor, axis: Axis = None, keep_dims: bool = False) -> Tensor:
    return reduce(ge.ReduceAny, promotion.cast(input, t.BOOL), axis, keep_dims)


@fused
def var(input: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    x = promotion.to_float(input)
    wide = promotion.widened(x)
    centred = wide - mean(wide, axis, True)
    total = sum(centred * centred, axis, keepdims)
    count = math.prod(x.shape[at] for at in normal_axes(axes_of(x, axis), x.ndim))
    return (total / maximum(count - ddof, 0)).astype(x.dtype)


def std(input: Tensor, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return arithmetic.sqrt(var(input, axis, ddof, keepdims))


def _position(operator: type[ge.Operator], x: Tensor, axis: int | None, keep_dims: bool) -> Tensor:
    whole = axis is None or not x.ndim
    found = dispatch.apply(operator, x.flatten(), 0) if whole else dispatch.apply(operator, x, axis)
    return found.reshape(reduced(x.shape, axes_of(x, axis), keep_dims))


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(ge.ArgMaxV2, input, dim, keepdim)


def argmin(input: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """In int32, unlike `argmax`."""
    return _position(ge.ArgMin, input, axis, keepdims).astype(t.I32)


def cumsum(x: Tensor, axis: int, dtype: DType | None = None) -> Tensor:
    default = t.I64 if x.dtype is t.BOOL else x.dtype
    return dispatch.apply(ge.Cumsum, x.astype(dtype or default), axis)
