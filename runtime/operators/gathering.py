"""Gathers and scatters, through GatherNd and the scatters of rows."""

from math import prod

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Shape, Spec
from msir.dialects.ge.shapes import Axes, normal_axis, with_extent
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full
from msir.runtime.functions.dynamic import coordinates
from msir.runtime.functions.indexing import checked
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.scans import segmented_scan
from msir.runtime.functions.shape import stack
from msir.runtime.operators.axes import other_axes, positions_along
from msir.runtime.operators.complex_numbers import larger, smaller
from msir.runtime.operators.indexing import SCATTERS
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import tensor_of
from msir.runtime.tensor.rules import composite, data_dependent, kernel


@composite(ge.GatherV2)
def gather(
    x: Tensor, indices: Tensor, axis: Axes, batch_dims: int, negative_index_support: bool
) -> Tensor:
    axis = normal_axis(axis, x.ndim)
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    shared = [positions_along(indices, a).broadcast_to(indices.shape) for a in range(batch)]
    addressed = (*range(batch), axis)
    picked = apply(
        ge.GatherNd,
        x.transpose((*addressed, *other_axes(x.ndim, *addressed))),
        stack([*shared, indices], -1),
        negative_index_support=negative_index_support,
    )
    between = range(indices.ndim, indices.ndim + axis - batch)
    indexed, after = range(batch, indices.ndim), range(between.stop, picked.ndim)
    return picked.transpose((*range(batch), *between, *indexed, *after))


def flat_positions(shape: Shape, axis: int, index: Tensor) -> Tensor:
    """The flat index, in a tensor of `shape`, that each element of `index` addresses."""
    flat = index * prod(shape[axis + 1 :])
    for other in other_axes(len(shape), axis):
        flat = flat + positions_along(index, other) * prod(shape[other + 1 :])
    return flat


def gather_flat(x: Tensor, positions: Tensor) -> Tensor:
    return apply(ge.GatherNd, x.reshape(x.size), positions.expand_dims(-1))


def _checked_positions(x: Tensor, axis: int, index: Tensor) -> Tensor:
    axis = normal_axis(axis, x.ndim)
    return flat_positions(x.shape, axis, checked(index, x.shape[axis], axis))


@composite(ge.GatherElements)
def gather_elements(x: Tensor, index: Tensor, dim: int) -> Tensor:
    return gather_flat(x, _checked_positions(x, dim, index))


@composite(ge.ScatterElements)
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str
) -> Tensor:
    flat, values = data.reshape(data.size), updates.reshape(updates.size)
    positions = _checked_positions(data, axis, indices).reshape(indices.size)
    if reduction == "add" and data.dtype is t.BOOL:
        reduction = "max"
    rows = positions.expand_dims(1)
    if reduction == "mul" or (reduction in ("max", "min") and data.dtype.kind == "complex"):
        combine = {"mul": f.mul, "max": larger, "min": smaller}[reduction]
        return scatter_by_scan(combine, flat, rows, values).reshape(data.shape)
    operators = {combine: operator for operator, combine in SCATTERS.items()}
    operator = operators["set" if reduction == "none" else reduction]
    return apply(operator, flat, rows, values).reshape(data.shape)


def scatter_by_scan(
    combine: f.Binary, x: Tensor, indices: Tensor, updates: Tensor, finish: f.Binary | None = None
) -> Tensor:
    """Sort equal rows together and scan over them, so that the last of each holds their total."""
    depth, count = indices.shape[-1], prod(indices.shape[:-1])
    rows, values = indices.reshape(count, depth), updates.reshape((count, *x.shape[depth:]))
    strides = [prod(x.shape[axis + 1 : depth]) for axis in range(depth)]
    keys = (rows.astype(t.I64) * tensor_of(strides)).sum(1)
    order = apply(ge.SortOrder, keys).expand_dims(1)
    rows, keys, values = (apply(ge.GatherNd, z, order) for z in (rows, keys, values))
    totals = (finish or combine)(apply(ge.GatherNd, x, rows), segmented_scan(combine, keys, values))
    return apply(ge.TensorScatterUpdate, x, rows, totals)


@composite(ge.ScatterNd)
def scatter_nd(indices: Tensor, x: Tensor, result: Spec) -> Tensor:
    wide = widened(x)
    sums = apply(ge.TensorScatterAdd, full(result.shape, 0, wide.dtype), indices, wide)
    return sums.astype(x.dtype)


@composite(ge.UnsortedSegmentSum)
def segment_sum(
    x: Tensor, segment_ids: Tensor, is_preprocessed: bool, check_ids: bool, result: Spec
) -> Tensor:
    count, ids = result.shape[0], segment_ids.astype(t.I64)
    valid = (ids < count) & (ids >= 0) if check_ids or is_preprocessed else ids < count
    control.check(valid, IndexError, "segment id {0} is out of range for {1} segments", ids, count)
    # Dropped items are added up in a spare first row.
    rows = (f.maximum(ids, -1) + 1).expand_dims(-1)
    return apply(ge.ScatterNd, rows, x, with_extent(result.shape, 0, count + 1))[1:]


@kernel(ge.NonZero)
def non_zero(x: Array, transpose: bool, dtype: DType) -> Array:
    rows = np.argwhere(x != 0).astype(dtype.numpy)
    return rows.T if transpose else rows


@data_dependent(ge.NonZero)
def compacted(x: Tensor, transpose: bool, dtype: DType) -> Tensor:
    rows = stack(coordinates(x if x.dtype is t.BOOL else x != 0), 1)[:, : x.ndim].astype(dtype)
    return rows.T if transpose else rows
