"""Asking for a shape, and rearranging elements."""

from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import normal_axes, normal_axis
from msir.dialects.symbolic import identical, is_static, maximum
from msir.runtime.compat import makes_views
from msir.runtime.functions import dynamic
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_new_shape, as_shape, iota, ones, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import (
    broadcast_to,
    expand_dims,
    flatten,
    reshape,
    squeeze,
    swapaxes,
)
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "dyn_shape", "expand_as",
    "expand_dims", "flatten", "flip", "fliplr", "flipud", "moveaxis", "movedim", "numel", "permute",
    "rank", "ravel", "repeat_elements", "repeat_interleave", "reshape", "reverse", "roll", "rot90",
    "shape", "size", "squeeze", "swapaxes", "swapdims", "tile", "transpose", "unsqueeze", "view_as",
]  # fmt: skip


def shape(input_x: Tensor) -> Shape:
    return input_x.shape


def dyn_shape(input_x: Tensor) -> Tensor:
    return as_tensor(input_x.shape, t.I64)


def rank(input_x: Tensor) -> int:
    return input_x.ndim


def size(input_x: Tensor) -> int:
    return input_x.size


def numel(input: Tensor) -> int:
    return input.size


@makes_views
def ravel(input: Tensor) -> Tensor:
    return input.flatten()


@makes_views
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return expand_dims(input, dim)


@makes_views
def view_as(input: Tensor, other: Tensor) -> Tensor:
    return reshape(input, other.shape)


@makes_views
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return broadcast_to(input, other.shape)


@makes_views
def transpose(input: Tensor, dims: Any) -> Tensor:
    return shapes.transpose(input, dims)


@makes_views
def permute(input: Tensor, axis: Any) -> Tensor:
    return shapes.transpose(input, axis)


@makes_views
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return swapaxes(input, dim0, dim1)


@makes_views
def movedim(x: Tensor, source: Any, destination: Any) -> Tensor:
    sources, targets = (normal_axes(as_shape(axes), x.ndim) for axes in (source, destination))
    if len(sources) != len(targets):
        raise ValueError(f"needs as many sources as destinations, got {source} and {destination}")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for target, axis in sorted(zip(targets, sources)):
        order.insert(target, axis)
    return shapes.transpose(x, order)


moveaxis = movedim


def _along(axis: int, part: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, part)


def flip(input: Tensor, dims: Any) -> Tensor:
    axes = normal_axes(as_shape(dims), input.ndim)
    return input[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim))]


def reverse(x: Tensor, axis: Any) -> Tensor:
    return flip(x, axis)


def fliplr(input: Tensor) -> Tensor:
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    return flip(input, 0)


def rot90(input: Tensor, k: int, dims: Any) -> Tensor:
    axes = normal_axes(as_shape(dims), input.ndim)
    if len(axes) != 2:
        raise ValueError(f"rot90 needs two axes, got {dims}")
    first, second = axes
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    if dims is None:
        return roll(input.flatten(), sum(as_shape(shifts)), 0).reshape(input.shape)
    steps, axes = as_shape(shifts), as_shape(dims)
    if len(steps) != len(axes):
        raise ValueError(f"roll needs a shift for each axis, got {shifts} and {dims}")
    x = input.copy()
    for step, named in zip(steps, axes):
        axis = normal_axis(named, x.ndim)
        period = maximum(x.shape[axis], 1)
        if not is_static((step, period)):
            x = x[_along(axis, (iota(x.shape[axis]) - step) % period)]
        elif cut := -step % period:
            head, tail = x[_along(axis, slice(cut))], x[_along(axis, slice(cut, None))]
            x = shapes.concat([tail, head], axis)
    return x


def tile(input: Tensor, dims: Any) -> Tensor:
    counts = as_new_shape(dims)
    if any(count < 0 for count in counts):
        raise ValueError(f"tile cannot repeat a negative number of times, got {dims}")
    counts = (1,) * (input.ndim - len(counts)) + counts
    extents = (1,) * (len(counts) - input.ndim) + input.shape
    spaced = input.reshape([n for extent in extents for n in (1, extent)])
    copies = spaced.broadcast_to([n for pair in zip(counts, extents) for n in pair])
    return copies.reshape([count * extent for count, extent in zip(counts, extents)])


def repeat_interleave(input: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each slice in place, all alike or each by its own count."""
    x = input.flatten() if axis is None else input
    axis = normal_axis(axis or 0, x.ndim)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    given = as_tensor(repeats)
    if not identical(given.size, 1):
        return x[_along(axis, repeated_positions(given, extent))]
    counts = as_new_shape(repeats)
    if counts[0] < 0:
        raise ValueError(f"needs a count of 0 or more, got {counts[0]}")
    copies = x.expand_dims(axis + 1).broadcast_to((*before, extent, *counts, *after))
    return copies.reshape((*before, extent * counts[0], *after))


def repeated_positions(counts: Tensor, extent: int, total: int | None = None) -> Tensor:
    """Each position below `extent`, as often as its count says. `total` is the promised length."""
    if counts.dtype.is_inexact and counts.size:
        raise TypeError(f"the counts must be integers, got {counts.dtype}")
    each = dynamic.fitted(counts.astype(t.I64), (extent,), ValueError, "repeat_interleave")
    if each is None:
        raise ValueError(f"needs 1 or {extent} counts, got shape {counts.shape}")
    control.check(each >= 0, ValueError, "needs counts of 0 or more, got {0}", each)
    if total is None:
        total = dynamic.unbounded_extent(each.sum())
    else:
        message = "needs counts that add up to the output_size {0}, got {1}"
        control.check(each.sum() == total, ValueError, message, total, each)
    # The position rises by one wherever a run ends.
    ends, steps = each.cumsum(0)[:, None], ones(extent, t.I64)
    return apply(ge.TensorScatterAdd, zeros(total + 1, t.I64), ends, steps)[:total].cumsum(0)


def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    return repeat_interleave(x, rep, axis)


@makes_views
def atleast_1d(inputs: Any) -> Any:
    return _at_least(inputs, 1)


@makes_views
def atleast_2d(inputs: Any) -> Any:
    return _at_least(inputs, 2)


@makes_views
def atleast_3d(inputs: Any) -> Any:
    return _at_least(inputs, 3)


def _at_least(x: Any, rank: int) -> Any:
    if not isinstance(x, Tensor):
        return tuple(_at_least(item, rank) for item in x)
    front = (1,) * (min(rank, 2) - x.ndim) + x.shape
    return x.reshape(front + (1,) * (rank - len(front)))
