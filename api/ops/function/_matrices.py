"""Helpers for algorithms on batches of matrices, which are the last two axes of a Tensor.

LAPACK computes on values that are at hand. A graph holds the algorithm itself, as loops.
"""

from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.functions.creation import iota
from msir.runtime.tensor import Tensor, is_constant, tape
from msir.runtime.tensor.dispatch import apply


def checked(name: str, x: Tensor, square: bool = False) -> Tensor:
    """`x` as float64, in which the algorithms work."""
    if not x.dtype.is_float:
        raise TypeError(f"{name} needs real floats, got {x.dtype}")
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"{name} needs {'square ' * square}matrices, got shape {x.shape}")
    return x.astype(t.F64)


def suit_lapack(*matrices: Tensor) -> bool:
    """Whether the values are known and finite, and no tape needs the steps of the algorithm."""
    return not tape.is_recording() and all(
        is_constant(x) and np.isfinite(x._array()).all() for x in matrices
    )


def transposed(x: Tensor) -> Tensor:
    return x.swapaxes(-1, -2)


def row(x: Tensor, k: Tensor) -> Tensor:
    """`x[..., k:k + 1, :]`."""
    return apply(ge.GatherV2, x, k.reshape(1), x.ndim - 2)


def column(x: Tensor, k: Tensor) -> Tensor:
    """`x[..., k:k + 1]`."""
    return apply(ge.GatherV2, x, k.reshape(1), x.ndim - 1)


def row_numbers(x: Tensor) -> Tensor:
    return iota(x.shape[-2])[:, None]


def column_numbers(x: Tensor) -> Tensor:
    return iota(x.shape[-1])


def identity(like: Tensor, rows: Any, columns: Any) -> Tensor:
    """An identity matrix for each matrix of `like`."""
    ones = (iota(rows)[:, None] == iota(columns)).astype(like.dtype)
    return ones.broadcast_to((*like.shape[:-2], rows, columns))
