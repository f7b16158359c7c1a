"""Axis helpers that the composites of several families share."""

from collections.abc import Sequence
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.runtime.functions.creation import iota
from msir.runtime.functions.indexing import inverse, read
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """`vector`, ready to broadcast along `axis` of a tensor of that rank."""
    return vector.reshape((vector.size, *[1] * (rank - axis - 1)))


def positions_along(x: Tensor, axis: int) -> Tensor:
    """0, 1, ... along `axis`, ready to broadcast against `x`."""
    return along(iota(x.shape[axis]), axis, x.ndim)


def other_axes(rank: int, *kept: int) -> Shape:
    return tuple(axis for axis in range(rank) if axis not in kept)


def total(x: Tensor, axes: Sequence[int], keep_dims: bool = True) -> Tensor:
    """The sum in the dtype of `x`. No axes means no sum."""
    return apply(ge.ReduceSum, x, tuple(axes), keep_dims=keep_dims)


def sliced(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    return read(x, (*[slice(None)] * axis, slice(start, stop, step)))


def shifted(x: Tensor, axis: int, by: int, fill: Any) -> Tensor:
    return pad(x, [(by, -by) if a == axis else (0, 0) for a in range(x.ndim)], fill)


def gather_along(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """The items at a vector of `positions`."""
    to_front = (axis, *other_axes(x.ndim, axis))
    rows = apply(ge.GatherNd, x.transpose(to_front), positions.expand_dims(1))
    return rows.transpose(inverse(to_front))
