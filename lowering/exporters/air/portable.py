"""Rewriting msir's own operators as GE's."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.shapes import Axes, normal_axes, normal_axis
from msir.dialects.symbolic import Dim, is_static
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.rewriting import operators, result_specs, rewrite
from msir.runtime.functions.arithmetic import maximum, minimum
from msir.runtime.functions.creation import iota
from msir.runtime.functions.shape import broadcast_to, stack
from msir.runtime.operators.gathering import scatter_by_scan
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.rules import Table

RESTATEMENTS = Table()


def is_portable(op: ge.Operator) -> bool:
    """Whether GE has the operator, and a file can hold its attributes."""
    values = op.unresolved_node().attrs.values()
    numbers = (n for value in values for n in (value if type(value) is tuple else (value,)))
    return op.portable and not any(type(n) is Dim for n in numbers)


def make_portable(module: ModuleOp) -> None:
    """Expand one level at a time, so that the operators which GE has stay whole."""
    while pending := [
        op
        for op in operators(module)
        if type(op) in RESTATEMENTS or (not is_portable(op) and is_composite(op.node()))
    ]:
        for op in pending:
            if type(op) not in RESTATEMENTS or not _restate(op):
                expand(op)


def _restate(op: ge.Operator) -> bool:
    """A rule gives None where the operator's definition should be used instead."""
    return rewrite(op, lambda node: node.call(RESTATEMENTS[type(op)], results=result_specs(op)))


@RESTATEMENTS(
    ge.Watch, ge.Barrier, ge.BreakTies, ge.StraightThrough, ge.RecomputeBegin, ge.RecomputeEnd
)
def _forward(node: ge.Node, results: Sequence[Spec]) -> list[Tensor]:
    return node.operands[: len(results)]


@RESTATEMENTS(ge.Contract)
def _contract(node: ge.Node, equation: str, results: Sequence[Spec]) -> Tensor:
    operands = tuple(x.astype(results[0].dtype) for x in node.operands)
    return apply(ge.Einsum, operands, equation=equation, N=len(operands))


@RESTATEMENTS(ge.Convolve, ge.ConvolveTransposed)
def _convolve(
    node: ge.Node, x: Tensor, filter: Tensor, pads: Shape, results: Sequence[Spec]
) -> Tensor | None:
    if x.ndim != 5 or x.dtype not in t.FLOAT or not is_static(pads) or min(pads) < 0:
        return None
    attrs = {name: (1, 1, *node.attrs[name]) for name in ("strides", "dilations")}
    given = {**attrs, "pads": pads, "groups": node.attrs["groups"], "data_format": "NCDHW"}
    if node.operator is ge.Convolve:
        return apply(ge.Conv3D, x, filter, formats=None, **given)
    return apply(ge.Conv3DBackpropInput, results[0].shape, filter, x, formats=None, **given)


@RESTATEMENTS(ge.SortOrder)
def _sort_order(x: Tensor) -> Tensor:
    return apply_all(ge.Sort, x)[1].astype(t.I64)


@RESTATEMENTS(ge.TopKOrder)
def _top_k_order(x: Tensor, count: int, largest: bool) -> Tensor:
    return apply_all(ge.TopKV2, x, count, largest=largest)[1].astype(t.I64)


@RESTATEMENTS(ge.RunningMax)
def _running_max(x: Tensor, axis: Axes) -> Tensor:
    """By doubling: after each step, an element has seen twice as many before it."""
    at = normal_axis(axis, x.ndim)
    if type(count := x.shape[at]) is Dim:
        raise unsupported("exporting a running maximum along a free axis to AIR")
    for step in range(max(count - 1, 0).bit_length()):
        x = maximum(x, apply(ge.GatherV2, x, maximum(iota(count) - 2**step, 0), at))
    return x


@RESTATEMENTS(ge.ScatterMaximum, ge.ScatterMinimum)
def _scatter_extremum(node: ge.Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    combine = maximum if node.operator is ge.ScatterMaximum else minimum
    return scatter_by_scan(combine, x, indices, updates)


def _cells(count: int, size: int, stride: int, dilation: int) -> Tensor:
    """The position of each cell of each window."""
    return iota(count).expand_dims(1) * stride + iota(size) * dilation


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return x.transpose(order)


@RESTATEMENTS(ge.Windows)
def _windows(
    x: Tensor, sizes: Shape, axes: Shape, strides: Shape, dilations: Shape, results: Sequence[Spec]
) -> Tensor:
    for axis, *window in zip(normal_axes(axes, x.ndim), sizes, strides, dilations):
        gathered = apply(ge.GatherV2, x, _cells(results[0].shape[axis], *window), axis)
        x = _moved(gathered, axis + 1, x.ndim)
    return x


@RESTATEMENTS(ge.OverlapAdd)
def _overlap_add(x: Tensor, shape: Shape, axes: Shape, strides: Shape, dilations: Shape) -> Tensor:
    for axis, stride, dilation in [*zip(normal_axes(axes, len(shape)), strides, dilations)][::-1]:
        cells = _cells(x.shape[axis], x.shape[-1], stride, dilation)
        windows = _moved(_moved(x, axis, 0), x.ndim - 1, 1)
        x = _moved(apply(ge.UnsortedSegmentSum, windows, cells, shape[axis]), 0, axis)
    return x


@RESTATEMENTS(ge.SliceUpdate)
def _slice_update(x: Tensor, value: Tensor, begin: Shape, strides: Shape) -> Tensor:
    if not x.ndim:
        return value
    positions = [
        (iota(count) * stride + start).reshape((count, *[1] * (x.ndim - axis - 1)))
        for axis, (count, start, stride) in enumerate(zip(value.shape, begin, strides))
    ]
    indices = stack([broadcast_to(each, value.shape) for each in positions], -1)
    return apply(ge.TensorScatterUpdate, x, indices, value)
