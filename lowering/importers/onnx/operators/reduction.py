"""Reductions, running totals and sorting."""

from collections.abc import Callable
from functools import partial

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import depends_on_data
from msir.lowering.ge_passes.run_time_shapes import Sizes, top_count
from msir.lowering.importers.core.rules import Ints, axis_of, constant
from msir.lowering.importers.onnx.operators.elementwise import inexact
from msir.lowering.importers.onnx.operators.shape import as_ints
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.shape import pad
from msir.runtime.operators.axes import positions_along, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

Reduction = Callable[[Tensor, Ints], Tensor]
"""Keeps the axes that it reduces."""


def _extreme(largest: bool, x: Tensor, axes: Ints) -> Tensor:
    # An axis that may be empty gains a cell, which holds the identity of the reduction.
    pads = [(0, int(at in axes and (depends_on_data(n) or n == 0))) for at, n in enumerate(x.shape)]
    x = pad(x, pads, constant(x.dtype.limits[not largest], x.dtype))
    if x.dtype is t.BOOL:
        return apply(ge.ReduceAny if largest else ge.ReduceAll, x, axes, keep_dims=True)
    return apply(ge.ReduceMax if largest else ge.ReduceMin, x, axes, keep_dims=True)


def _log_sum_exp(x: Tensor, axes: Ints) -> Tensor:
    x = inexact(x)
    maximum = apply(ge.StopGradient, _extreme(True, x, axes))
    maximum = where(apply(ge.IsFinite, maximum), maximum, 0)
    return apply(ge.Log, total(apply(ge.Exp, x - maximum), axes)) + maximum


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: total(abs(x), axes),
    "ReduceL2": lambda x, axes: apply(ge.Sqrt, total(apply(ge.Square, inexact(x)), axes)),
    "ReduceLogSum": lambda x, axes: apply(ge.Log, total(inexact(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, True),
    "ReduceMean": lambda x, axes: apply(ge.ReduceMean, x, axes, keep_dims=True),
    "ReduceMin": partial(_extreme, False),
    "ReduceProd": lambda x, axes: apply(ge.ReduceProd, x, axes, keep_dims=True),
    "ReduceSum": total,
    "ReduceSumSquare": lambda x, axes: total(x * x, axes),
}


def _reduce(
    reduction: Reduction,
    x: Tensor,
    axes: Ints | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    axes = () if axes is None else tuple(sorted({axis_of(axis, x.ndim) for axis in as_ints(axes)}))
    axes = axes if axes or noop_with_empty_axes else tuple(range(x.ndim))
    y = reduction(x, axes).astype(x.dtype)
    return y if keepdims else y.reshape([n for axis, n in enumerate(x.shape) if axis not in axes])


def _position(
    operator: type[ge.Operator],
    x: Tensor,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    axis = axis_of(axis, x.ndim)
    if select_last_index:
        found = x.shape[axis] - 1 - apply(operator, apply(ge.ReverseV2, x, (axis,)), axis)
    else:
        found = apply(operator, x, axis)
    return found.expand_dims(axis) if keepdims else found


def _running(
    operator: type[ge.Operator], x: Tensor, axis: Ints | int, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return apply(operator, x, *as_ints(axis), exclusive=bool(exclusive), reverse=bool(reverse))


for _name, _reduction in _REDUCTIONS.items():
    rule(_name, known=(1,))(partial(_reduce, _reduction))
rule("ArgMax")(partial(_position, ge.ArgMaxV2))
rule("ArgMin")(partial(_position, ge.ArgMin))
rule("CumSum", known=(1,))(partial(_running, ge.Cumsum))
rule("CumProd", known=(1,))(partial(_running, ge.Cumprod))


@rule("Hardmax")
def hardmax(x: Tensor, axis: int = -1) -> Tensor:
    is_first_maximum = _position(ge.ArgMaxV2, x, axis) == positions_along(x, axis_of(axis, x.ndim))
    return is_first_maximum.astype(x.dtype)


@rule("TopK", sizes=(1,))
def top(
    x: Tensor, k: Sizes | int, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    count = top_count(k if isinstance(k, int) else k[0], x.shape[axis_of(axis, x.ndim)])
    values, indices = apply_all(
        ge.TopKV2, x, count, dim=axis, largest=bool(largest), sorted=bool(sorted)
    )
    return [values, indices.astype(t.I64)]
