"""Operators that rearrange elements."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from operator import methodcaller

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.inference import layout_of
from msir.dialects.ge.shapes import Axes, normal_axes, normal_axis, permutation
from msir.runtime.functions.indexing import inverse, read
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor, spec_of_tensor
from msir.runtime.tensor.rules import Specialising, composite, gradient, kernel


@kernel(ge.Reshape)
@Specialising
def reshape(result: Spec) -> Callable[[Array], Array]:
    return methodcaller("reshape", result.shape)


@gradient(ge.Reshape)
def reshape_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy.reshape(x.shape)


@kernel(ge.Transpose)
@Specialising
def transpose(x: Spec, perm: Axes) -> Callable[[Array], Array]:
    return methodcaller("transpose", normal_axes(perm, x.ndim))


@gradient(ge.Transpose)
def transpose_gradient(dy: Tensor, perm: Axes) -> Tensor:
    return dy.transpose(inverse(normal_axes(perm, dy.ndim)))


@kernel(ge.BroadcastTo)
@Specialising
def broadcast_to(result: Spec) -> Callable[[Array], Array]:
    return partial(np.broadcast_to, shape=result.shape)


@gradient(ge.BroadcastTo)
def broadcast_gradient(dy: Tensor) -> Tensor:
    return dy


@kernel(ge.Iota)
def iota(count: int) -> Array:
    return np.arange(count, dtype=np.int64)


@kernel(ge.ConcatV2)
@Specialising
def concat(concat_dim: Axes, result: Spec) -> Callable[..., Array]:
    axis = normal_axis(concat_dim, result.ndim)
    return lambda *parts: np.concatenate(parts, axis)


def pieces(x: Tensor, axis: int, extents: Iterable[int]) -> list[Tensor]:
    bounds = pairwise(accumulate(extents, initial=0))
    return [read(x, (*[slice(None)] * axis, slice(*pair))) for pair in bounds]


@gradient(ge.ConcatV2)
def concat_gradient(dy: Tensor, x: Sequence[Tensor], concat_dim: Axes) -> list[Tensor]:
    axis = normal_axis(concat_dim, dy.ndim)
    return pieces(dy, axis, (part.shape[axis] for part in x))


@composite(ge.Split)
def split(split_dim: Axes, x: Tensor, num_split: int) -> list[Tensor]:
    axis = normal_axis(split_dim, x.ndim)
    return pieces(x, axis, [x.shape[axis] // num_split] * num_split)


@composite(ge.Flatten, ge.Squeeze, ge.Unsqueeze, ge.ExpandDims)
def reshaped(x: Tensor, result: Spec) -> Tensor:
    return x.reshape(result.shape)


@composite(ge.ReverseV2)
def reverse(x: Tensor, axis: Axes) -> Tensor:
    axes = normal_axes(axis, x.ndim)
    return read(x, tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim)))


@composite(ge.Tile)
def tile(x: Tensor, multiples: Axes, result: Spec) -> Tensor:
    pairs = ge.Tile.pairs(x.shape, multiples)
    spaced = x.reshape([n for _, extent in pairs for n in (1, extent)])
    return spaced.broadcast_to([n for pair in pairs for n in pair]).reshape(result.shape)


@composite(ge.Pack)
def pack(x: Sequence[Tensor], axis: int) -> Tensor:
    return stack(x, axis)


@composite(ge.Unpack)
def unpack(x: Tensor, num: int, axis: int, result: Spec) -> list[Tensor]:
    return [item.reshape(result.shape) for item in pieces(x, normal_axis(axis, x.ndim), [1] * num)]


@composite(ge.SplitV)
def split_v(x: Tensor, size_splits: Axes, split_dim: Axes, num_split: int) -> list[Tensor]:
    axis = normal_axis(split_dim, x.ndim)
    parts = ge.SplitV.infer(spec_of_tensor(x), size_splits, split_dim, num_split)
    return pieces(x, axis, [part.shape[axis] for part in parts])


def _regrouped(
    x: Tensor, source: str, target: str, extents: dict[str, int], shape: Shape
) -> Tensor:
    """Splits the axes of `x` into the letters of `source`, and joins those of `target` into `shape`."""
    split = x.reshape([extents[letter] for letter in source])
    return split.transpose(permutation(source, target)).reshape(shape)


def _block_letters(
    layout: str, channels: str, deep: Shape, block_size: int
) -> tuple[str, str, dict[str, int]]:
    """The axes of the deep and of the wide tensor, where i and j run over a block, and their extents."""
    extents = dict(zip(layout, deep), i=block_size, j=block_size)
    extents["C"] //= block_size**2
    return layout.replace("C", channels), layout.replace("HW", "HiWj"), extents


@composite(ge.DepthToSpace)
def depth_to_space(node: ge.Node, x: Tensor, block_size: int, mode: str, result: Spec) -> Tensor:
    channels = "ijC" if mode == "DCR" else "Cij"
    layout = layout_of(node, "x", x.shape)
    deep, wide, extents = _block_letters(layout, channels, x.shape, block_size)
    return _regrouped(x, deep, wide, extents, result.shape)


@composite(ge.SpaceToDepth)
def space_to_depth(node: ge.Node, x: Tensor, block_size: int, result: Spec) -> Tensor:
    layout = layout_of(node, "x", x.shape)
    deep, wide, extents = _block_letters(layout, "ijC", result.shape, block_size)
    return _regrouped(x, wide, deep, extents, result.shape)


@composite(ge.TransData)
def trans_data(src: Tensor, src_format: str, dst_format: str) -> Tensor:
    return src if src_format == dst_format else src.transpose(permutation(src_format, dst_format))
