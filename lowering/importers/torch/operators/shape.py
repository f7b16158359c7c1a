"""Views, and the other operators that rearrange elements."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import as_tuple, broadcast
from msir.dialects.symbolic import ceil_div, depends_on_data, identical, known_at_most, maximum
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.table import Scalar, axis_in, extents, pullback, rule
from msir.runtime.functions import shape as s
from msir.runtime.functions.creation import iota
from msir.runtime.functions.dynamic import as_count, is_run_time
from msir.runtime.functions.indexing import read
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.operators.axes import gather_along, other_axes, sliced
from msir.runtime.tensor import Tensor, steps
from msir.runtime.tensor.dispatch import apply

Sizes = Sequence[Scalar]

_ENDLESS = 1 << 62
"""No extent is this large. PyTorch ends an open slice at the limit of int64."""


def _replaced(x: Tensor, start: int, stop: int, sizes: Sequence[int]) -> Tensor:
    return x.reshape((*x.shape[:start], *sizes, *x.shape[stop:]))


rule("view view_copy reshape _unsafe_view")(lambda x, size: x.reshape(extents(size)))
rule("view_as reshape_as")(lambda x, other: x.reshape(other.shape))
rule("expand broadcast_to")(lambda x, size, implicit=False: s.broadcast_to(x, extents(size)))
rule("expand_as")(lambda x, other: s.broadcast_to(x, other.shape))
rule("unsqueeze")(lambda x, dim: s.expand_dims(x, dim))
rule("permute permute_copy")(lambda x, dims: s.transpose(x, [axis_in(x, dim) for dim in dims]))
rule("t numpy_T")(lambda x: s.transpose(x, range(x.ndim)[::-1]))
rule("mT")(lambda x: s.swapaxes(x, -1, -2) if x.ndim else x)
rule("transpose.int swapaxes")(lambda x, a, b: s.swapaxes(x, a, b) if x.ndim else x)


@rule("flatten.using_ints")
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, stop = axis_in(x, start_dim), axis_in(x, end_dim) + 1
    return _replaced(x, start, stop, [prod(x.shape[start:stop])])


@rule("unflatten.int")
def unflatten(x: Tensor, dim: int, sizes: Sizes) -> Tensor:
    axis, given = axis_in(x, dim), extents(sizes)
    rest = prod(n for n in given if not identical(n, -1))
    parts = [x.shape[axis] // rest if identical(n, -1) else n for n in given]
    return _replaced(x, axis, axis + 1, parts)


@rule("squeeze squeeze.dim squeeze.dims")
def squeeze(x: Tensor, dims: int | Shape | None = None) -> Tensor:
    """PyTorch's trace keeps an axis whose extent comes from data."""
    named = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = [axis_in(x, dim) for dim in named]
    return x.reshape(
        [n for at, n in enumerate(x.shape) if at not in axes or depends_on_data(n) or n != 1]
    )


@rule("movedim.int movedim.intlist")
def move_axes(x: Tensor, origins: int | Shape, places: int | Shape) -> Tensor:
    pairs = zip(as_tuple(origins), as_tuple(places))
    moved = {axis_in(x, place): axis_in(x, origin) for origin, place in pairs}
    rest = iter(other_axes(x.ndim, *moved.values()))
    return s.transpose(x, [moved[at] if at in moved else next(rest) for at in range(x.ndim)])


def key_along(x: Tensor, dim: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis_in(x, dim), item)


def slice_of(start: Scalar, end: Scalar, step: int) -> slice:
    is_open = isinstance(end, int) and known_at_most(_ENDLESS, end)
    return slice(start, None if is_open else end, step)


@rule("slice.Tensor")
def sliced_along(
    x: Tensor, dim: int = 0, start: Scalar = None, end: Scalar = None, step: int = 1
) -> Tensor:
    return read(x, key_along(x, dim, slice_of(start, end, step)))


@rule("select.int")
def select(x: Tensor, dim: int, index: Scalar) -> Tensor:
    return read(x, key_along(x, dim, index))


@rule("narrow narrow_copy")
def narrow(x: Tensor, dim: int, start: Scalar, length: Scalar) -> Tensor:
    axis = axis_in(x, dim)
    if is_run_time(start):
        first = as_count(start) + (as_count(start) < 0) * x.shape[axis]
        return gather_along(x, axis, first + iota(*extents([length])))
    start = start + x.shape[axis] if start < 0 else start
    return sliced(x, axis, start, start + length)


@rule("split_with_sizes split.sizes")
def split_with_sizes(x: Tensor, sizes: Sizes, dim: int = 0) -> list[Tensor]:
    edges = [0, *accumulate(extents(sizes))]
    return [sliced(x, axis_in(x, dim), start, stop) for start, stop in zip(edges, edges[1:])]


