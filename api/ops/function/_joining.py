"""Joining Tensors, and splitting them."""

import itertools
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat, takewhile
from typing import Any

import numpy as np

from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import ceil_div, maximum, minimum
from msir.ops.function._shape import atleast_1d, atleast_2d, atleast_3d
from msir.runtime.compat import makes_views
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.shape import concat, pad, stack
from msir.runtime.tensor import Tensor

__all__ = [
    "block_diag", "cartesian_prod", "cat", "chunk", "column_stack", "combinations", "concat",
    "dsplit", "dstack", "hsplit", "hstack", "split", "stack", "tensor_split", "unbind", "unstack",
    "vsplit", "vstack",
]  # fmt: skip

cat = concat


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    parts = atleast_1d(tuple(tensors))
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(inputs: Sequence[Tensor]) -> Tensor:
    return concat(atleast_2d(tuple(inputs)), 0)


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return concat(atleast_3d(tuple(tensors)), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors], 1)


def _extent(x: Tensor, axis: int) -> int:
    return x.shape[normal_axis(axis, x.ndim)]


def _cut(x: Tensor, cuts: Sequence[int], axis: int) -> tuple[Tensor, ...]:
    before = (slice(None),) * normal_axis(axis, x.ndim)
    return tuple(x[(*before, slice(start, stop))] for start, stop in pairwise([0, *cuts, None]))


@makes_views
def split(tensor: Tensor, split_size_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Into pieces of one size, of which the last may be shorter, or of the listed sizes."""
    extent, sizes = _extent(tensor, axis), as_shape(split_size_or_sections)
    if not isinstance(split_size_or_sections, tuple | list) and sizes[0] > 0:
        # Comparisons guard a symbolic extent only as far as it decides the number of pieces.
        cuts = takewhile(lambda cut: cut < extent, accumulate(repeat(sizes[0])))
        return _cut(tensor, [*cuts], axis)
    if sum(sizes) != extent or any(size < 0 for size in sizes):
        raise ValueError(
            f"cannot split an axis of extent {extent} into pieces of {split_size_or_sections}"
        )
    return _cut(tensor, list(accumulate(sizes))[:-1], axis)


@makes_views
def chunk(input: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Into at most `chunks` pieces of one size, of which the last may be shorter."""
    if chunks < 1:
        raise ValueError(f"chunks must be positive, got {chunks}")
    return split(input, maximum(ceil_div(_extent(input, axis), chunks), 1), axis)


@makes_views
def tensor_split(input: Tensor, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """At the listed positions, or into so many pieces whose sizes differ by at most 1."""
    if isinstance(indices_or_sections, tuple | list):
        return _cut(input, indices_or_sections, axis)
    if indices_or_sections < 1:
        raise ValueError(f"needs a positive number of pieces, got {indices_or_sections}")
    size, longer = divmod(_extent(input, axis), indices_or_sections)
    return _cut(
        input, [at * size + minimum(at, longer) for at in range(1, indices_or_sections)], axis
    )


@makes_views
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(input, indices_or_sections, 0)


@makes_views
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(input, indices_or_sections, min(input.ndim - 1, 1))


@makes_views
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(input, indices_or_sections, 2)


@makes_views
def unstack(input_x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    before = (slice(None),) * normal_axis(axis, input_x.ndim)
    return tuple(input_x[(*before, at)] for at in range(input_x.shape[axis]))


@makes_views
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return unstack(input, dim)


def block_diag(*inputs: Tensor) -> Tensor:
    """The matrices along the diagonal of one. A vector or a scalar is one row."""
    if not inputs or any(x.ndim > 2 for x in inputs):
        raise ValueError(f"block_diag needs matrices, got shapes {[x.shape for x in inputs]}")
    blocks = [x if x.ndim == 2 else x.reshape(1, x.size) for x in inputs]
    widths = [block.shape[1] for block in blocks]
    pads = [[(0, 0), (sum(widths[:at]), sum(widths[at + 1 :]))] for at in range(len(blocks))]
    return concat(list(map(pad, blocks, pads)))


def cartesian_prod(*inputs: Tensor) -> Tensor:
    """A row for each choice of one element of each vector. One vector gives itself."""
    if not inputs or any(x.ndim != 1 for x in inputs):
        raise ValueError(f"cartesian_prod needs vectors, got shapes {[x.shape for x in inputs]}")
    shape = tuple(x.size for x in inputs)
    columns = [
        x.reshape((x.size, *[1] * (len(shape) - at - 1))).broadcast_to(shape).flatten()
        for at, x in enumerate(inputs)
    ]
    return stack(columns, 1) if len(columns) > 1 else columns[0]


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1 or r < 1:
        raise ValueError(f"combinations needs a vector and r > 0, got {input.shape} and {r}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[np.fromiter(choose(range(input.size), r), np.dtype((np.int64, (r,))))]
