"""Operators that read or replace a part of a tensor."""

from math import prod

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.shapes import Axes, as_tuple
from msir.runtime import support
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import full, iota, zeros_like
from msir.runtime.functions.indexing import put, take
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of
from msir.runtime.tensor.rules import composite, core_when, gradient, kernel

SCATTERS: dict[type[ge.Operator], str] = {ge.TensorScatterUpdate: "set", ge.TensorScatterAdd: "add"}


@kernel(ge.StridedSlice)
def strided_slice(node: ge.Node, x: Array, result: Spec) -> Array:
    return np.reshape(x[ge.StridedSlice.selection(node, x.shape).slices], result.shape)


@gradient(ge.StridedSlice)
def strided_slice_gradient(node: ge.Node, dy: Tensor, x: Tensor) -> Tensor:
    return put(zeros_like(x), ge.StridedSlice.selection(node, x.shape), dy)


@kernel(ge.SliceUpdate)
def slice_update(x: Array, value: Array, begin: Shape, strides: Shape) -> Array:
    updated = x.copy()
    updated[ge.SliceUpdate.selection(value.shape, begin, strides).slices] = value
    return updated


@gradient(ge.SliceUpdate)
def slice_update_gradient(
    dy: Tensor, value: Tensor, begin: Shape, strides: Shape
) -> tuple[Tensor, Tensor]:
    selection = ge.SliceUpdate.selection(value.shape, begin, strides)
    return put(dy, selection, zeros_like(value)), take(dy, selection)


def out_of_range(node: ge.Node, shape: object) -> str:
    return f"{node.operator.__name__} has an index that is out of range for shape {shape}"


def _row_numbers(node: ge.Node, x: Array, indices: Array) -> Array:
    """The flat index of each row of `indices` in the axes that it addresses."""
    extents = x.shape[: indices.shape[-1]]
    if ((indices < 0) | (indices >= np.array(extents, np.int64))).any():
        raise IndexError(out_of_range(node, x.shape))
    strides = np.array([prod(extents[axis + 1 :]) for axis in range(len(extents))], np.int64)
    return np.ravel(indices.astype(np.int64) @ strides)


def _as_rows(x: Array, depth: int) -> Array:
    return x.reshape(prod(x.shape[:depth]), prod(x.shape[depth:]))


@core_when(ge.GatherNd)
def counts_from_front(negative_index_support: bool) -> bool:
    return not negative_index_support


@kernel(ge.GatherNd)
def gather_nd(node: ge.Node, x: Array, indices: Array, result: Spec) -> Array:
    return _as_rows(x, indices.shape[-1])[_row_numbers(node, x, indices)].reshape(result.shape)


def _from_front(x: Tensor, indices: Tensor) -> Tensor:
    extents = tensor_of(x.shape[: indices.shape[-1]], indices.dtype)
    return where(indices < 0, indices + extents, indices)


@composite(ge.GatherNd)
def gather_nd_from_either_end(x: Tensor, indices: Tensor) -> Tensor:
    return apply(ge.GatherNd, x, _from_front(x, indices))


@gradient(ge.GatherNd)
def gather_nd_gradient(
    dy: Tensor, x: Tensor, indices: Tensor, negative_index_support: bool
) -> tuple[Tensor, None]:
    indices = _from_front(x, indices) if negative_index_support else indices
    return apply(ge.TensorScatterAdd, zeros_like(x), indices, dy), None


@kernel(*SCATTERS)
def scatter(node: ge.Node, x: Array, indices: Array, updates: Array) -> Array:
    rows, updated = _row_numbers(node, x, indices), x.copy()
    if updates.size:
        target = _as_rows(updated, indices.shape[-1])
        support.scatter(target, rows, _as_rows(updates, indices.ndim - 1), SCATTERS[node.operator])
    return updated


@gradient(ge.TensorScatterAdd)
def scatter_add_gradient(dy: Tensor, indices: Tensor) -> tuple[Tensor, None, Tensor]:
    return dy, None, apply(ge.GatherNd, dy, indices)


@gradient(ge.TensorScatterUpdate)
def scatter_update_gradient(
    dy: Tensor, x: Tensor, indices: Tensor, updates: Tensor
) -> tuple[Tensor, None, Tensor]:
    # An update that a later one overwrites has no effect, and so no gradient.
    order = iota(prod(indices.shape[:-1])).reshape(indices.shape[:-1])
    last = apply(ge.TensorScatterUpdate, full(x.shape[: indices.shape[-1]], -1), indices, order)
    kept = apply(ge.GatherNd, last, indices) == order
    kept = kept.reshape(kept.shape + (1,) * (updates.ndim - kept.ndim))
    untouched = apply(ge.TensorScatterUpdate, dy, indices, zeros_like(updates))
    return untouched, None, where(kept, apply(ge.GatherNd, dy, indices), 0)


@composite(ge.Slice)
def slice_from(x: Tensor, offsets: Axes, result: Spec) -> Tensor:
    return x[tuple(slice(start, start + n) for start, n in zip(as_tuple(offsets), result.shape))]


@composite(ge.StridedSliceV2)
def strided_slice_v2(node: ge.Node, x: Tensor) -> Tensor:
    return take(x, ge.StridedSliceV2.selection(node, x.shape))


@composite(ge.StridedSliceGrad)
def strided_slice_grad(node: ge.Node, dy: Tensor, result: Spec) -> Tensor:
    return put(full(result.shape, 0, dy.dtype), ge.StridedSlice.selection(node, result.shape), dy)
