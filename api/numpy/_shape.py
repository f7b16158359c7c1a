"""Rearranging, joining, splitting, padding and picking."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msir.dialects.ge.shapes import broadcast, normal_axes, normal_axis, with_extent
from msir.numpy._arrays import operand
from msir.ops import function as ops
from msir.runtime.compat import makes_views
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays",
    "broadcast_to", "column_stack", "concatenate", "diagonal", "dsplit", "dstack", "expand_dims",
    "flip", "fliplr", "flipud", "hsplit", "hstack", "moveaxis", "pad", "ravel", "repeat", "reshape",
    "roll", "rot90", "searchsorted", "size", "split", "squeeze", "stack", "swapaxes", "take",
    "take_along_axis", "tile", "transpose", "vsplit", "vstack",
]  # fmt: skip


def size(a: Any, axis: int | None = None) -> int:
    return operand(a).size if axis is None else operand(a).shape[axis]


@makes_views
def reshape(x: Tensor, new_shape: Any) -> Tensor:
    return ops.reshape(x, new_shape)


@makes_views
def ravel(x: Tensor) -> Tensor:
    return x.flatten()


@makes_views
def expand_dims(a: Tensor, axis: Any) -> Tensor:
    x, axes = operand(a), as_shape(axis)
    for at in sorted(normal_axes(axes, x.ndim + len(axes))):
        x = x.expand_dims(at)
    return x


@makes_views
def squeeze(a: Tensor, axis: Axis = None) -> Tensor:
    return ops.squeeze(a, axis)


@makes_views
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return a.T if axes is None else ops.transpose(a, axes)


@makes_views
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    return ops.swapaxes(x, axis1, axis2)


@makes_views
def moveaxis(a: Tensor, source: Any, destination: Any) -> Tensor:
    return ops.movedim(a, source, destination)


@makes_views
def broadcast_to(array: Any, shape: Any) -> Tensor:
    return ops.broadcast_to(operand(array), shape)


def broadcast_arrays(*args: Tensor) -> list[Tensor]:
    return [x.broadcast_to(broadcast(*(other.shape for other in args))) for x in args]


def _each(function: Any, arrays: Sequence[Any]) -> Any:
    results = [function(operand(x)) for x in arrays]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    return _each(ops.atleast_1d, arys)


def atleast_2d(*arys: Any) -> Any:
    return _each(ops.atleast_2d, arys)


def atleast_3d(*arys: Any) -> Any:
    return _each(ops.atleast_3d, arys)


def flip(m: Tensor, axis: Axis = None) -> Tensor:
    return ops.flip(m, range(m.ndim) if axis is None else axis)


def fliplr(m: Tensor) -> Tensor:
    return flip(m, 1)


def flipud(m: Tensor) -> Tensor:
    return flip(m, 0)


def rot90(a: Tensor, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    return ops.rot90(a, k, axes)


def roll(a: Tensor, shift: Any, axis: Axis = None) -> Tensor:
    if axis is None:
        return ops.roll(a, shift)
    shifts, axes = np.broadcast_arrays(as_shape(shift), as_shape(axis))
    return ops.roll(a, shifts.tolist(), axes.tolist())


def tile(a: Any, reps: Any) -> Tensor:
    return ops.tile(operand(a), reps)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return ops.repeat_interleave(operand(a), repeats, axis)


def concatenate(arrays: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    return ops.concat([x.flatten() if axis is None else x for x in map(operand, arrays)], axis or 0)


def append(arr: Tensor, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return ops.stack([operand(x) for x in arrays], axis)


def vstack(tup: Sequence[Tensor]) -> Tensor:
    return ops.vstack(tup)


def hstack(tup: Sequence[Tensor]) -> Tensor:
    return ops.hstack(tup)


def dstack(tup: Sequence[Tensor]) -> Tensor:
    return ops.dstack(tup)


def column_stack(tup: Sequence[Tensor]) -> Tensor:
    return ops.column_stack(tup)


@makes_views
def array_split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return list(ops.tensor_split(x, indices_or_sections, axis))


@makes_views
def split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """At the listed positions, or into so many equal pieces."""
    parts = array_split(x, indices_or_sections, axis)
    if isinstance(indices_or_sections, int) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"axis {axis} of shape {x.shape} does not split into {indices_or_sections} equal pieces"
        )
    return parts


@makes_views
def vsplit(x: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(x, indices_or_sections, 0)


@makes_views
def hsplit(x: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(x, indices_or_sections, min(x.ndim - 1, 1))


@makes_views
def dsplit(x: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(x, indices_or_sections, 2)


def pad(
    arr: Tensor,
    pad_width: Any,
    mode: str = "constant",
    stat_length: None = None,
    constant_values: Any = 0,
    end_values: Any = 0,
    reflect_type: str = "even",
) -> Tensor:
    """The modes are constant, edge, reflect, symmetric and wrap."""
    pads = shapes.as_pads(np.broadcast_to(shapes.as_table(pad_width), (arr.ndim, 2)), arr.ndim)
    if any(count < 0 for pair in pads for count in pair):
        raise ValueError(f"pad_width cannot be negative, got {pad_width}")
    has_options = (stat_length, end_values, reflect_type) != (None, 0, "even")
    if has_options or mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise NotImplementedError(
            "pad has the modes constant, edge, reflect, symmetric and wrap, with no option but constant_values"
        )
    if mode != "constant":
        return shapes.pad_from_edges(arr, pads, mode)
    fills = operand(constant_values, arr.dtype)
    if not fills.ndim:
        return shapes.pad(arr, pads, fills)
    for axis, (first, last) in enumerate(fills.broadcast_to((arr.ndim, 2))):
        before, after = (with_extent(arr.shape, axis, count) for count in pads[axis])
        arr = ops.concat([first.broadcast_to(before), arr, last.broadcast_to(after)], axis)
    return arr


def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(a, offset, axis1, axis2)


def take(a: Tensor, indices: Any, axis: int | None = None, mode: str = "clip") -> Any:
    return a.take(indices, axis, mode)


def take_along_axis(arr: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    x = arr.flatten() if axis is None else arr
    axis = normal_axis(axis or 0, x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} need the rank of shape {x.shape}")
    shape = broadcast(with_extent(x.shape, axis, 1), with_extent(indices.shape, axis, 1))
    x, indices = (
        own.broadcast_to(with_extent(shape, axis, own.shape[axis])) for own in (x, indices)
    )
    return ops.gather_elements(x, axis, indices)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    return ops.searchsorted(operand(a), operand(v), side=side, sorter=sorter, out_int32=True)
