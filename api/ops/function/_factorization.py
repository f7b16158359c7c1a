"""The Cholesky, QR and singular value decompositions, and least squares."""

from typing import Any

import numpy as np

from msir.common._custom import custom_vjp
from msir.dialects import dtypes as t
from msir.ops.function._indexing import gather, gather_elements
from msir.ops.function._loops import State, repeat
from msir.ops.function._matrices import (
    checked,
    column,
    column_numbers,
    identity,
    row,
    row_numbers,
    suit_lapack,
    transposed,
)
from msir.ops.function._solving import solve, solved
from msir.ops.function._sorting import sort
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota, zeros, zeros_like
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import concat, pad
from msir.runtime.tensor import Tensor, control

__all__ = ["cholesky", "lstsq", "pinv", "qr", "svd"]

_MOST_SWEEPS = 60
_ORTHOGONAL = 1e-15
"""The cosine below which two vectors of length 1 count as orthogonal. It grows with the root of
their length, as the rounding error of the dot product does."""


def _or_one(x: Tensor) -> Tensor:
    return f.where(x == 0, 1, x)


def _largest(a: Tensor) -> Tensor:
    """A scale for each matrix, by which to divide it so that its squares stay in range."""
    return _or_one(abs(a).amax((-2, -1), True, initial=0))


def _determined(gradient: Tensor, count: int) -> Tensor:
    """The gradient of the first `count` columns of a basis. The others are an arbitrary choice."""
    if gradient.shape[-1] > count:
        message = "the columns that only complete an orthogonal basis have no gradient"
        control.check(gradient[..., count:] == 0, ValueError, message)
    return gradient[..., :count]


@custom_vjp
def _cholesky(a: Tensor) -> Tensor:
    rows, columns = row_numbers(a), column_numbers(a)

    def step(k: Tensor, matrix: Tensor) -> State:
        below = column(matrix, k)
        below = f.where(rows >= k, below / f.sqrt(row(below, k)), 0)
        return (f.where(columns == k, below, matrix - below * transposed(below)),)

    (lower,) = repeat(a.shape[-1], step, a)
    is_symmetric = abs(a - transposed(a)) <= 1e-3 * _largest(a)
    is_valid = is_symmetric & ((rows != columns) | (lower > 0))
    control.check(is_valid, ValueError, "cholesky needs symmetric positive definite matrices")
    return lower


@_cholesky.defbwd
def _cholesky_gradient(a: Tensor, lower: Tensor, d_lower: Tensor) -> State:
    upper = transposed(lower)
    inner = upper @ d_lower
    symmetric = (inner.tril() + transposed(inner.tril(-1))) / 2
    return (solved(upper, transposed(solved(upper, symmetric))),)


def cholesky(input_x: Tensor, upper: bool = False) -> Tensor:
    lower: Tensor = _cholesky(checked("cholesky", input_x, square=True)).astype(input_x.dtype)
    return transposed(lower) if upper else lower


