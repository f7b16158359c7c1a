"""Products, norms and diagonals."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.dialects.dtypes import DType
from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import Axis, TensorT
from msir.runtime.tensor.spelling import any_spelling


class LinalgMethods(Generic[TensorT]):
    def addmm(self, mat1: TensorT, mat2: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * self + alpha * (mat1 @ mat2)`."""
        return implementations["addmm"](self, mat1, mat2, beta=beta, alpha=alpha)

    def addmv(self, mat: TensorT, vec: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * self + alpha * (mat @ vec)`."""
        return implementations["addmv"](self, mat, vec, beta=beta, alpha=alpha)

    def baddbmm(self, batch1: TensorT, batch2: TensorT, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * self + alpha * (batch1 @ batch2)`."""
        return implementations["baddbmm"](self, batch1, batch2, beta, alpha)

    def bmm(self, mat2: TensorT) -> TensorT:
        return implementations["bmm"](self, mat2)

    @any_spelling
    def cross(self, other: TensorT, dim: int | None = None) -> TensorT:
        """Along `dim`, or else the first axis of extent 3."""
        return implementations["cross"](self, other, dim)

    def diag(self) -> TensorT:
        """`y[i..., i...] = self[i...]`, with zeros elsewhere: the rank doubles."""
        return implementations["diag"](self)

    def diagflat(self, offset: int = 0) -> TensorT:
        return implementations["diagflat"](self, offset)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TensorT:
        return implementations["diagonal"](self, offset, axis1, axis2)

    def dot(self, other: TensorT) -> TensorT:
        """NumPy's `dot`."""
        return implementations["dot"](self, other)

    def ger(self, vec2: TensorT) -> TensorT:
        """The outer product of two vectors."""
        return implementations["ger"](self, vec2)

    def inner(self, other: TensorT) -> TensorT:
        return implementations["inner"](self, other)

    def matmul(self, other: Any) -> TensorT:
        """NumPy's `matmul`: a vector counts as a row on the left, and as a column on the right."""
        return implementations["matmul"](self, other)

    def matrix_power(self, n: int) -> TensorT:
        return implementations["matrix_power"](self, n)

    def mm(self, mat2: TensorT) -> TensorT:
        return implementations["mm"](self, mat2)

    @any_spelling
    def norm(
        self,
        ord: Any = None,
        dim: Axis = None,
        keepdim: bool = False,
        *,
        dtype: DType | None = None,
    ) -> TensorT:
        """A vector norm over one axis, or a matrix norm over two. By default, the root of the squares."""
        return implementations["norm"](self, ord, dim, keepdim, dtype=dtype)

    def outer(self, vec2: TensorT) -> TensorT:
        return implementations["outer"](self, vec2)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
    ) -> TensorT:
        return implementations["trace"](self, offset, axis1, axis2, dtype)

    def tril(self, diagonal: int = 0) -> TensorT:
        return implementations["tril"](self, diagonal)

    def triu(self, diagonal: int = 0) -> TensorT:
        return implementations["triu"](self, diagonal)
