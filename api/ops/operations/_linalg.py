"""Primitives of linear algebra, and of complex numbers."""

from typing import Any

from msir.ops import function as ops
from msir.ops.function._complex import from_parts
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Tensor

__all__ = [
    "Angle", "Cholesky", "Complex", "ComplexAbs", "Conj", "Imag", "LogMatrixDeterminant",
    "MatrixDeterminant", "MatrixInverse", "MatrixSolve", "Polar", "Qr", "Real",
    "SparseTensorDenseMatmul", "Svd",
]  # fmt: skip

Angle = plain("Angle", ops.angle)
Complex = plain("Complex", from_parts)
ComplexAbs = plain("ComplexAbs", lambda x: ops.hypot(ops.real(x), ops.imag(x)))
Conj = plain("Conj", ops.conj)
Imag = plain("Imag", ops.imag)
Polar = plain("Polar", ops.polar)
Real = plain("Real", ops.real)
MatrixDeterminant = plain("MatrixDeterminant", ops.det, "x")
LogMatrixDeterminant = plain("LogMatrixDeterminant", ops.slogdet, "x")


class MatrixInverse(Primitive):
    def __init__(self, adjoint: bool = False) -> None:
        self.adjoint = adjoint

    def __call__(self, x: Tensor) -> Tensor:
        return ops.inverse(x.swapaxes(-1, -2) if self.adjoint else x)


class MatrixSolve(Primitive):
    def __init__(self, adjoint: bool = False) -> None:
        self.adjoint = adjoint

    def __call__(self, matrix: Tensor, rhs: Tensor) -> Tensor:
        return ops.matrix_solve(matrix, rhs, self.adjoint)


class Cholesky(Primitive):
    def __init__(self, upper: bool = False) -> None:
        self.upper = upper

    def __call__(self, input_x: Tensor) -> Tensor:
        return ops.cholesky(input_x, self.upper)


class Qr(Primitive):
    def __init__(self, full_matrices: bool = False) -> None:
        self.full_matrices = full_matrices

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ops.qr(x, "complete" if self.full_matrices else "reduced")


class Svd(Primitive):
    """Without `compute_uv`, a zero stands for each of `u` and `v`."""

    def __init__(self, full_matrices: bool = False, compute_uv: bool = True) -> None:
        self.full_matrices, self.compute_uv = full_matrices, compute_uv

    def __call__(self, input: Tensor) -> Any:
        found = ops.svd(input, self.full_matrices, self.compute_uv)
        if self.compute_uv:
            return found
        return found, ops.zeros(1, input.dtype), ops.zeros(1, input.dtype)


class SparseTensorDenseMatmul(Primitive):
    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None:
        self.adjoint_st, self.adjoint_dt = adjoint_st, adjoint_dt

    def __call__(self, indices: Tensor, values: Tensor, sparse_shape: Any, dense: Tensor) -> Tensor:
        outer, inner = (1, 0) if self.adjoint_st else (0, 1)
        values = ops.conj(values) if self.adjoint_st else values
        shape, dense = as_shape(sparse_shape), ops.conj(dense).T if self.adjoint_dt else dense
        if dense.ndim != 2 or len(shape) != 2 or shape[inner] != dense.shape[0]:
            raise ValueError(f"cannot multiply matrices of shapes {shape} and {dense.shape}")
        empty = ops.zeros((shape[outer], dense.shape[1]), dense.dtype)
        terms = dense[indices[:, inner]] * values[:, None]
        return ops.tensor_scatter_add(empty, indices[:, outer, None], terms)
