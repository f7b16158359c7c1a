"""Products, norms and distances."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import DType
from msir.ops import addmm, addmv, cross, inverse, matmul, mm, outer
from msir.ops.function._linalg import _check_ranks
from msir.runtime.functions.reduction import axes_of
from msir.runtime.tensor import Axis, Tensor

__all__ = [
    "addbmm", "addmm", "addmv", "baddbmm", "bmm", "cdist", "cross", "dot", "einsum", "inverse",
    "matmul", "mm", "mv", "norm", "outer", "trace",
]  # fmt: skip

_COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist",
)  # fmt: skip


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return ops.bmm(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    return ops.mv(input, vec)


def dot(input: Tensor, other: Tensor) -> Tensor:
    _check_ranks("dot", (1, 1), input, other)
    return matmul(input, other)


def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    return input.addbmm(batch1, batch2, beta=beta, alpha=alpha)


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    return ops.baddbmm(input, batch1, batch2, beta, alpha)


def einsum(equation: str, *operands: Any) -> Tensor:
    """The operands come one by one, or as one list."""
    if not isinstance(equation, str):
        raise TypeError("einsum needs an equation as a str; msir does not take lists of axes")
    is_list = len(operands) == 1 and isinstance(operands[0], tuple | list)
    return ops.einsum(equation, *(operands[0] if is_list else operands))


def trace(input: Tensor) -> Tensor:
    """Integers add up in int64."""
    _check_ranks("trace", (2,), input)
    return ops.diagonal(input).sum()


def norm(
    input: Tensor,
    p: Any = "fro",
    dim: Axis = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A number gives the norm of the elements as one vector, however many axes they span."""
    if isinstance(p, str) and p != "fro":
        return ops.matrix_norm(input, p, axes_of(input, dim), keepdim, dtype=dtype)
    return ops.vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _COMPUTE_MODES[0]) -> Tensor:
    """Each `compute_mode` gives the distances from differences, which is the most accurate way."""
    if compute_mode not in _COMPUTE_MODES:
        raise ValueError(
            f"compute_mode must be one of {', '.join(_COMPUTE_MODES)}, got {compute_mode!r}"
        )
    return ops.cdist(x1, x2, p)
