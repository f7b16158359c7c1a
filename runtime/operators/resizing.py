"""Resizing, one axis at a time. Enlarging by a whole factor needs only slices and broadcasts."""

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.inference import layout_of
from msir.dialects.ge.shapes import permutation, with_extent
from msir.dialects.symbolic import identical, maximum
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.indexing import inverse
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import along, gather_along, other_axes, sliced
from msir.runtime.operators.padding import extended
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite


def _image_axes(node: ge.Node, x: Tensor) -> Shape:
    return permutation(layout_of(node, node.operator.inputs[0].name, x.shape), "HW")


def _whole_factor(node: ge.Node, extent: int, count: int) -> int | None:
    """None unless it is a constant."""
    factor = count // extent
    is_whole = type(factor) is int and identical(factor * extent, count)
    return factor if is_whole and not node.attrs["align_corners"] else None


def _nearest(node: ge.Node, extent: int, count: int) -> Tensor:
    """Uses integers, so that rounding cannot move a sample on the border between two pixels."""
    at = iota(count)
    if node.attrs["align_corners"]:
        gaps = maximum(count - 1, 1)
        return (2 * at * (extent - 1) + gaps) // (2 * gaps)
    return (2 * at + int(node.attrs["half_pixel_centers"])) * extent // (2 * count)


def _neighbours(node: ge.Node, extent: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels before and after each sample, and the weight of the second."""
    at, shift = iota(count).astype(t.F64), 0.5 * node.attrs["half_pixel_centers"]
    if node.attrs["align_corners"]:
        samples = at * (extent - 1) / maximum(count - 1, 1)
    else:
        samples = f.minimum(f.maximum((at + shift) * extent / count - shift, 0), extent - 1)
    low, high = (apply(rounding, samples).astype(t.I64) for rounding in (ge.Floor, ge.Ceil))
    return low, high, samples - low


def _interpolated(node: ge.Node, x: Tensor, axis: int, count: int) -> Tensor:
    extent = x.shape[axis]
    if identical(extent, count):
        return x
    if factor := _whole_factor(node, extent, count):
        shift = 0.5 * node.attrs["half_pixel_centers"]
        offsets = along(Tensor((np.arange(factor) + shift) / factor - shift, x.dtype), axis + 1, 5)
        padded = extended(x, axis, 1, 1, "edge").expand_dims(axis + 1)
        before, own, after = (sliced(padded, axis, start, start + extent) for start in range(3))
        y = own + (f.where(offsets < 0, before, after) - own) * abs(offsets)
        return y.reshape(with_extent(x.shape, axis, count))
    low, high, weight = _neighbours(node, extent, count)
    first, second = (gather_along(x, axis, positions) for positions in (low, high))
    return first + (second - first) * along(weight.astype(x.dtype), axis, 4)


def _added_at(x: Tensor, axis: int, positions: Tensor, extent: int) -> Tensor:
    """The transpose of `gather_along`."""
    to_front = (axis, *other_axes(x.ndim, axis))
    rows = x.transpose(to_front)
    sums = apply(ge.ScatterNd, positions.expand_dims(1), rows, (extent, *rows.shape[1:]))
    return sums.transpose(inverse(to_front))


@composite(ge.ResizeBilinearV2)
def resize_bilinear(node: ge.Node, x: Tensor, result: Spec) -> Tensor:
    y = x.astype(t.F64 if t.F64 in (x.dtype, result.dtype) else t.F32)
    for axis in reversed(_image_axes(node, x)):
        y = _interpolated(node, y, axis, result.shape[axis])
    return y.astype(result.dtype)


@composite(ge.ResizeBilinearV2Grad)
def resize_bilinear_grad(node: ge.Node, grads: Tensor, result: Spec) -> Tensor:
    dx = widened(grads)
    for axis in _image_axes(node, grads):
        extent = result.shape[axis]
        low, high, weight = _neighbours(node, extent, dx.shape[axis])
        share = along(weight.astype(dx.dtype), axis, 4)
        to_low = _added_at(dx * (1 - share), axis, low, extent)
        dx = to_low + _added_at(dx * share, axis, high, extent)
    return dx.astype(result.dtype)


@composite(ge.ResizeNearestNeighborV2)
def resize_nearest(node: ge.Node, x: Tensor, result: Spec) -> Tensor:
    for axis in _image_axes(node, x):
        extent, count = x.shape[axis], result.shape[axis]
        if factor := _whole_factor(node, extent, count):
            spaced = x.expand_dims(axis + 1)
            repeated = spaced.broadcast_to(with_extent(spaced.shape, axis + 1, factor))
            x = repeated.reshape(with_extent(x.shape, axis, count))
        else:
            x = gather_along(x, axis, _nearest(node, extent, count))
    return x


@composite(ge.ResizeNearestNeighborV2Grad)
def resize_nearest_grad(node: ge.Node, grads: Tensor, result: Spec) -> Tensor:
    dx = widened(grads)
    for axis in _image_axes(node, grads):
        extent = result.shape[axis]
        dx = _added_at(dx, axis, _nearest(node, extent, dx.shape[axis]), extent)
    return dx.astype(result.dtype)
