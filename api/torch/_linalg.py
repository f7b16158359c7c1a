"""Rules for ATen's LU and Cholesky factorisations, and for the linear systems that they solve.

They follow LAPACK, whose factors and pivots PyTorch keeps for the backward pass. A failure is the
position in `info`, counted from 1, and it raises only when that is checked.
"""

from msir.dialects import dtypes as t
from msir.dialects.ge.shapes import broadcast
from msir.dialects.symbolic import minimum
from msir.lowering.importers.torch.table import rule
from msir.ops.function._loops import State, repeat
from msir.ops.function._matrices import (
    column,
    column_numbers,
    identity,
    row,
    row_numbers,
    transposed,
)
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota, zeros
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check


@rule("_linalg_check_errors")
def check_errors(info: Tensor, name: str, *, is_matrix: bool = False) -> None:
    """`is_matrix` only words PyTorch's message."""
    fault = "not positive-definite" if "cholesky" in name else "singular"
    check(info == 0, RuntimeError, f"the matrix is {fault}")


def _info(is_faulty: Tensor, name: str, check_now: bool) -> Tensor:
    """The first place on the diagonal where `is_faulty` holds, or 0."""
    rows, none = row_numbers(is_faulty), is_faulty.shape[-2]
    places = f.where(is_faulty & (rows == column_numbers(is_faulty)), rows, none)
    first = places.amin((-2, -1), initial=2**62)
    info = f.where(first < none, first + 1, 0)
    if check_now:
        check_errors(info, name)
    return info


def _swapped(x: Tensor, k: Tensor, other: Tensor) -> Tensor:
    """Exchanges the row `k` of each matrix with a row of that matrix's own."""
    rows = row_numbers(x)
    chosen = f.where(rows == other, x, 0).sum(-2, keepdims=True)
    return f.where(rows == k, chosen, f.where(rows == other, row(x, k), x))


def _permuted(x: Tensor, pivots: Tensor, backwards: bool) -> Tensor:
    count, others = pivots.shape[-1], pivots.astype(t.I64).expand_dims(-1) - 1

    def exchange(done: Tensor, x: Tensor) -> State:
        k = count - 1 - done if backwards else done
        return (_swapped(x, k, row(others, k)),)

    return repeat(count, exchange, x)[0]


def _for_each_matrix(a: Tensor, b: Tensor) -> Tensor:
    """`b` in float64, with the batch axes of `a` too."""
    return b.astype(t.F64).broadcast_to((*broadcast(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


@rule("linalg_solve_triangular")
def substitute(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        a, b = transposed(a), transposed(b)
        return transposed(substitute(a, b, upper=not upper, unitriangular=unitriangular))
    a, rows, count = a.astype(t.F64), row_numbers(a), a.shape[-1]

    def step(done: Tensor, x: Tensor) -> State:
        k = count - 1 - done if upper else done
        known = row(x, k) if unitriangular else row(x, k) / row(column(a, k), k)
        x = f.where(rows < k if upper else rows > k, x - column(a, k) * known, x)
        return (f.where(rows == k, known, x),)

    return repeat(count, step, _for_each_matrix(a, b))[0]


@rule("linalg_lu_factor_ex")
def factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> State:
    if not pivot:
        raise ValueError("PyTorch has no LU factorisation without pivoting on the CPU")
    rows, columns, count = row_numbers(a), column_numbers(a), minimum(*a.shape[-2:])

    def step(k: Tensor, lu: Tensor, pivots: Tensor) -> State:
        best = f.where(rows >= k, abs(column(lu, k)), -1).argmax(-2, True).astype(t.I64)
        lu = _swapped(lu, k, best)
        corner = column(row(lu, k), k)
        multiples = column(lu, k) / f.where(corner == 0, 1, corner)
        below = f.where(columns == k, multiples, lu - multiples * row(lu, k))
        lu = f.where((rows > k) & (columns >= k), below, lu)
        return lu, f.where(iota(count) == k, best[..., 0] + 1, pivots)

    lu, pivots = repeat(count, step, a.astype(t.F64), zeros((*a.shape[:-2], count), t.I64))
    return lu, pivots, _info(lu == 0, "lu_factor", check_errors)


@rule("lu_unpack")
def unpack(
    lu: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> State:
    """P, L and U. What is not asked for is empty."""
    rows, columns, count = row_numbers(lu), column_numbers(lu), minimum(*lu.shape[-2:])
    lower = f.where(rows > columns, lu, (rows == columns).astype(lu.dtype))[..., :count]
    upper = f.where(rows <= columns, lu, 0)[..., :count, :]
    permutation = nothing = zeros(0, lu.dtype)
    if unpack_pivots:
        permutation = _permuted(identity(lu, lu.shape[-2], lu.shape[-2]), pivots, backwards=True)
    return (permutation, lower, upper) if unpack_data else (permutation, nothing, nothing)


@rule("linalg_lu_solve")
def solve_factored(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return transposed(solve_factored(lu, pivots, transposed(b), adjoint=not adjoint))
    if adjoint:
        x = substitute(transposed(lu), b, upper=False)
        x = substitute(transposed(lu), x, upper=True, unitriangular=True)
        return _permuted(x, pivots, backwards=True)
    x = _permuted(_for_each_matrix(lu, b), pivots, backwards=False)
    return substitute(lu, substitute(lu, x, upper=False, unitriangular=True), upper=True)


@rule("_linalg_solve_ex")
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> State:
    lu, pivots, info = factor(a, check_errors=check_errors)
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    x = solve_factored(lu, pivots, b.expand_dims(-1) if is_vector else b, left=left)
    return x[..., 0] if is_vector else x, lu, pivots, info


@rule("linalg_inv_ex")
def inverse(a: Tensor, *, check_errors: bool = False) -> State:
    lu, pivots, info = factor(a, check_errors=check_errors)
    return solve_factored(lu, pivots, identity(a, *a.shape[-2:])), info


@rule("linalg_cholesky_ex")
def cholesky(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> State:
    """Only the triangle that `upper` names is read."""
    rows, columns = row_numbers(a), column_numbers(a)

    def step(k: Tensor, matrix: Tensor) -> State:
        below = f.where(rows >= k, column(matrix, k) / f.sqrt(row(column(matrix, k), k)), 0)
        rest = f.where(columns > k, matrix - below * transposed(below), matrix)
        return (f.where(columns == k, below, rest),)

    (lower,) = repeat(a.shape[-1], step, (transposed(a) if upper else a).astype(t.F64))
    return transposed(lower) if upper else lower, _info(~(lower > 0), "cholesky", check_errors)


@rule("cholesky_solve")
def solve_by_cholesky(b: Tensor, triangle: Tensor, upper: bool = False) -> Tensor:
    lower = transposed(triangle) if upper else triangle
    return substitute(transposed(lower), substitute(lower, b, upper=False), upper=True)
