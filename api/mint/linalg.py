"""Norms and decompositions."""

from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.dialects.dtypes import DType
from msir.ops import inverse as inv
from msir.runtime.functions.reduction import axes_of
from msir.runtime.tensor import Axis, Tensor

__all__ = ["inv", "matrix_norm", "norm", "qr", "vector_norm"]


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Axis = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    return ops.vector_norm(x, ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor,
    ord: Any = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    return ops.matrix_norm(A, ord, dim, keepdim, dtype=dtype)


def norm(
    A: Tensor,
    ord: Any = None,
    dim: Axis = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm over one axis, or a matrix norm over two. By default, the root of the squares."""
    if ord is not None and len(axes := axes_of(A, dim)) == 2:
        return matrix_norm(A, ord, axes, keepdim, dtype=dtype)
    return ops.norm(A, ord, dim, keepdim, dtype=dtype)


def qr(A: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """With mode "r", the first result is empty."""
    q, r = ops.qr(A, "reduced" if mode == "r" else mode)
    return q.new_zeros((0,)) if mode == "r" else q, r
