"""Batching rules, which apply an operator to all items of a `vmap` at once.

Every core operator has one. So do the composites with a gradient of their own, which would lose it
if they were expanded under a `vmap` that is then differentiated.
"""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_letters
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.convolution import Convolution
from msir.dialects.ge.inference import channel_axis
from msir.dialects.ge.selection import Run, Selection
from msir.dialects.ge.shapes import Axes, normal_axes, normal_axis
from msir.dialects.symbolic import is_static
from msir.runtime.functions.creation import iota
from msir.runtime.functions.indexing import take
from msir.runtime.functions.shape import concat
from msir.runtime.operators.axes import along
from msir.runtime.operators.items import Items, first_where
from msir.runtime.scalars import POINTWISE, REDUCTIONS
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all, evaluate
from msir.runtime.tensor.rules import batching


def _restated(node: ge.Node, count: int, **changes: Any) -> Sequence[Tensor]:
    """The same operator on stacked operands, with other static inputs or attributes."""
    node = node.map(lambda x: x.stacked(count))
    inputs = {name: changes.get(name, value) for name, value in node.inputs.items()}
    attrs = {name: changes.get(name, value) for name, value in node.attrs.items()}
    return evaluate(ge.Node(node.operator, inputs, attrs, node.formats))


def _shifted(axes: Axes, x: Items) -> Shape:
    return tuple(axis + 1 for axis in normal_axes(axes, len(x.shape)))


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(target, order.pop(source))
    return x.transpose(order)


@batching(*POINTWISE, ge.Cast, ge.SelectV2, ge.StopGradient, ge.Barrier, ge.Watch)
@batching(ge.Relu, ge.Relu6, ge.Sigmoid, ge.Softplus, ge.Gelu, ge.GeluV2, ge.Swish)
@batching(ge.HardSigmoid, ge.HardSwish, ge.Sign, ge.Rsqrt, ge.ClipByValue)
def elementwise(node: ge.Node, result: Spec) -> Sequence[Tensor]:
    return evaluate(node.map(lambda x: x.aligned(result.ndim)))


@batching(ge.TopKOrder, ge.StraightThrough)
def with_any_leading_axes(node: ge.Node, count: int) -> Sequence[Tensor]:
    return _restated(node, count)


@batching(ge.CustomGradient)
def custom_gradient(node: ge.Node, running: Items, count: int) -> Sequence[Tensor]:
    stacked = [x.stacked(count) for x in node.operands[1:]]
    return evaluate(node.with_operands([running.tensor, *stacked]))


@batching(ge.BackwardPass)
def backward_pass(node: ge.Node, count: int) -> list[Tensor | Items]:
    running, *values = _restated(node, count)
    return [Items(running, False), *values]


@batching(ge.StackPush)
def push(stack: Items, x: Items, count: int) -> Tensor:
    return apply(ge.StackPush, stack.stacked(count), x.stacked(count))


@batching(ge.StackPop)
def pop(stack: Items) -> list[Tensor | Items]:
    rest, top, found = apply_all(ge.StackPop, stack.tensor)
    return [rest, top, Items(found, False)]


@batching(ge.Reshape)
def reshape(x: Items, count: int, result: Spec) -> Tensor:
    return x.tensor.reshape((count, *result.shape))


@batching(ge.BroadcastTo)
def broadcast_to(x: Items, count: int, result: Spec) -> Tensor:
    return x.aligned(result.ndim).broadcast_to((count, *result.shape))


@batching(ge.Transpose)
def transpose(x: Items, perm: Axes) -> Tensor:
    return x.tensor.transpose((0, *_shifted(perm, x)))


@batching(ge.ConcatV2)
def concatenate(x: Sequence[Items], concat_dim: Axes, count: int, result: Spec) -> Tensor:
    return concat([part.stacked(count) for part in x], normal_axis(concat_dim, result.ndim) + 1)


@batching(ge.StridedSlice)
def strided_slice(node: ge.Node, x: Items, count: int) -> Tensor:
    runs, shape = ge.StridedSlice.selection(node, x.shape)
    return take(x.tensor, Selection((Run(0, count), *runs), (count, *shape)))


@batching(ge.SliceUpdate)
def slice_update(node: ge.Node, begin: Shape, strides: Shape, count: int) -> Sequence[Tensor]:
    return _restated(node, count, begin=(0, *begin), strides=(1, *strides))


@batching(*REDUCTIONS, ge.SoftmaxV2, ge.LogSoftmaxV2, ge.Windows)
def along_axes(node: ge.Node, axes: Axes, count: int) -> Sequence[Tensor]:
    return _restated(node, count, axes=_shifted(axes, node.operands[0]))


@batching(ge.Cumsum, ge.Cumprod, ge.RunningMax, ge.BreakTies)
def along_an_axis(node: ge.Node, axis: Axes, count: int) -> Sequence[Tensor]:
    return _restated(node, count, axis=normal_axis(axis, len(node.operands[-1].shape)) + 1)


