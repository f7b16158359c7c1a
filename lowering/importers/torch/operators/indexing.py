"""Reading elements by their positions."""

from collections.abc import Sequence
from math import prod

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import identical
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.table import Scalar, at_least_vector, axis_in, extents, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import shape as s
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.dynamic import coordinates
from msir.runtime.functions.indexing import read
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.operators.axes import along, gather_along
from msir.runtime.operators.gathering import flat_positions, gather_flat
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.steps import row_major

Indices = Sequence[Tensor | None]


def within(index: Tensor, extent: int) -> Tensor:
    """`index` as int64, for the operators that do not count from the end."""
    index = index.astype(t.I64)
    message = "index {0} is out of range for an axis of extent {1}"
    check((index >= 0) & (index < extent), IndexError, message, index, extent)
    return index


def key_of(indices: Indices) -> tuple[Tensor | slice, ...]:
    return tuple(
        slice(None) if x is None else x.astype(t.BOOL) if x.dtype is t.U8 else x for x in indices
    )


@rule("index.Tensor _unsafe_index.Tensor")
def index(x: Tensor, indices: Indices) -> Tensor:
    return read(x, key_of(indices))


@rule("take")
def take(x: Tensor, index: Tensor) -> Tensor:
    """PyTorch's decomposition cannot be traced for an index of rank 0."""
    return read(x.reshape((x.size,)), (index,))


@rule("index_select")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    picked = gather_along(at_least_vector(x), axis_in(x, dim), at_least_vector(index))
    return picked if x.ndim else picked.reshape(())


@rule("gather")
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if sparse_grad:
        raise unsupported("a sparse gradient")
    if identical(index.size, 0):
        return full(index.shape, 0, x.dtype)
    axis, cells = axis_in(x, dim), at_least_vector(x)
    places = within(at_least_vector(index), cells.shape[axis])
    return gather_flat(cells, flat_positions(cells.shape, axis, places)).reshape(index.shape)


@rule("embedding")
def embedding(
    weight: Tensor,
    ids: Tensor,
    padding_idx: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Tensor:
    """A sparse gradient has the same elements as the dense one."""
    rows = apply(ge.GatherNd, weight, ids.expand_dims(-1))
    if not by_frequency and padding_idx < 0:
        return rows
    fixed = apply(ge.StopGradient, rows)
    if by_frequency:
        shares = (rows / _frequencies(ids, weight.shape[0]).expand_dims(-1)).astype(rows.dtype)
        rows = apply(ge.StraightThrough, fixed, shares)
    return f.where((ids == padding_idx).expand_dims(-1), fixed, rows)


def _frequencies(ids: Tensor, count: int) -> Tensor:
    places = ids.expand_dims(-1)
    return apply(ge.GatherNd, apply(ge.ScatterNd, places, full(ids.shape, 1.0), (count,)), places)


@rule("embedding_dense_backward")
def embedding_backward(
    dy: Tensor, ids: Tensor, count: int, padding_idx: int, by_frequency: bool
) -> Tensor:
    rows = widened(dy)
    if by_frequency:
        rows = rows / _frequencies(ids, count).expand_dims(-1)
    if padding_idx >= 0:
        rows = f.where((ids == padding_idx).expand_dims(-1), 0, rows)
    blank = full((count, dy.shape[-1]), 0, rows.dtype)
    return apply(ge.TensorScatterAdd, blank, ids.expand_dims(-1), rows)


@rule("nonzero")
def nonzero(x: Tensor) -> Tensor:
    return read(s.stack(coordinates(as_tensor(x, t.BOOL)), 1), (..., slice(x.ndim)))


@rule("nonzero_numpy where")
def nonzero_by_axis(x: Tensor) -> list[Tensor]:
    return coordinates(at_least_vector(as_tensor(x, t.BOOL)))


@rule("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    shape = broadcast(x.shape, mask.shape, (1,))
    return read(s.broadcast_to(x, shape), s.broadcast_to(mask, shape))


@rule("repeat_interleave.Tensor")
def repeated_positions(counts: Tensor, *, output_size: Scalar = None) -> Tensor:
    """Each position `counts` times: a running sum of marks at the end of each run."""
    check(counts >= 0, ValueError, "repeats cannot be negative")
    (size,) = extents([counts.sum() if output_size is None else output_size])
    check(counts.sum() == size, ValueError, "output_size is not the sum of the repeats")
    ends = apply(ge.Cumsum, counts.astype(t.I64), 0).expand_dims(1)
    marks = apply(ge.ScatterNd, ends, full(counts.shape, 1, t.I64), (size + 1,))
    return apply(ge.Cumsum, marks, 0)[:size]


@rule("repeat_interleave.self_Tensor")
def repeat_by_counts(
    x: Tensor, counts: Tensor, dim: int | None = None, *, output_size: Scalar = None
) -> Tensor:
    x, axis = (x.reshape((x.size,)), 0) if dim is None else (x, axis_in(x, dim))
    spread = s.broadcast_to(counts, (x.shape[axis],))
    return gather_along(x, axis, repeated_positions(spread, output_size=output_size))


def strided_positions(shape: Shape, strides: Shape, offset: int) -> Tensor:
    terms = (
        along(iota(n), at, len(shape)) * step for at, (n, step) in enumerate(zip(shape, strides))
    )
    return sum(terms, as_tensor(offset))


@rule("as_strided")
def as_strided(x: Tensor, size: Shape, stride: Shape, offset: int = 0) -> Tensor:
    """`x` is the whole storage, in the order of memory. `aliases` sees to that."""
    cells = x.reshape((x.size,))
    steps = zip(size, stride, row_major(size))
    if all(identical(n, 1) or identical(step, dense) for n, step, dense in steps):
        return cells[offset : offset + prod(size)].reshape(size)
    return gather_flat(cells, strided_positions(size, stride, offset))
