"""Shape arithmetic that inference shares with the rules of other layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array, Shape
from msir.dialects.symbolic import (
    Unproved,
    expects_equal,
    identical,
    is_static,
    maximum,
    require_at_least,
    require_equal,
    resolved,
)

Axes = int | Sequence[int]


def broadcast(*shapes: Shape) -> Shape:
    first = shapes[0]
    if all(shape is first or (is_static(shape + first) and shape == first) for shape in shapes):
        return first
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, extent in enumerate(shape, rank - len(shape)):
            try:
                common = broadcast_extent(result[axis], extent)
            except Unproved as unproved:
                unproved.broadcast_shapes, unproved.broadcast_axis = shapes, axis - rank
                raise
            if common is None:
                raise ValueError(f"cannot broadcast shapes {' and '.join(map(str, shapes))}")
            result[axis] = common
    return tuple(result)


def broadcast_extent(a: int, b: int) -> int | None:
    """A symbol is stretched only where its hint is 1. Otherwise it must equal the other extent."""
    if type(a) is int and type(b) is int:
        return b if a == 1 else a if b in (1, a) else None
    for is_equal in (identical, expects_equal):
        if is_equal(a, b) or is_equal(b, 1):
            return a
        if is_equal(a, 1):
            return b
    return resolved(a) if require_equal(a, b) else None


def extent_array(values: Any) -> Array:
    """Nested sequences of extents as an array, which holds objects if there is a Dim among them."""
    shape, items = list[int](), [values.tolist() if isinstance(values, np.ndarray) else values]
    while items and isinstance(items[0], tuple | list | range):
        if len(lengths := {len(item) for item in items}) > 1:
            raise ValueError(f"needs lists of one length, got {values}")
        shape.append(lengths.pop())
        items = [item for row in items for item in row]
    items = [*map(resolved, items)]
    array = np.array(items, np.int64) if is_static(items) else np.fromiter(items, object)
    return array.reshape(values.shape if isinstance(values, np.ndarray) else shape)


def as_tuple(values: Axes) -> tuple[int, ...]:
    if isinstance(values, int):
        return (values,)
    numbers = tuple(values)
    if numbers and isinstance(numbers[0], tuple):
        raise ValueError(f"needs a number or a list of numbers, got {numbers}")
    return numbers


def one_number(what: str, values: Axes) -> int:
    """Unpack a number that GE writes as a scalar or as a list of one."""
    if len(as_tuple(values)) != 1:
        raise ValueError(f"needs one number for '{what}', got {values}")
    return as_tuple(values)[0]


def as_extents(what: str, values: Axes) -> Shape:
    if any(extent < 0 for extent in as_tuple(values)):
        raise ValueError(f"needs extents of 0 or more for '{what}', got {values}")
    return as_tuple(values)


def normal_axis(axis: Axes, rank: int) -> int:
    """One axis, counted from the front. GE writes it as a scalar or as a list of one."""
    if len(as_tuple(axis)) != 1:
        raise ValueError(f"needs one axis, got {axis}")
    return normal_axes(axis, rank)[0]


def normal_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    for axis in as_tuple(axes):
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}")
    normal = tuple(axis % rank for axis in as_tuple(axes))
    if len(set(normal)) != len(normal):
        raise ValueError(f"axes {axes} name an axis twice")
    return normal


def reduced(shape: Shape, axes: Axes, keep_dims: bool) -> Shape:
    gone = normal_axes(axes, len(shape))
    if keep_dims:
        return tuple(1 if axis in gone else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in gone)


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def window_count(extent: int, size: int, stride: int, dilation: int = 1) -> int:
    """How many positions a sliding window takes."""
    if size < 1 or stride < 1 or dilation < 1:
        raise ValueError(
            f"needs a positive size, stride and dilation, got {size, stride, dilation}"
        )
    span = dilation * (size - 1) + 1
    if not require_at_least(extent, span):
        raise ValueError(f"has a window of {span}, larger than the padded input of {extent}")
    return (extent - span) // stride + 1


def same_padding(extent: int, size: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """The padding that gives `ceil(extent / stride)` windows. An odd cell goes at the end."""
    count = -(-extent // stride)
    total = maximum((count - 1) * stride + dilation * (size - 1) + 1 - extent, 0)
    return total // 2, total - total // 2


def permutation(source: str, target: str) -> tuple[int, ...]:
    """The transposition from one layout, such as "NCHW", to another."""
    return tuple(map(source.index, target))


def relaid(values: Sequence[int], source: str, target: str) -> Shape:
    if len(values) != len(source):
        raise ValueError(f"needs {len(source)} entries in the order {source}, got {tuple(values)}")
    return tuple(values[axis] for axis in permutation(source, target))