@batching(ge.OverlapAdd)
def overlap_add(node: ge.Node, axes: Shape, count: int, result: Spec) -> Sequence[Tensor]:
    shifted = tuple(axis + 1 for axis in normal_axes(axes, result.ndim))
    return _restated(node, count, shape=(count, *result.shape), axes=shifted)


@batching(ge.Contract)
def contract(x1: Items, x2: Items, equation: str) -> Tensor | None:
    letter = next((letter for letter in ascii_letters if letter not in equation), None)
    if letter is None:
        return None
    left, right, free = ge.Contract.terms(equation)
    equation = f"{letter * x1.is_batched}{left},{letter * x2.is_batched}{right}->{letter}{free}"
    return apply(ge.Contract, x1.tensor, x2.tensor, equation=equation)


def _with_item_index(indices: Items, count: int) -> Tensor:
    """Rows of indices that address the batch axis first."""
    rows = indices.stacked(count)
    own = along(iota(count).astype(rows.dtype), 0, rows.ndim)
    return concat([own.broadcast_to((*rows.shape[:-1], 1)), rows], -1)


@batching(ge.GatherNd)
def gather(node: ge.Node, x: Items, indices: Items, count: int) -> Tensor:
    if not x.is_batched:
        return apply(ge.GatherNd, x.tensor, indices.tensor, **node.attrs)
    if indices.is_batched:
        return apply(ge.GatherNd, x.tensor, _with_item_index(indices, count), **node.attrs)
    *rows, depth = indices.shape
    picked = apply(ge.GatherNd, _moved(x.tensor, 0, depth), indices.tensor, **node.attrs)
    return _moved(picked, len(rows), 0)


@batching(ge.TensorScatterUpdate, ge.TensorScatterAdd, ge.ScatterMaximum, ge.ScatterMinimum)
def scatter(node: ge.Node, x: Items, indices: Items, updates: Items, count: int) -> Tensor:
    rows = _with_item_index(indices, count)
    return apply(node.operator, x.stacked(count), rows, updates.stacked(count), **node.attrs)


def _merged(x: Items, axis: int, count: int) -> Tensor:
    """The items one after another along `axis`."""
    shape = (*x.shape[:axis], count * x.shape[axis], *x.shape[axis + 1 :])
    return _moved(x.stacked(count), 0, axis).reshape(shape)


def _split(y: Tensor, axis: int, count: int, item: Shape) -> Tensor:
    return _moved(y.reshape((*item[:axis], count, *item[axis:])), axis, 0)


@batching(ge.MaxPool, ge.MaxPoolV3)
def as_more_images(node: ge.Node, x: Items, count: int, result: Spec) -> Tensor:
    shared = [operand.tensor for operand in node.operands[1:]]
    (y,) = evaluate(node.with_operands([_merged(x, 0, count), *shared]))
    return _split(y, 0, count, result.shape)


@batching(ge.Conv2D, ge.Convolve, ge.ConvolveTransposed)
def convolution(node: ge.Node, x: Items, filter: Items, count: int, result: Spec) -> Tensor | None:
    """Items with filters of their own become groups."""
    if not any(operand.is_batched for operand in node.operands[1:]):
        return as_more_images(node, x, count, result)
    if not is_static((count,)):
        return None
    channels, outputs = 1, 0
    if node.operator is ge.Conv2D:
        conv = Convolution.of(node, x.shape, filter.shape)
        channels, outputs = conv.layout.index("C"), conv.filter_layout.index("N")
    merged = [_merged(*pair, count) for pair in zip(node.operands, (channels, outputs, 0, 0))]
    attrs = node.attrs | {"groups": count * node.attrs["groups"]}
    (y,) = evaluate(replace(node.with_operands(merged), attrs=attrs))
    return _split(y, channels, count, result.shape)


@batching(ge.BatchNorm)
def batch_norm(node: ge.Node, x: Items, scale: Items, count: int) -> list[Tensor | Items]:
    """Each item has statistics of its own, so the items become channels."""
    axis = channel_axis(node, "x", x.shape)
    parameters = [_merged(operand, 0, count) for operand in node.operands[1:]]
    y, *statistics, unused = evaluate(node.with_operands([_merged(x, axis, count), *parameters]))
    by_item = [statistic.reshape((count, *scale.shape)) for statistic in statistics]
    return [_split(y, axis, count, x.shape), *by_item, Items(unused, False)]


@batching(ge.Assert)
def check(node: ge.Node, condition: Items, x: Sequence[Items], count: int) -> Sequence[Tensor]:
    """The message is that of the first item that fails."""
    holds = condition.stacked(count)
    shown = first_where(~holds, x)
    return apply_all(ge.Assert, holds.all(), tuple(shown), **node.attrs)
