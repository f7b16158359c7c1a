"""Operators that rearrange elements."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.shapes import Axes, normal_axes, normal_axis
from msir.runtime.functions.indexing import inverse, read
from msir.runtime.rules import composite, gradient, kernel
from msir.runtime.tensor import Tensor


@kernel(ge.Reshape)
def reshape(x: Array, result: Spec) -> Array:
    return x.reshape(result.shape)


@gradient(ge.Reshape)
def reshape_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy.reshape(x.shape)


@kernel(ge.Transpose)
def transpose(x: Array, perm: Axes) -> Array:
    return x.transpose(normal_axes(perm, x.ndim))


@gradient(ge.Transpose)
def transpose_gradient(dy: Tensor, perm: Axes) -> Tensor:
    return dy.transpose(inverse(normal_axes(perm, dy.ndim)))


@kernel(ge.BroadcastTo)
def broadcast_to(x: Array, result: Spec) -> Array:
    return np.broadcast_to(x, result.shape)


@gradient(ge.BroadcastTo)
def broadcast_gradient(dy: Tensor) -> Tensor:
    return dy


@kernel(ge.Iota)
def iota(count: int) -> Array:
    return np.arange(count, dtype=np.int64)


@kernel(ge.ConcatV2)
def concat(x: Sequence[Array], concat_dim: Axes) -> Array:
    return np.concatenate(x, normal_axis(concat_dim, x[0].ndim))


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
