"""Changing shapes, and moving elements."""

from math import prod

from msir.dialects import ge
from msir.lowering.ge_passes.run_time_shapes import Sizes, reshaped, sizes_of
from msir.lowering.importers.core.rules import Ints, axis_of, chosen, known
from msir.lowering.importers.tensorflow.rules import apply_sized, rule
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import as_new_shape, iota
from msir.runtime.functions.dynamic import fitted
from msir.runtime.operators.axes import along, gather_along, positions_along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.extents import known_elements
from msir.runtime.tensor.steps import inverse

Pairs = tuple[tuple[int, int], ...]


def as_ints(values: int | Ints) -> Ints:
    return values if isinstance(values, tuple) else (values,)


def as_int(value: int | Ints) -> int:
    """TensorFlow takes a vector of one element for most scalars."""
    (only,) = as_ints(value)
    return only


rule("Reshape", sizes=(1,))(reshaped)


@rule("EnsureShape")
def ensure_shape(x: Tensor, shape: Ints | None) -> Tensor:
    if shape is None:
        return x
    wanted = tuple(own if n < 0 else n for own, n in zip(x.shape, shape))
    y = fitted(x, wanted, ValueError, "EnsureShape") if len(shape) == x.ndim else None
    if y is None:
        raise ValueError(f"needs the shape {list(shape)}, got {list(x.shape)}")
    return y


@rule("ExpandDims", known=(1,))
def expand_dims(x: Tensor, axis: int | Ints) -> Tensor:
    return x.expand_dims(as_int(axis))


@rule("Squeeze")
def squeeze(x: Tensor, squeeze_dims: Ints = ()) -> Tensor:
    return apply(ge.Squeeze, x, axis=squeeze_dims)


@rule("Transpose", "ConjugateTranspose", known=(1,))
def transpose(x: Tensor, perm: Ints) -> Tensor:
    return apply(ge.Transpose, x, perm)


@rule("InvertPermutation")
def inverse_permutation(x: Tensor) -> Tensor:
    return apply(ge.SortOrder, x).astype(x.dtype)


@rule("BroadcastTo", reads=(1,))
def broadcast_to(x: Tensor, shape: Tensor) -> Tensor:
    return apply_sized(ge.BroadcastTo, x, shape)[0]


@rule("Tile", sizes=(1,))
def tile(x: Tensor, multiples: Sizes) -> Tensor:
    return apply(ge.Tile, x, as_new_shape(multiples))


def _concatenated(parts: tuple[Tensor, ...], axis: int | Ints) -> Tensor:
    return apply(ge.ConcatV2, parts, as_int(axis), N=len(parts))


@rule("ConcatV2")
def concat(*inputs: Tensor) -> Tensor:
    return _concatenated(inputs[:-1], known(inputs[-1]).item())


@rule("Concat", known=(0,))
def concat_after_axis(axis: int | Ints, *parts: Tensor) -> Tensor:
    return _concatenated(parts, axis)


@rule("Pack")
def pack(*parts: Tensor, axis: int = 0) -> Tensor:
    return apply(ge.Pack, parts, axis=axis, N=len(parts))


@rule("Unpack")
def unpack(x: Tensor, num: int, axis: int = 0) -> list[Tensor]:
    return [*apply_all(ge.Unpack, x, num=num, axis=axis)]


@rule("Split", known=(0,))
def split(axis: int | Ints, x: Tensor, num_split: int) -> list[Tensor]:
    return [*apply_all(ge.Split, as_int(axis), x, num_split=num_split)]


@rule("SplitV", known=(1, 2))
def split_unevenly(x: Tensor, sizes: Ints, axis: int | Ints, num_split: int) -> list[Tensor]:
    return [*apply_all(ge.SplitV, x, sizes, as_int(axis), num_split=num_split)]


@rule("Pad", "PadV2", reads=(1,))
def pad(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    check(paddings >= 0, ValueError, "needs paddings of 0 or more, got {0}", paddings)
    if (pairs := known_elements(paddings)) is not None:
        return shapes.pad(x, pairs.tolist(), 0 if value is None else value)
    counts = as_new_shape(sizes_of(paddings))
    return shapes.pad(x, [*zip(counts[::2], counts[1::2])], 0 if value is None else value)


@rule("MirrorPad", known=(1,))
def mirror_pad(x: Tensor, paddings: Pairs, mode: str) -> Tensor:
    kind = chosen("mode", mode, {"REFLECT": "reflect", "SYMMETRIC": "symmetric"})
    return shapes.pad_from_edges(x, paddings, kind)


@rule("ReverseV2", known=(1,))
def reverse(x: Tensor, axes: Ints) -> Tensor:
    return apply(ge.ReverseV2, x, axes) if axes else x


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, seq_dim: int, batch_dim: int = 0) -> Tensor:
    fits = (lengths >= 0) & (lengths <= x.shape[seq_dim])
    check(fits, ValueError, "needs lengths from 0 to {0}, got {1}", x.shape[seq_dim], lengths)
    time, lengths = positions_along(x, seq_dim), along(lengths, batch_dim, x.ndim)
    sources = where(time < lengths, lengths - 1 - time, time)
    return apply(ge.GatherElements, x, sources.broadcast_to(x.shape), dim=seq_dim)


@rule("Roll", known=(2,))
def roll(x: Tensor, shifts: Tensor, axes: int | Ints) -> Tensor:
    for at, given in enumerate(as_ints(axes)):
        axis, shift = axis_of(given, x.ndim), shifts.reshape((shifts.size,))[at]
        x = gather_along(x, axis, (iota(x.shape[axis]) - shift) % x.shape[axis])
    return x


@rule("DepthToSpace")
def depth_to_space(x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    return apply(ge.DepthToSpace, x, block_size=block_size, data_format=data_format)


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    return apply(ge.SpaceToDepth, x, block_size=block_size, data_format=data_format)


def _spatial_pads(x: Tensor, pairs: Pairs) -> list[tuple[int, int]]:
    return [(0, 0), *pairs, *[(0, 0)] * (x.ndim - 1 - len(pairs))]


def _blocks_first(count: int, rank: int) -> Ints:
    """The permutation from (batch, cells, block, cells, block, ...) to (*block, batch, *cells, ...)."""
    end = 2 * count + 1
    return (*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank))


@rule("SpaceToBatchND", known=(1, 2))
def space_to_batch(x: Tensor, block: Ints, paddings: Pairs) -> Tensor:
    x = shapes.pad(x, _spatial_pads(x, paddings))
    cells, rest = [n // k for n, k in zip(x.shape[1:], block)], x.shape[1 + len(block) :]
    parts = x.reshape((x.shape[0], *(n for pair in zip(cells, block) for n in pair), *rest))
    moved = parts.transpose(_blocks_first(len(block), parts.ndim))
    return moved.reshape((prod(block) * x.shape[0], *cells, *rest))


@rule("BatchToSpaceND", known=(1, 2))
def batch_to_space(x: Tensor, block: Ints, crops: Pairs) -> Tensor:
    batch, rest = x.shape[0] // prod(block), x.shape[1 + len(block) :]
    parts = x.reshape((*block, batch, *x.shape[1:]))
    moved = parts.transpose(inverse(_blocks_first(len(block), parts.ndim)))
    whole = moved.reshape((batch, *(n * k for n, k in zip(x.shape[1:], block)), *rest))
    return shapes.pad(whole, _spatial_pads(x, tuple((-a, -b) for a, b in crops)))
