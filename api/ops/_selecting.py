"""The implementations of the Tensor methods that order, pick or replace elements."""

from math import prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast, normal_axis
from msir.dialects.symbolic import identical
from msir.ops import function as ops
from msir.ops.function._loops import State, repeat
from msir.ops.function._shape import repeated_positions
from msir.ops.function._sorting import nth_position
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply


def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    return ops.sort(x, axis, descending)


def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return ops.argsort(x, axis, descending)


def msort(x: Tensor) -> Tensor:
    return ops.sort(x, 0)[0]


def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    if not 1 <= k <= x.shape[normal_axis(dim, x.ndim)]:
        raise ValueError(f"there is no value number {k} along axis {dim} of shape {x.shape}")
    positions = nth_position(x, dim, k - 1)
    values = ops.gather_elements(x, dim, positions)
    return (values, positions) if keepdim else (values.squeeze(dim), positions.squeeze(dim))


def unique(
    x: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    source, axis = (x.flatten(), 0) if dim is None else (x, normal_axis(dim, x.ndim))
    slices = ops.movedim(source, axis, 0)
    order = _lexical_order(slices.reshape(slices.shape[0], prod(slices.shape[1:])))
    values, runs, counts = ops.unique_consecutive(ops.gather(source, order, axis), True, True, axis)
    inverse = ops.tensor_scatter_update(runs, order[:, None], runs)
    extras = [inverse.reshape(x.shape) if dim is None else inverse] * return_inverse
    extras += [counts] * return_counts
    return (values, *extras) if extras else values


def _lexical_order(rows: Tensor) -> Tensor:
    """A radix sort: one stable sort for each column, from the last."""
    count, width = rows.shape
    keys = apply(ge.StopGradient, rows)
    if identical(width, 1):
        return apply(ge.SortOrder, keys[:, 0])

    def by_column(done: Tensor, order: Tensor) -> State:
        return (order[apply(ge.SortOrder, keys[order, width - 1 - done])],)

    return repeat(width, by_column, iota(count))[0]


def repeat_interleave(
    x: Tensor, repeats: Any, axis: int | None = None, *, output_size: int | None = None
) -> Tensor:
    if output_size is None:
        return ops.repeat_interleave(x, repeats, axis)
    source = x.flatten() if axis is None else x
    axis = normal_axis(axis or 0, source.ndim)
    counts = as_tensor(repeats).broadcast_to((source.shape[axis],))
    return ops.gather(source, repeated_positions(counts, counts.size, output_size), axis)


def fill_diagonal(x: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    if x.ndim < 2 or (x.ndim > 2 and any(extent != x.shape[0] for extent in x.shape)):
        raise ValueError(f"fill_diagonal needs a matrix, or equal extents, got shape {x.shape}")
    rows, *others = ops.meshgrid(*map(iota, x.shape), indexing="ij")
    rows = rows % (x.shape[1] + 1) if wrap else rows
    return x.masked_fill(ops.stack([rows == other for other in others]).all(0), fill_value)


def index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    key = tuple(indices)
    if not accumulate:
        result = x.copy()
        result[key] = values
        return result
    # Indexing the positions gives repeated indices a row each, so that all of them add up.
    places = iota(x.size).reshape(x.shape)[key]
    updates = as_tensor(values).broadcast_to(places.shape).flatten()
    return ops.tensor_scatter_add(x.flatten(), places.reshape(-1, 1), updates).reshape(x.shape)


def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if mask.dtype is not t.BOOL or source.dtype is not x.dtype:
        raise TypeError(
            f"masked_scatter needs a Bool mask and a {x.dtype} source, got {mask.dtype} and {source.dtype}"
        )
    shape = broadcast(x.shape, mask.shape)
    chosen = mask.broadcast_to(shape).flatten()
    message = "the mask selects {0} places, but the source has {1} elements"
    control.check(chosen.sum() <= source.size, ValueError, message, chosen.sum(), source.size)
    # A spare first value serves the places before the first that is chosen.
    values = pad(source.flatten(), [(1, 0)])[chosen.cumsum(0, t.I64)]
    return ops.where(mask, values.reshape(shape), x)
