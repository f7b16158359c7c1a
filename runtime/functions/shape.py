"""Functions that rearrange elements."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.dialects.ge.shapes import normal_axes, normal_axis
from msir.dialects.symbolic import (
    as_extent,
    depends_on_data,
    identical,
    known_at_most,
    maximum,
    minimum,
    same_shape,
)
from msir.runtime.compat import makes_views
from msir.runtime.functions import arithmetic, creation, promotion
from msir.runtime.tensor import Axis, Tensor, dispatch, steps
from msir.runtime.tensor.fusion import fused
from msir.runtime.tensor.views import rearranged

_SEQUENCES = (tuple, list, range, Tensor)


def unpacked(arguments: tuple[Any, ...]) -> Any:
    """Lets `x.reshape(2, 3)` mean `x.reshape((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], _SEQUENCES):
        return arguments[0]
    return arguments


@makes_views
def reshape(input: Tensor, shape: Any) -> Tensor:
    return rearranged(input, steps.Reshape(creation.as_shape(shape)))


def transpose(input: Tensor, input_perm: Any) -> Tensor:
    return rearranged(input, steps.Permute(creation.as_shape(input_perm)))


@makes_views
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    perm = list(range(input.ndim))
    first, second = (normal_axis(axis, input.ndim) for axis in (axis0, axis1))
    perm[first], perm[second] = second, first
    return transpose(input, perm)


@makes_views
def broadcast_to(input: Tensor, shape: Any) -> Tensor:
    """An extent of -1 keeps that of `input`."""
    shape = creation.as_shape(shape)
    kept = (-1,) * (len(shape) - input.ndim) + input.shape
    shape = tuple(old if identical(new, -1) else new for new, old in zip(shape, kept))
    return rearranged(
        input, steps.Alias() if same_shape(shape, input.shape) else steps.Broadcast(shape)
    )


@makes_views
def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    axis = normal_axis(axis, input_x.ndim + 1)
    return reshape(input_x, (*input_x.shape[:axis], 1, *input_x.shape[axis:]))


@makes_views
def squeeze(input: Tensor, axis: Axis = None) -> Tensor:
    """As in MindSpore, an axis whose extent is not 1 is kept even if it is named."""
    named = () if axis is None else creation.as_shape(axis)
    axes = normal_axes(named, max(input.ndim, 1)) or range(input.ndim)
    return reshape(input, [n for at, n in enumerate(input.shape) if at not in axes or n != 1])


@makes_views
def flatten(input: Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    if order not in ("C", "F"):
        raise ValueError(f"flatten needs an order of 'C' or 'F', got {order!r}")
    if input.ndim <= 1:
        return reshape(input, (input.size,))
    x = input.T if order == "F" else input
    start, end = normal_axis(start_dim, x.ndim), normal_axis(end_dim, x.ndim)
    if start > end:
        raise ValueError(f"flatten needs start_dim {start_dim} not to follow end_dim {end_dim}")
    flat = reshape(x, (*x.shape[:start], prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))
    # MindSpore has an operator for this case, which copies.
    return flat.copy() if (start, end) == (1, x.ndim - 1) else flat


def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    if not len(tensors):
        raise ValueError("needs at least one Tensor to join")
    parts = promotion.promote(*tensors)
    if len(parts) == 1:
        normal_axis(axis, parts[0].ndim)
        return parts[0].copy()
    return dispatch.apply(ge.ConcatV2, tuple(parts), axis, N=len(parts))


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([expand_dims(tensor, axis) for tensor in tensors], axis)


def _cuts(pads: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(minimum(before, 0), minimum(after, 0)) for before, after in pads]


def _additions(pads: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(maximum(before, 0), maximum(after, 0)) for before, after in pads]


def pad(x: Tensor, pads: Sequence[tuple[int, int]], value: Any = 0) -> Tensor:
    """`pads` gives the cells before and after each axis. A negative count cuts cells off."""
    if all(identical(count, 0) for pair in pads for count in pair):
        return x.copy()
    shape = [n + sum(pair) for n, pair in zip(x.shape, pads, strict=True)]
    if any(extent < 0 for extent in shape):
        raise ValueError(f"the padding {list(pads)} cuts off more than shape {x.shape} has")
    if any(map(depends_on_data, x.shape)) and not all(
        known_at_most(0, count) for pair in pads for count in pair
    ):
        # `x` may be shorter than a cut, so the cells are added first.
        starts = (-before for before, _ in _cuts(pads))
        longer = pad(x, _additions(pads), value)
        return longer[tuple(slice(start, start + n) for start, n in zip(starts, shape))]
    kept = tuple(slice(-before, n + after) for n, (before, after) in zip(x.shape, _cuts(pads)))
    if any(part.start > part.stop for part in kept):
        # The crop removes all of `x` and part of the opposite padding, so only padding remains.
        return creation.full(shape, value, x.dtype)
    if not all(known_at_most(0, count) for pair in pads for count in pair):
        x, pads = x[kept], _additions(pads)
        if all(identical(count, 0) for pair in pads for count in pair):
            return x.copy()
    canvas, begin = creation.full(shape, value, x.dtype), [before for before, _ in pads]
    return dispatch.apply(ge.SliceUpdate, canvas, x, begin=begin, strides=[1] * x.ndim)


def as_table(values: Any) -> Array:
    """Nested sequences as an array of objects, in which symbolic extents stay symbolic."""
    if not isinstance(values, tuple | list):
        return (
            np.fromiter([values], object).reshape(())
            if isinstance(values, int)
            else np.asarray(values)
        )
    return np.stack([as_table(row).astype(object) for row in values]) if values else np.zeros(0)


def as_pads(paddings: Any, rank: int) -> list[tuple[int, int]]:
    """From a constant table with a row for each axis."""
    table = as_table(paddings)
    if table.shape != (rank, 2) or not all(isinstance(n, int | np.integer) for n in table.flat):
        raise ValueError(
            f"paddings needs a pair of ints for each of {rank} axes, got {table.tolist()}"
        )
    return [(as_extent(before), as_extent(after)) for before, after in table.tolist()]


@fused
def pad_from_edges(x: Tensor, pads: Sequence[tuple[int, int]], mode: str) -> Tensor:
    """As `pad`, with copies of cells: `mode` is NumPy's edge, reflect, symmetric or wrap."""
    if mode == "wrap":
        # Wrapping repeats the cropped Tensor, whereas reflection also reads the cropped cells.
        x = pad(x, _cuts(pads))
        pads = _additions(pads)
    sources = {
        axis: _edge_sources(x.shape[axis], before, after, mode)
        for axis, (before, after) in enumerate(_additions(pads))
        if not identical(before + after, 0)
    }

    def with_rows(part: Tensor) -> Tensor:
        for axis, cells in sources.items():
            part = part[(*[slice(None)] * axis, cells)]
        return part

    if (columns := sources.pop(x.ndim - 1, None)) is None:
        return pad(with_rows(x), _cuts(pads))
    # Only the ends of a row are gathered, so that its middle is copied as vectors.
    start = _additions(pads)[-1][0]
    parts = x[..., columns[:start]], x, x[..., columns[start + x.shape[-1] :]]
    return pad(concat([*map(with_rows, parts)], -1), _cuts(pads))


def _edge_sources(extent: int, before: int, after: int, mode: str) -> Tensor:
    """The cell that each cell of a padded axis is a copy of."""
    if known_at_most(extent, 0):
        raise ValueError(f"cannot pad an empty axis in the mode {mode!r}")
    places = creation.iota(before + extent + after) - before
    if mode == "edge":
        return arithmetic.minimum(arithmetic.maximum(places, 0), extent - 1)
    if mode == "wrap":
        return places % extent
    repeats_edge = {"reflect": 0, "symmetric": 1}[mode]
    period = maximum(2 * (extent - 1 + repeats_edge), 1)
    return arithmetic.minimum(places % period, period - repeats_edge - places % period)
