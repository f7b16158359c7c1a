"""Operators that read or replace a part of a tensor."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import I32, Array, Shape, Spec
from msir.dialects.ge.selection import Run
from msir.dialects.ge.shapes import Axes, as_tuple
from msir.dialects.symbolic import estimate
from msir.runtime import support
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import full, iota, zeros_like
from msir.runtime.functions.indexing import put, take
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of
from msir.runtime.tensor.rules import Specialising, composite, core_when, gradient, kernel

SCATTERS: dict[type[ge.Operator], str] = {
    ge.TensorScatterUpdate: "set",
    ge.TensorScatterAdd: "add",
    ge.ScatterMaximum: "max",
    ge.ScatterMinimum: "min",
}


@kernel(ge.StridedSlice)
@Specialising
def strided_slice(node: ge.Node, x: Spec, result: Spec) -> Callable[[Array], Array]:
    # The `...` keeps an array of rank 0 from becoming a scalar.
    key: Any = (*ge.StridedSlice.selection(node, x.shape).slices, ...)
    return lambda array: array[key].reshape(result.shape)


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
) -> tuple[Tensor | None, Tensor]:
    selection = ge.SliceUpdate.selection(value.shape, begin, strides)
    # Reading `dy` comes first, so that compiled code can then update it in place.
    taken = take(dy, selection)
    if all(map(Run.is_whole, selection.runs, dy.shape)):
        return None, taken
    return put(dy, selection, zeros_like(value)), taken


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


@gradient(ge.ScatterMaximum, ge.ScatterMinimum)
def scatter_extremum_gradient(
    dy: Tensor, y: Tensor, x: Tensor, indices: Tensor, updates: Tensor
) -> tuple[Tensor, None, Tensor]:
    stays = (x == y) | (x != x)
    wins = (updates == apply(ge.GatherNd, y, indices)) | (updates != updates)
    share = dy / apply(ge.TensorScatterAdd, stays.astype(I32), indices, wins.astype(I32))
    return where(stays, share, 0), None, where(wins, apply(ge.GatherNd, share, indices), 0)


@gradient(ge.TensorScatterUpdate)
def scatter_update_gradient(
    dy: Tensor, x: Tensor, indices: Tensor, updates: Tensor
) -> tuple[Tensor, None, Tensor]:
    # An update that a later one overwrites has no effect, and so no gradient.
    kept = _is_last(indices, x.shape[: indices.shape[-1]])
    kept = kept.reshape(kept.shape + (1,) * (updates.ndim - kept.ndim))
    taken = where(kept, apply(ge.GatherNd, dy, indices), 0)
    return apply(ge.TensorScatterUpdate, dy, indices, zeros_like(updates)), None, taken


def _is_last(indices: Tensor, shape: Shape) -> Tensor:
    """For each index into `shape`, whether no later one equals it."""
    *batch, depth = indices.shape
    order = iota(count := prod(batch))
    if estimate(count) ** 2 <= prod(map(estimate, shape)):
        # Comparing a few indices with each other costs less than a table of all places.
        rows = indices.reshape(count, depth)
        is_repeated = (rows[:, None] == rows).all(-1) & (order[:, None] < order)
        return ~is_repeated.any(-1).reshape(tuple(batch))
    order = order.reshape(tuple(batch))
    last = apply(ge.TensorScatterUpdate, full(shape, -1), indices, order)
    return apply(ge.GatherNd, last, indices) == order


@composite(ge.Slice)
def slice_from(x: Tensor, offsets: Axes, result: Spec) -> Tensor:
    return x[tuple(slice(start, start + n) for start, n in zip(as_tuple(offsets), result.shape))]


@composite(ge.StridedSliceV2)
def strided_slice_v2(node: ge.Node, x: Tensor) -> Tensor:
    return take(x, ge.StridedSliceV2.selection(node, x.shape))


@composite(ge.StridedSliceGrad)
def strided_slice_grad(node: ge.Node, dy: Tensor, result: Spec) -> Tensor:
    return put(full(result.shape, 0, dy.dtype), ge.StridedSlice.selection(node, result.shape), dy)
