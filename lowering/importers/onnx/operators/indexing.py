"""Slices, gathers and scatters."""

from math import prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import known_at_most, maximum
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, axis_of, chosen, constant
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.dynamic import unbounded_extent
from msir.runtime.functions.indexing import checked, read
from msir.runtime.operators.axes import along, positions_along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

_REDUCTIONS = {name: name for name in ("none", "add", "mul", "max", "min")}
_ENDLESS = 1 << 62
"""No extent is this large. Exporters end an open slice at a limit of int64."""


@rule("Slice", known=(3, 4), sizes=(1, 2))
def slice_of(
    x: Tensor, starts: Sizes, ends: Sizes, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        axis = axis_of(axis, x.ndim)
        # Unlike Python, ONNX starts a backward slice at the first element if it begins before that.
        if step < 0:
            first = -x.shape[axis]
            start = maximum(start, first) if isinstance(start, int) else start.maximum(first)
        is_open = isinstance(end, int) and known_at_most(_ENDLESS, end if step > 0 else -end)
        key[axis] = slice(start, None if is_open else end, step)
    return read(x, tuple(key))


@rule("Gather")
def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    try:
        return apply(ge.GatherV2, x, indices, axis, negative_index_support=True)
    except IndexError as error:
        # Constants fold now, but the branch that they are in may never run.
        axis = axis_of(axis, x.ndim)
        message = f"Gather has an index that is out of range for shape {x.shape}"
        apply_all(ge.Assert, constant(False), (), error=type(error).__name__, format=message)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return constant(0, x.dtype).broadcast_to(shape)


@rule("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return apply(ge.GatherElements, x, indices, dim=axis)


def _flat(indices: Tensor, extents: Ints) -> Tensor:
    """Rows of coordinates, as positions among all the cells of `extents`."""
    flat = constant(0, t.I64).broadcast_to(indices.shape[:-1])
    for axis, extent in enumerate(extents):
        flat = flat * extent + checked(read(indices, (..., axis)), extent, axis)
    return flat


@rule("GatherND")
def gather_rows(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    end = batch_dims + indices.shape[-1]
    extents = x.shape[batch_dims:end]
    merged = x.reshape((*x.shape[:batch_dims], prod(extents), *x.shape[end:]))
    return apply(ge.GatherV2, merged, _flat(indices, extents), batch_dims, batch_dims=batch_dims)


@rule("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    if reduction == "mean":
        wide = t.I64 if x.dtype.is_integer else t.F64
        total = scatter_elements(x.astype(wide), indices, updates.astype(wide), axis, "add")
        ones = (constant(1, wide).broadcast_to(each.shape) for each in (x, updates))
        count = scatter_elements(next(ones), indices, next(ones), axis, "add")
        return (total // count if x.dtype.is_integer else total / count).astype(x.dtype)
    reduction = chosen("reduction", reduction, _REDUCTIONS)
    return apply(ge.ScatterElements, x, indices, updates, axis=axis, reduction=reduction)


@rule("ScatterND")
def scatter_rows(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    depth = indices.shape[-1]
    rows = _flat(indices, x.shape[:depth]).reshape((prod(indices.shape[:-1]), 1))
    table = x.reshape((prod(x.shape[:depth]), prod(x.shape[depth:])))
    updates = updates.reshape((rows.size, table.shape[1]))
    if reduction == "none":
        return apply(ge.TensorScatterUpdate, table, rows, updates).reshape(x.shape)
    places = rows.broadcast_to(updates.shape)
    return scatter_elements(table, places, updates, 0, reduction).reshape(x.shape)


@rule("TensorScatter")
def update_cache(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    places = positions_along(update, axis) + (0 if starts is None else along(starts, 0, cache.ndim))
    if chosen("mode", mode, {"linear": False, "circular": True}):
        places = places % cache.shape[axis]
    return scatter_elements(cache, places.broadcast_to(update.shape), update, axis)


@rule("OneHot", reads=(1,))
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    count, axis = unbounded_extent(depth.astype(t.I64)), axis_of(axis, indices.ndim + 1)
    indices = indices.astype(t.I64).expand_dims(axis)
    is_hot = where(indices < 0, indices + count, indices) == along(iota(count), axis, indices.ndim)
    return where(is_hot, read(values, 1), read(values, 0))


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time, lengths = positions_along(x, time_axis), along(lengths, batch_axis, x.ndim)
    sources = where(time < lengths, lengths - 1 - time, time)
    return gather_elements(x, sources.broadcast_to(x.shape), time_axis)