@rule("split.Tensor unsafe_split.Tensor")
def split(x: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    extent = x.shape[axis_in(x, dim)]
    count = maximum(ceil_div(extent, maximum(size, 1)), 1)
    # A comparison guards the number of pieces, where `range` would specialise the extent.
    whole = next(n for n in range(1, _ENDLESS) if count <= n) - 1
    return split_with_sizes(x, [*[size] * whole, extent - size * whole], dim)


@rule("chunk")
def chunk(x: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    extent = x.shape[axis_in(x, dim)]
    return [x] * chunks if identical(extent, 0) else split(x, ceil_div(extent, chunks), dim)


@rule("unbind.int unbind_copy.int")
def unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [select(x, dim, at) for at in range(x.shape[axis_in(x, dim)])]


@rule("cat concat concatenate")
def concatenate(tensors: Sequence[Tensor], dim: int = 0, *, result: DType) -> Tensor:
    """An empty vector may stand beside tensors of any rank."""
    parts = [x for x in tensors if x.ndim != 1 or not identical(x.size, 0)]
    return s.concat([as_tensor(x, result) for x in parts], dim) if parts else tensors[0]


@rule("stack")
def stack(tensors: Sequence[Tensor], dim: int = 0, *, result: DType) -> Tensor:
    return s.stack([as_tensor(x, result) for x in tensors], dim)


@rule("broadcast_tensors")
def broadcast_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    shape = broadcast(*(x.shape for x in tensors))
    return [s.broadcast_to(x, shape) for x in tensors]


@rule("meshgrid meshgrid.indexing")
def meshgrid(vectors: Sequence[Tensor], *, indexing: str = "ij") -> list[Tensor]:
    count = len(vectors)
    is_swapped = chosen("indexing", indexing, {"ij": False, "xy": count > 1})
    axes = [1, 0, *range(2, count)] if is_swapped else range(count)
    spread = [x.reshape((x.size, *[1] * (count - axis - 1))) for x, axis in zip(vectors, axes)]
    return broadcast_all(spread)


@rule("repeat tile")
def repeat(x: Tensor, repeats: Sizes) -> Tensor:
    counts = (1,) * (x.ndim - len(repeats)) + extents(repeats)
    pairs = [*zip(counts, (1,) * (len(counts) - x.ndim) + x.shape)]
    spaced = x.reshape([n for _, extent in pairs for n in (1, extent)])
    return s.broadcast_to(spaced, [n for pair in pairs for n in pair]).reshape([*map(prod, pairs)])


@rule("repeat_interleave.self_int")
def repeat_each(x: Tensor, count: int, dim: int | None = None, *, output_size: Any = None) -> Any:
    """`output_size` only spares PyTorch a count."""
    x, axis = (x.reshape((x.size,)), 0) if dim is None else (x, axis_in(x, dim))
    copies = (*x.shape[: axis + 1], count, *x.shape[axis + 1 :])
    spread = s.broadcast_to(s.expand_dims(x, axis + 1), copies)
    return _replaced(spread, axis, axis + 2, [x.shape[axis] * count])


@rule("flip")
def flip(x: Tensor, dims: Shape) -> Tensor:
    axes = [axis_in(x, dim) for dim in dims]
    return read(x, tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim)))


@rule("roll")
def roll(x: Tensor, shifts: Shape, dims: Shape = ()) -> Tensor:
    y = x if dims else x.reshape((x.size,))
    for shift, dim in zip(shifts, dims or (0,)):
        axis = axis_in(y, dim)
        cut = -shift % maximum(y.shape[axis], 1)
        y = s.concat([sliced(y, axis, cut, None), sliced(y, axis, 0, cut)], axis)
    return y.reshape(x.shape)


@rule("diagonal")
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    pair = axis_in(x, dim1), axis_in(x, dim2)
    matrices = s.transpose(x, (*other_axes(x.ndim, *pair), *pair))
    corner = read(
        matrices, (..., slice(maximum(-offset, 0), None), slice(maximum(offset, 0), None))
    )
    count = min(corner.shape[-2:])
    return steps.Diagonal().read(read(corner, (..., slice(count), slice(count))))


@rule("unfold")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    axis = axis_in(x, dim)
    if not x.ndim:
        return s.broadcast_to(x, (size,))
    if identical(size, 0):
        shape = (*x.shape[:axis], x.shape[axis] // step + 1, *x.shape[axis + 1 :], 0)
        return s.broadcast_to(as_tensor(0, x.dtype), shape)
    return apply(ge.Windows, x, sizes=(size,), axes=(axis,), strides=(step,), dilations=(1,))


def pads_of(x: Tensor, pad: Sizes) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first."""
    pairs = [*zip(pad[::2], pad[1::2])][::-1]
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs


@rule("constant_pad_nd")
def pad_with_constant(x: Tensor, pad: Sizes, value: Scalar = 0) -> Tensor:
    return s.pad(x, pads_of(x, pad), value)


@rule("pad")
def padded(x: Tensor, pad: Sizes, mode: str = "constant", value: Scalar = 0) -> Tensor:
    if mode == "constant":
        return pad_with_constant(x, pad, value)
    modes = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    return s.pad_from_edges(x, pads_of(x, pad), chosen("mode", mode, modes))


def _register_padding(name: str, mode: str) -> None:
    def backward(dy: Tensor, x: Tensor, pad: Sizes) -> Tensor:
        return pullback(lambda x: padded(x, pad, mode), dy, x)[0]

    names = [f"{name}_pad{count}d" for count in (1, 2, 3)]
    rule(" ".join(names))(lambda x, pad: padded(x, pad, mode))
    rule(" ".join(f"{name}_backward" for name in names))(backward)


_register_padding("reflection", "reflect")
_register_padding("replication", "replicate")


@rule("pixel_shuffle")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = x.shape
    depth = channels // factor**2
    cells = x.reshape((prod(batch) * depth, factor, factor, height, width))
    return cells.transpose((0, 3, 1, 4, 2)).reshape(
        (*batch, depth, height * factor, width * factor)
    )


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = x.shape
    rows, columns = height // factor, width // factor
    cells = x.reshape((prod(batch) * channels, rows, factor, columns, factor))
    return cells.transpose((0, 2, 4, 1, 3)).reshape((*batch, channels * factor**2, rows, columns))
