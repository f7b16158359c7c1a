"""Sliding windows, and pooling over them."""

from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Shape, Spec
from msir.dialects.ge.convolution import attrs_in_layout
from msir.dialects.ge.selection import Run
from msir.dialects.ge.shapes import normal_axes, window_count
from msir.dialects.ge.window import Pooling
from msir.dialects.symbolic import identical, same_shape
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad
from msir.runtime.functions.windows import cells_in_windows
from msir.runtime.operators.axes import along, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, gradient, kernel

_WITHIN_A_WINDOW = (4, 5)
"""The axes that `pooling_windows` adds."""


@kernel(ge.Windows)
def windows(x: Array, axes: Shape, strides: Shape, dilations: Shape, result: Spec) -> Array:
    steps, axes = list(x.strides), normal_axes(axes, x.ndim)
    within = [steps[axis] * dilation for axis, dilation in zip(axes, dilations)]
    for axis, stride in zip(axes, strides):
        steps[axis] *= stride
    # `as_strided` knows NumPy's own dtypes only.
    raw = x.view(np.uint16) if t.from_numpy(x.dtype) is t.BF16 else x
    return np.lib.stride_tricks.as_strided(raw, result.shape, (*steps, *within)).view(x.dtype)


@gradient(ge.Windows)
def windows_gradient(
    dy: Tensor, x: Tensor, axes: Shape, strides: Shape, dilations: Shape
) -> Tensor:
    return apply(ge.OverlapAdd, dy, shape=x.shape, axes=axes, strides=strides, dilations=dilations)


@kernel(ge.OverlapAdd)
def overlap_add(x: Array, shape: Shape, axes: Shape, strides: Shape, dilations: Shape) -> Array:
    total = np.zeros(shape, x.dtype)
    targets = windows(total, axes, strides, dilations, t.spec_of_array(x))
    for offset in np.ndindex(x.shape[len(shape) :]):
        targets[(..., *offset)] += x[(..., *offset)]
    return total


@gradient(ge.OverlapAdd)
def overlap_add_gradient(
    dy: Tensor, x: Tensor, axes: Shape, strides: Shape, dilations: Shape
) -> Tensor:
    sizes = x.shape[dy.ndim :]
    return apply(ge.Windows, dy, sizes=sizes, axes=axes, strides=strides, dilations=dilations)


def pooling_pads(pool: Pooling) -> list[tuple[int, int]]:
    pads = [(0, 0)] * 4
    for axis, (before, after), more in zip(pool.axes, pool.pads, pool.overhang):
        pads[axis] = before, after + more
    return pads


def _may_be_padded(pool: Pooling) -> bool:
    return not all(identical(count, 0) for pair in pooling_pads(pool) for count in pair)


def pooling_windows(x: Tensor, pool: Pooling, fill: Any) -> Tensor:
    padded = pad(x, pooling_pads(pool), fill)
    return apply(
        ge.Windows, padded, sizes=pool.sizes, axes=pool.axes, strides=pool.strides, dilations=(1, 1)
    )


def unpooled(windows: Tensor, pool: Pooling, shape: Shape) -> Tensor:
    """The transpose of `pooling_windows`."""
    pads = pooling_pads(pool)
    padded = [extent + sum(pair) for extent, pair in zip(shape, pads)]
    total = apply(
        ge.OverlapAdd, windows, shape=padded, axes=pool.axes, strides=pool.strides, dilations=(1, 1)
    )
    return pad(total, [(-before, -after) for before, after in pads])


@composite(ge.MaxPoolV3, ge.MaxPool)
def max_pool(node: ge.Node, x: Tensor) -> Tensor:
    values = pooling_windows(x, Pooling.of(node, x.shape), x.dtype.limits[0])
    return apply(ge.ReduceMax, values, _WITHIN_A_WINDOW)


@gradient(ge.MaxPoolV3, ge.MaxPool)
def max_pool_gradient(node: ge.Node, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    operator = ge.MaxPoolGrad if node.operator is ge.MaxPool else ge.MaxPoolV3Grad
    attrs = attrs_in_layout(node, Pooling.of(node, x.shape).layout)
    return apply(operator, x, y, dy, **attrs)


@composite(ge.MaxPoolV3Grad)
def max_pool_grad(node: ge.Node, orig_input: Tensor, orig_output: Tensor, grad: Tensor) -> Tensor:
    pool = Pooling.of(node, orig_input.shape)
    values = pooling_windows(orig_input, pool, orig_input.dtype.limits[0])
    rows, columns = pool.sizes
    order = (iota(rows)[:, None] * columns + iota(columns)).astype(t.I32)
    winners = (values == orig_output[..., None, None]) | (values != values)
    if _may_be_padded(pool):
        # Padding has the dtype's lowest value, and must lose a tie with a real element.
        plane = [extent if axis in pool.axes else 1 for axis, extent in enumerate(orig_input.shape)]
        winners = winners & pooling_windows(full(plane, True), pool, False)
    first = apply(ge.ReduceMin, where(winners, order, order.size), _WITHIN_A_WINDOW, keep_dims=True)
    return unpooled(where(order == first, grad[..., None, None], 0), pool, orig_input.shape)


@composite(ge.MaxPoolGrad)
def plain_max_pool_grad(node: ge.Node, x1: Tensor, x2: Tensor, grad: Tensor) -> Tensor:
    return max_pool_grad(node, x1, x2, grad)


def _divisors(node: ge.Node, pool: Pooling, dtype: DType) -> Tensor:
    """How many cells of each window count, ready to broadcast against the pooled tensor."""
    if override := node.attrs.get("divisor_override"):
        return Tensor(override, dtype)
    cells = Tensor(1, dtype)
    for axis, extent, size, stride, (before, after), more in zip(
        pool.axes, pool.extents, pool.sizes, pool.strides, pool.pads, pool.overhang
    ):
        count = window_count(extent + before + after + more, size, stride)
        counted = (0, extent) if node.attrs.get("exclusive", True) else (-before, extent + after)
        counts = cells_in_windows(Run(-before, count, stride), size, *counted)
        cells = cells * along(counts.astype(dtype), axis, 4)
    return cells


@composite(ge.AvgPool, ge.AvgPoolV2)
def average_pool(node: ge.Node, x: Tensor) -> Tensor:
    pool, wide = Pooling.of(node, x.shape), widened(x)
    if same_shape(pool.sizes, pool.extents) and not _may_be_padded(pool):
        sums = total(wide, pool.axes)
    else:
        sums = total(pooling_windows(wide, pool, 0), _WITHIN_A_WINDOW, keep_dims=False)
    return (sums / _divisors(node, pool, wide.dtype)).astype(x.dtype)


@composite(ge.AvgPoolGrad, ge.AvgPoolV2Grad)
def average_pool_grad(node: ge.Node, input_grad: Tensor, result: Spec) -> Tensor:
    pool, wide = Pooling.of(node, result.shape), widened(input_grad)
    shares = (wide / _divisors(node, pool, wide.dtype))[..., None, None]
    dx = unpooled(shares.broadcast_to(wide.shape + pool.sizes), pool, result.shape)
    return dx.astype(result.dtype)
