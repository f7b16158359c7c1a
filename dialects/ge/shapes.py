"""Shape arithmetic that inference shares with the rules of other layers."""

from collections.abc import Sequence

from msir.dialects.dtypes import Shape

Axes = int | Sequence[int]


def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        stretched = set(extents) - {1}
        if len(stretched) > 1:
            raise ValueError(f"cannot broadcast shapes {' and '.join(map(str, shapes))}")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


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
    if min(as_tuple(values), default=0) < 0:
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
    if min(size, stride, dilation) < 1:
        raise ValueError(
            f"needs a positive size, stride and dilation, got {size, stride, dilation}"
        )
    span = dilation * (size - 1) + 1
    if span > extent:
        raise ValueError(f"has a window of {span}, larger than the padded input of {extent}")
    return (extent - span) // stride + 1


def same_padding(extent: int, size: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """The padding that gives `ceil(extent / stride)` windows. An odd cell goes at the end."""
    count = -(-extent // stride)
    total = max((count - 1) * stride + dilation * (size - 1) + 1 - extent, 0)
    return total // 2, total - total // 2


def permutation(source: str, target: str) -> tuple[int, ...]:
    """The transposition from one layout, such as "NCHW", to another."""
    return tuple(map(source.index, target))


def relaid(values: Sequence[int], source: str, target: str) -> Shape:
    if len(values) != len(source):
        raise ValueError(f"needs {len(source)} entries in the order {source}, got {tuple(values)}")
    return tuple(values[axis] for axis in permutation(source, target))
