"""Operators that give a tensor with some of its elements replaced."""

from math import prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import broadcast, with_extent
from msir.dialects.symbolic import identical
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.operators.elementwise import scaled
from msir.lowering.importers.torch.operators.indexing import (
    Indices,
    key_of,
    strided_positions,
    within,
)
from msir.lowering.importers.torch.operators.shape import diagonal, key_along, slice_of
from msir.lowering.importers.torch.table import Scalar, at_least_vector, axis_in, extents, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import indexing
from msir.runtime.functions import shape as s
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.operators.axes import along
from msir.runtime.operators.gathering import flat_positions, gather_flat
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply


def _assigned(x: Tensor, key: object, value: Scalar) -> Tensor:
    y = x.copy()
    indexing.write(y, key, value)
    return y


def cell_numbers(x: Tensor) -> Tensor:
    return iota(x.size).reshape(x.shape)


@rule("scatter_cells", "msir")
def scatter_flat(x: Tensor, positions: Tensor, values: Scalar, reduction: str = "none") -> Tensor:
    """`positions` count the cells of `x` in row-major order."""
    cells = x.reshape((x.size,)) if reduction == "none" else widened(x.reshape((x.size,)))
    places = positions.reshape((positions.size,))
    updates = s.broadcast_to(as_tensor(values, cells.dtype), positions.shape).reshape(places.shape)
    return apply(ge.ScatterElements, cells, places, updates, reduction=reduction).reshape(x.shape)


rule("cell_numbers", "msir")(cell_numbers)


@rule("slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int = 0, start: Scalar = None, end: Scalar = None, step: int = 1
) -> Tensor:
    return _assigned(x, key_along(x, dim, slice_of(start, end, step)), part)


@rule("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: int, index: Scalar) -> Tensor:
    return _assigned(x, key_along(x, dim, index), part)


@rule("slice_backward")
def slice_backward(dy: Tensor, sizes: Shape, dim: int, start: int, end: int, step: int) -> Tensor:
    return slice_scatter(full(extents(sizes), 0, dy.dtype), dy, dim, start, end, step)


@rule("diagonal_scatter")
def diagonal_scatter(
    x: Tensor, part: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    return scatter_flat(x, diagonal(cell_numbers(x), offset, dim1, dim2), part)


@rule("as_strided_scatter")
def as_strided_scatter(
    x: Tensor, part: Tensor, size: Shape, stride: Shape, offset: int = 0
) -> Tensor:
    """`x` is the whole storage, in the order of memory. `aliases` sees to that."""
    return scatter_flat(x, strided_positions(size, stride, offset), part)


@rule("index_put _unsafe_index_put")
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    key = key_of(indices)
    if not accumulate:
        return _assigned(x, key, values)
    return scatter_flat(x, indexing.read(cell_numbers(x), key), values, "add")


@rule("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(x: Tensor, dim: int, index: Tensor, values: Scalar, *, reduce: str = "none") -> Tensor:
    reduction = chosen("reduce", reduce, {"none": "none", "add": "add", "multiply": "mul"})
    return _scattered(x, dim, index, values, reduction)


def _scattered(x: Tensor, dim: int, index: Tensor, values: Scalar, reduction: str) -> Tensor:
    if identical(index.size, 0):
        return x
    axis, shape, index = axis_in(x, dim), x.shape or (1,), at_least_vector(index)
    if isinstance(values, Tensor) and values.ndim:
        values = indexing.read(values, tuple(map(slice, index.shape)))
    positions = flat_positions(shape, axis, within(index, shape[axis]))
    return scatter_flat(x, positions, values, reduction)


@rule("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, values: Scalar) -> Tensor:
    return _scattered(x, dim, index, values, "add")


@rule("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, values: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    least, greatest = x.dtype.limits
    ways = {"sum": ("add", 0), "mean": ("add", 0), "prod": ("mul", 1)}
    ways |= {"amax": ("max", least), "amin": ("min", greatest)}
    reduction, neutral = chosen("reduce", reduce, ways)
    start = x if include_self else _scattered(x, dim, index, neutral, "none")
    y = _scattered(start, dim, index, values, reduction)
    if reduce != "mean":
        return y
    counts = f.maximum(_scattered(full(x.shape, int(include_self)), dim, index, 1, "add"), 1)
    return y / counts if x.dtype.is_inexact else y // counts


def _along_rows(
    x: Tensor, dim: int, index: Tensor, values: Scalar, kind: type[ge.Operator]
) -> Tensor:
    """A scatter of whole slices, whose inner loops are contiguous."""
    axis, cells = axis_in(x, dim), at_least_vector(x)
    shape = with_extent(cells.shape, axis, index.size)
    updates = s.broadcast_to(as_tensor(values, x.dtype), shape).swapaxes(0, axis)
    y = apply(kind, cells.swapaxes(0, axis), index.reshape((index.size, 1)), updates)
    return y.swapaxes(0, axis).reshape(x.shape)


@rule("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, values: Tensor, *, alpha: Scalar = 1) -> Tensor:
    if x.dtype is t.BOOL:
        return index_add(x.astype(t.I64), dim, index, values.astype(t.I64), alpha=alpha)
    return _along_rows(widened(x), dim, index, scaled(widened(values), alpha), ge.TensorScatterAdd)


@rule("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, values: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    places = along(at_least_vector(index), axis_in(x, dim), max(x.ndim, 1))
    places = s.broadcast_to(places, at_least_vector(values).shape)
    return scatter_reduce(x, dim, places, values, reduce, include_self=include_self)


@rule("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, values: Tensor) -> Tensor:
    return _along_rows(x, dim, index, values, ge.TensorScatterUpdate)


@rule("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Scalar) -> Tensor:
    axis, cells = axis_in(x, dim), at_least_vector(x)
    is_filled = _assigned(full((cells.shape[axis],), False), index, True)
    return f.where(along(is_filled, axis, cells.ndim), as_tensor(value, x.dtype), cells).reshape(
        x.shape
    )


@rule("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
    shape = broadcast(x.shape, mask.shape)
    flags = s.broadcast_to(mask, shape).flatten().astype(t.I64)
    message = "the mask selects {0} elements, but there are {1} values"
    check(flags.sum() <= values.size, ValueError, message, flags.sum(), values.size)
    # A spare first value serves the elements before the first that is selected.
    supply = s.pad(values.reshape((values.size,)), [(1, 0)])
    return f.where(mask, gather_flat(supply, apply(ge.Cumsum, flags, 0)).reshape(shape), x)


@rule("masked_scatter_backward")
def masked_scatter_backward(dy: Tensor, mask: Tensor, sizes: Shape) -> Tensor:
    """The elements that are not selected go to a spare first place."""
    flags, count = s.broadcast_to(mask, dy.shape).flatten().astype(t.I64), prod(sizes)
    places = apply(ge.Cumsum, flags, 0) * flags
    return scatter_flat(full((count + 1,), 0, dy.dtype), places, dy.flatten())[1:].reshape(sizes)


@rule("put")
def put(x: Tensor, index: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    return scatter_flat(x, index, values.reshape(index.shape), "add" if accumulate else "none")
