"""Reductions and scans."""

import math
from collections.abc import Callable
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import as_tuple, reduced
from msir.lowering.importers.torch.operators.elementwise import log_add_exp, power
from msir.lowering.importers.torch.table import Scalar, at_least_vector, axis_in, rule, working
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import reduction as r
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.scans import State, prefix_scan
from msir.runtime.functions.shape import concat
from msir.runtime.operators.axes import positions_along, sliced
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Dims = int | Shape | None


def _axes(x: Tensor, dim: Dims) -> Shape:
    """No axes means all of them."""
    named = () if dim is None or not x.ndim else as_tuple(dim)
    return tuple(axis_in(x, axis) for axis in named) or tuple(range(x.ndim))


def _count(x: Tensor, dim: Dims) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dim))


def _reduced(operator: type[ge.Operator], x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return apply(operator, x, _axes(x, dim), keep_dims=bool(keepdim)) if x.ndim else x


def _accumulating(x: Tensor, result: DType) -> Tensor:
    return as_tensor(as_tensor(x, result), t.I64 if result is t.BOOL else working(result))


@rule("sum sum.dim_IntList")
def total(x: Tensor, dim: Dims = None, keepdim: bool = False, *, result: DType) -> Tensor:
    return _reduced(ge.ReduceSum, _accumulating(x, result), dim, keepdim)


@rule("prod prod.dim_int")
def product(x: Tensor, dim: Dims = None, keepdim: bool = False, *, result: DType) -> Tensor:
    return _reduced(ge.ReduceProd, _accumulating(x, result), dim, keepdim)


@rule("mean mean.dim")
def mean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, result: DType) -> Tensor:
    return total(x, dim, keepdim, result=result) / _count(x, dim)


@rule("amax max")
def largest(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduced(ge.ReduceMax, x, dim, keepdim)


@rule("amin min")
def smallest(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _reduced(ge.ReduceMin, x, dim, keepdim)


def _logical(operator: type[ge.Operator]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        flags = as_tensor(x, t.BOOL)
        return flags if dim == () else _reduced(operator, flags, dim, keepdim)

    return reduce


rule("any any.dim any.dims")(_logical(ge.ReduceAny))
rule("all all.dim all.dims")(_logical(ge.ReduceAll))
rule("argmax")(lambda x, dim=None, keepdim=False: r.argmax(x, dim, keepdim))
rule("argmin")(lambda x, dim=None, keepdim=False: r.argmin(x, dim, keepdim))


@rule("max.dim")
def largest_with_index(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    return [r.first_max(x, dim, keepdim), r.argmax(x, dim, keepdim)]


@rule("min.dim")
def smallest_with_index(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    return [r.first_min(x, dim, keepdim), r.argmin(x, dim, keepdim)]


@rule("var_mean.correction")
def moments(
    x: Tensor, dim: Dims = None, *, correction: Scalar = 1, keepdim: bool = False
) -> list[Tensor]:
    wide = widened(x)
    centre = mean(wide, dim, True, result=wide.dtype)
    squares = _reduced(ge.ReduceSum, f.square(wide - centre), dim, keepdim)
    freedom = as_tensor(_count(x, dim), wide.dtype) - as_tensor(correction, wide.dtype)
    return [squares / f.maximum(freedom, 0), centre.reshape(squares.shape)]


@rule("var.correction")
def variance(x: Tensor, dim: Dims = None, *, correction: Scalar = 1, keepdim: bool = False) -> Any:
    return moments(x, dim, correction=correction, keepdim=keepdim)[0]


@rule("std.correction")
def deviation(x: Tensor, dim: Dims = None, *, correction: Scalar = 1, keepdim: bool = False) -> Any:
    return f.sqrt(variance(x, dim, correction=correction, keepdim=keepdim))


def _with_bias_flag(name: str, function: Callable[..., Any]) -> None:
    def along(x: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False) -> Any:
        return function(x, dim, correction=int(unbiased), keepdim=keepdim)

    rule(f"{name}.dim")(along)
    rule(name)(lambda x, unbiased=True: along(x, None, unbiased))


_with_bias_flag("var", variance)
_with_bias_flag("std", deviation)


@rule("logsumexp")
def log_sum_exp(x: Tensor, dim: Dims, keepdim: bool = False, *, result: DType) -> Tensor:
    wide, axes = as_tensor(x, working(result)), _axes(x, dim)
    peak = apply(ge.StopGradient, largest(r.never_empty(wide, axes, -math.inf), dim, True))
    peak = f.where(abs(peak) == math.inf, 0, peak)
    logs = f.log(_reduced(ge.ReduceSum, f.exp(wide - peak), dim, True)) + peak
    return logs.reshape(reduced(x.shape, axes, keepdim))


@rule("linalg_vector_norm")
def norm(
    x: Tensor, order: float = 2, dim: Dims = None, keepdim: bool = False, *, result: DType
) -> Tensor:
    sizes = abs(x).astype(working(result))
    if abs(order) == math.inf:
        return (largest if order > 0 else smallest)(sizes, dim, keepdim)
    if order == 0:
        return total(sizes != 0, dim, keepdim, result=result)
    powers = total(power(sizes, order, result=result), dim, keepdim, result=sizes.dtype)
    # The root has an infinite slope at 0, where PyTorch's gradient is 0.
    root = power(f.where(powers == 0, 1, powers), 1 / order, result=result)
    return f.where(powers == 0, 0 if order > 0 else math.inf, root)


def _scan(operator: type[ge.Operator]) -> Callable[..., Tensor]:
    def scan(x: Tensor, dim: int, *, result: DType) -> Tensor:
        return apply(operator, at_least_vector(_accumulating(x, result)), dim).reshape(x.shape)

    return scan


@rule("logcumsumexp")
def log_cumulative_sum(x: Tensor, dim: int) -> Tensor:
    terms = at_least_vector(widened(x)).swapaxes(0, dim)
    (totals,) = prefix_scan(lambda a, b: [log_add_exp(a[0], b[0])], terms)
    return totals.swapaxes(0, dim).reshape(x.shape)


rule("cumsum")(_scan(ge.Cumsum))
rule("cumprod")(_scan(ge.Cumprod))


def _running_extremum(is_as_good: f.Binary) -> Callable[..., list[Tensor]]:
    def combine(earlier: State, later: State) -> State:
        wins = is_as_good(later[0], earlier[0]) | (later[0] != later[0])
        return [f.where(wins, new, old) for old, new in zip(earlier, later)]

    def scan(x: Tensor, dim: int) -> list[Tensor]:
        rows = at_least_vector(x).swapaxes(0, dim)
        found = prefix_scan(combine, rows, positions_along(rows, 0).broadcast_to(rows.shape))
        return [y.swapaxes(0, dim).reshape(x.shape) for y in found]

    return scan


rule("cummax")(_running_extremum(f.greater_equal))
rule("cummin")(_running_extremum(f.less_equal))


@rule("diff")
def differences(
    x: Tensor, n: int = 1, dim: int = -1, before: Tensor | None = None, after: Tensor | None = None
) -> Tensor:
    axis = axis_in(x, dim)
    y = concat([part for part in (before, x, after) if part is not None], axis) if n else x
    for _ in range(n):
        later, earlier = sliced(y, axis, 1, None), sliced(y, axis, 0, -1)
        y = later ^ earlier if y.dtype is t.BOOL else later - earlier
    return y
