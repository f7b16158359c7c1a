"""Linear systems, inverses and determinants, by Gauss-Jordan elimination with partial pivoting."""

from contextlib import suppress

import numpy as np

from msir.common._custom import custom_vjp
from msir.ops.function._loops import State, repeat
from msir.ops.function._matrices import (
    checked,
    column,
    identity,
    row,
    row_numbers,
    suit_lapack,
    transposed,
)
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import ones, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import concat
from msir.runtime.tensor import Tensor, control

__all__ = [
    "cholesky_solve", "det", "inverse", "log_matrix_determinant", "logdet", "matrix_determinant",
    "matrix_solve", "slogdet",
]  # fmt: skip


def _eliminate(augmented: Tensor) -> State:
    """Reduce `[A | B]` to `[I | X]`. Also gives the sign of det A, and the log of its size."""
    rows = row_numbers(augmented)

    def step(k: Tensor, matrix: Tensor, sign: Tensor, log_size: Tensor) -> State:
        best = f.where(rows >= k, abs(column(matrix, k)), -1).argmax(-2, True)
        chosen = f.where(rows == best, matrix, 0).sum(-2, keepdims=True)
        matrix = f.where(rows == best, row(matrix, k), matrix)
        pivot = column(chosen, k)
        chosen = chosen / f.where(pivot == 0, 1, pivot)
        matrix = f.where(rows == k, chosen, matrix - column(matrix, k) * chosen)
        sign = f.where(best == k, sign, -sign) * pivot.sign()
        return matrix, sign, log_size + f.log(abs(pivot))

    shape, dtype = (*augmented.shape[:-2], 1, 1), augmented.dtype
    matrix, sign, log_size = repeat(
        augmented.shape[-2], step, augmented, ones(shape, dtype), zeros(shape, dtype)
    )
    return matrix, sign[..., 0, 0], log_size[..., 0, 0]


def solved(a: Tensor, b: Tensor) -> Tensor:
    """`solve` without its gradient rule. Rules use this, as a graph would expand them for ever."""
    if suit_lapack(a, b):
        # The elimination below reports a singular matrix.
        with suppress(np.linalg.LinAlgError):
            return as_tensor(np.linalg.solve(a._array(), b._array()))
    reduced, sign, _ = _eliminate(concat([a, b], -1))
    control.check(sign != 0, ValueError, "the matrix is singular")
    return reduced[..., a.shape[-1] :]


solve = custom_vjp(solved)


@solve.defbwd
def _solve_gradient(a: Tensor, b: Tensor, x: Tensor, dx: Tensor) -> State:
    db = solved(transposed(a), dx)
    return -db @ transposed(x), db


@custom_vjp
def _slogdet(a: Tensor) -> State:
    if suit_lapack(a):
        return tuple(map(as_tensor, np.linalg.slogdet(a._array())))
    return tuple(_eliminate(a)[1:])


@_slogdet.defbwd
def _slogdet_gradient(a: Tensor, results: State, gradients: State) -> State:
    return (gradients[1][..., None, None] * solved(transposed(a), identity(a, *a.shape[-2:])),)


def matrix_solve(matrix: Tensor, rhs: Tensor, adjoint: bool = False) -> Tensor:
    a, b = checked("matrix_solve", matrix, square=True), checked("matrix_solve", rhs)
    if a.shape[:-1] != b.shape[:-1]:
        raise ValueError(f"a right-hand side of shape {b.shape} does not fit matrices of {a.shape}")
    x: Tensor = solve(transposed(a) if adjoint else a, b)
    return x.astype(matrix.dtype)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Solve for the right-hand side `input`, where `input2` is the matrix's Cholesky factor."""
    factor = checked("cholesky_solve", input2, square=True)
    lower = (transposed(factor) if upper else factor).tril()
    halfway = matrix_solve(lower, input)
    return matrix_solve(lower, halfway, adjoint=True).astype(input.dtype)


def inverse(input: Tensor) -> Tensor:
    a = checked("inverse", input, square=True)
    inverted: Tensor = solve(a, identity(a, *a.shape[-2:]))
    return inverted.astype(input.dtype)


def slogdet(input: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size."""
    sign, log_size = _slogdet(checked("slogdet", input, square=True))
    return sign.astype(input.dtype), log_size.astype(input.dtype)


def logdet(input: Tensor) -> Tensor:
    sign, log_size = slogdet(input)
    return f.where(sign < 0, float("nan"), log_size)


def det(input: Tensor) -> Tensor:
    sign, log_size = slogdet(checked("det", input, square=True))
    return (sign * f.exp(log_size)).astype(input.dtype)


matrix_determinant, log_matrix_determinant = det, slogdet