def _householder(a: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The first `width` columns of Q, and as many rows of R. The signs are LAPACK's."""
    if suit_lapack(a):
        is_complete = width == a.shape[-2]
        q, r = map(as_tensor, np.linalg.qr(a._array(), "complete" if is_complete else "reduced"))
        return q, r
    rows, columns, count = row_numbers(a), column_numbers(a), min(a.shape[-2:])

    def reflected(x: Tensor, normal: Tensor) -> Tensor:
        return x - 2 * normal * (transposed(normal) @ x)

    def reduce(k: Tensor, matrix: Tensor, normals: Tensor) -> State:
        x = column(matrix, k)
        head, tail = row(x, k), f.where(rows > k, x, 0)
        rest = (tail * tail).sum(-2, keepdims=True)
        length = f.sqrt(head * head + rest)
        head = head + f.where(head < 0, -length, length)
        normal = f.where(rest == 0, 0, f.where(rows == k, head, tail) / f.sqrt(head * head + rest))
        return reflected(matrix, normal), f.where(columns == k, normal, normals)

    scale = _largest(a)
    r, normals = repeat(count, reduce, a / scale, zeros_like(a))
    (q,) = repeat(
        count,
        lambda k, q: (reflected(q, column(normals, count - 1 - k)),),
        identity(a, a.shape[-2], width),
    )
    return q, r[..., :width, :].triu() * scale


@custom_vjp
def _tall_qr(a: Tensor, width: int) -> State:
    return _householder(a, width)


@_tall_qr.defbwd
def _tall_qr_gradient(a: Tensor, width: int, factors: State, gradients: State) -> Any:
    (q, r), (dq, dr), n = factors, gradients, a.shape[-1]
    q, r, dq, dr = q[..., :n], r[..., :n, :], _determined(dq, n), dr[..., :n, :]
    m = r @ transposed(dr) - transposed(dq) @ q
    return transposed(solved(r, transposed(dq + q @ (m.tril() + transposed(m.tril(-1)))))), None


def qr(input: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode must be 'reduced' or 'complete', got {mode!r}")
    a, count = checked("qr", input), min(input.shape[-2:])
    q, r = _tall_qr(a[..., :count], count if mode == "reduced" else a.shape[-2])
    if count < a.shape[-1]:
        r = concat([r, transposed(q) @ a[..., count:]], -1)
    return q.astype(input.dtype), r.astype(input.dtype)


def lstsq(input: Tensor, A: Tensor) -> Tensor:
    """The `x` that brings `input @ x` nearest to `A`, and the shortest if several do.

    `input` must have full rank.
    """
    a, b = checked("lstsq", input), checked("lstsq", A[:, None] if A.ndim == 1 else A)
    if a.shape[:-1] != b.shape[:-1]:
        raise ValueError(f"a right-hand side of shape {A.shape} does not fit matrices of {a.shape}")
    is_tall = a.shape[-2] >= a.shape[-1]
    q, r = qr(a if is_tall else transposed(a))
    sizes = abs(r.diagonal(0, -2, -1))
    least = _largest(r)[..., 0] * _ORTHOGONAL * max(a.shape[-2:])
    control.check(~(sizes <= least), ValueError, "lstsq needs a matrix of full rank; use pinv")
    x: Tensor = solve(r, transposed(q) @ b) if is_tall else q @ solve(transposed(r), b)
    return x.astype(input.dtype)


def _right_singular_vectors(square: Tensor) -> Tensor:
    """One-sided Jacobi: rotate pairs of columns until all are orthogonal. The order is arbitrary.

    Each round rotates disjoint pairs at once, and the pairs change as in a round-robin tournament.
    """
    if suit_lapack(square):
        return as_tensor(np.linalg.svd(square._array()).Vh.mT)
    n = square.shape[-1]
    half, tolerance = (n + 1) // 2, _ORTHOGONAL * n**0.5
    # Row i holds column i of the matrix and of V. An odd count gets a row of zeros, which stays so.
    players = concat([transposed(square / _largest(square)), identity(square, n, n)], -1)
    players = pad(players, [(0, 0)] * (square.ndim - 2) + [(0, n % 2), (0, 0)])
    circle = [*range(1, half), *range(2 * half - 1, half - 1, -1)]
    seats = np.arange(2 * half)
    seats[circle] = np.roll(circle, 1)

    def play(_: Tensor, players: Tensor, is_moving: Tensor) -> State:
        p, q = players[..., :half, :], players[..., half:, :]
        pp, qq, pq = (
            (x[..., :n] * y[..., :n]).sum(-1, keepdims=True) for x, y in ((p, p), (q, q), (p, q))
        )
        # The direction of a column that has shrunk to rounding errors never settles.
        rotates = (abs(pq) > tolerance * f.sqrt(pp * qq)) & (f.minimum(pp, qq) > tolerance**4)
        cotangent = (qq - pp) / (2 * pq)
        root = f.sqrt(1 + cotangent * cotangent)
        tangent = f.where(rotates, 1 / (cotangent + f.where(cotangent < 0, -root, root)), 0)
        rotated = concat([p - tangent * q, q + tangent * p], -2)
        rotated = rotated / f.sqrt(1 + concat([tangent, tangent], -2) ** 2)
        return gather(rotated, as_tensor(seats), -2), is_moving | rotates.any()

    # After a whole sweep, each row is back in its place.
    _, players, _ = control.while_loop(
        lambda state: state[2] & (state[0] < _MOST_SWEEPS),
        lambda state: (state[0] + 1, *repeat(len(circle), play, state[1], as_tensor(False))),
        (zeros((), t.I64), players, as_tensor(True)),
    )
    return transposed(players[..., :n, n:])


@custom_vjp
def _tall_svd(a: Tensor, width: int) -> State:
    _, r = _householder(a, a.shape[-1])
    v = _right_singular_vectors(r)
    _, order = sort(((r / _largest(r) @ v) ** 2).sum(-2, keepdims=True), -1, descending=True)
    v = gather_elements(v, -1, order.broadcast_to(v.shape))
    # The largest element of each column is made positive, so that both algorithms agree.
    v = v * gather_elements(v, -2, abs(v).argmax(-2, True)).sign()
    # The columns of A V are orthogonal, so its R is diagonal. Q completes U where A lacks rank.
    q, r = _householder(a @ v, width)
    diagonal = r.diagonal(0, -2, -1)
    s = sort(abs(diagonal), -1, descending=True)[0]
    signs = f.where(diagonal[..., None, :] < 0, -1, 1)
    u = concat([q[..., : a.shape[-1]] * signs, q[..., a.shape[-1] :]], -1)
    return s, u, v


@_tall_svd.defbwd
def _tall_svd_gradient(a: Tensor, width: int, factors: State, gradients: State) -> Any:
    (s, u, v), (ds, du, dv), n = factors, gradients, a.shape[-1]
    u, du, across, down = u[..., :n], _determined(du, n), s[..., None, :], s[..., None]
    of_u, of_v = transposed(u) @ du, transposed(v) @ dv
    skew = (of_u - transposed(of_u)) * across + down * (of_v - transposed(of_v))
    # Where the vectors have no gradient, equal or zero singular values must not give 0 / 0.
    turning = skew / f.where(skew == 0, 1, across * across - down * down)
    inner = f.where(iota(n)[:, None] == iota(n), ds[..., None], turning)
    outer = du - u @ of_u if a.shape[-2] > n else zeros_like(du)
    return (u @ inner + outer / f.where(outer == 0, 1, across)) @ transposed(v), None


def svd(input: Tensor, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """`s, u, v` with `input = u @ diag(s) @ v.T`, or `s` alone. The values of `s` fall."""
    a = checked("svd", input)
    is_wide = a.shape[-2] < a.shape[-1]
    a = transposed(a) if is_wide else a
    factors = _tall_svd(a, a.shape[-2 if full_matrices and compute_uv else -1])
    s, u, v = (factor.astype(input.dtype) for factor in factors)
    if not compute_uv:
        return s
    return (s, v, u) if is_wide else (s, u, v)


def pinv(x: Tensor, *, atol: Any = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    """Singular values up to `max(atol, rtol * largest)` count as 0.

    With `hermitian`, only the lower triangle is read.
    """
    a = checked("pinv", x, square=hermitian)
    s, u, v = svd(a.tril() + transposed(a.tril(-1)) if hermitian else a)
    if rtol is None:
        epsilon = float(np.finfo(np.float64 if x.dtype is t.F64 else np.float32).eps)
        rtol = max(a.shape[-2:]) * epsilon if atol is None else 0
    least = f.maximum(s[..., 0] * rtol, 0 if atol is None else atol)
    is_kept = s > least[..., None]
    inverted = f.where(is_kept, 1 / f.where(is_kept, s, 1), 0)
    result: Tensor = (v * inverted[..., None, :]) @ transposed(u)
    return result.astype(x.dtype)
