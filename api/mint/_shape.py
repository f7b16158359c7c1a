"""Rearranging, joining, splitting and indexing."""

from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.dialects.symbolic import same_shape
from msir.ops import (
    broadcast_to,
    dstack,
    flip,
    hstack,
    masked_select,
    nonzero,
    ravel,
    reshape,
    roll,
    swapaxes,
    take,
    tile,
    tril,
    triu,
    unbind,
    unsqueeze,
)  # fmt: skip
from msir.ops import gather_elements as gather
from msir.ops import swapdims as transpose
from msir.runtime.compat import makes_views
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "broadcast_to", "cat", "chunk", "concat", "diag", "dstack", "flatten", "flip", "gather",
    "hstack", "index_add", "index_select", "masked_select", "narrow", "nonzero", "permute", "ravel",
    "repeat_interleave", "reshape", "roll", "scatter", "scatter_add", "select", "split", "squeeze",
    "stack", "swapaxes", "t", "take", "tile", "transpose", "tril", "triu", "unbind", "unsqueeze",
]  # fmt: skip


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """An empty vector is skipped, whatever the rank of the others."""
    return ops.cat([x for x in tensors if not same_shape(x.shape, (0,))] or tensors, dim)


concat = cat


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return ops.stack(tensors, dim)


@makes_views
def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    return ops.split(tensor, split_size_or_sections, dim)


@makes_views
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    return ops.chunk(input, chunks, dim)


@makes_views
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return ops.flatten(input, start_dim=start_dim, end_dim=end_dim)


@makes_views
def squeeze(input: Tensor, dim: Axis = None) -> Tensor:
    return ops.squeeze(input, dim)


@makes_views
def permute(input: Tensor, dims: Any) -> Tensor:
    return ops.permute(input, dims)


@makes_views
def t(input: Tensor) -> Tensor:
    return input.t()


@makes_views
def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    return ops.narrow(input, dim, start, length)


@makes_views
def select(input: Tensor, dim: int, index: Any) -> Tensor:
    return input.select(dim=dim, index=index)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on a diagonal, or that diagonal of a matrix."""
    return input.diag(diagonal)


def repeat_interleave(
    input: Tensor, repeats: Any, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    return input.repeat_interleave(repeats, dim, output_size=output_size)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return ops.index_select(input, dim, index)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    return input.copy().index_add_(dim, index, source, alpha=alpha)


def scatter(input: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    return ops.scatter(input, dim, index, src)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return input.scatter_add(dim, index, src)
