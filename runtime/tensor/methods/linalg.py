"""Products, norms and diagonals."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.dialects.dtypes import DType
from msir.runtime.binding import implementations
from msir.runtime.compat import makes_views
from msir.runtime.tensor.methods import Axis, TensorT
from msir.runtime.tensor.spelling import also_called, any_spelling


class LinalgMethods(Generic[TensorT]):
    def addbmm(self, batch1: TensorT, batch2: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """As `baddbmm`, with the products summed over the batch."""
        return implementations["addbmm"](self, batch1, batch2, beta=beta, alpha=alpha)

    def addmm(input, mat1: TensorT, mat2: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * input + alpha * (mat1 @ mat2)`."""
        return implementations["addmm"](input, mat1, mat2, beta=beta, alpha=alpha)

    def addmv(input, mat: TensorT, vec: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * input + alpha * (mat @ vec)`."""
        return implementations["addmv"](input, mat, vec, beta=beta, alpha=alpha)

    def baddbmm(input, batch1: TensorT, batch2: TensorT, beta: Any = 1, alpha: Any = 1) -> TensorT:
        """`beta * input + alpha * (batch1 @ batch2)`."""
        return implementations["baddbmm"](input, batch1, batch2, beta, alpha)

    def bmm(input_x, mat2: TensorT) -> TensorT:
        return implementations["bmm"](input_x, mat2)

    def cholesky(self, upper: bool = False) -> TensorT:
        return implementations["cholesky"](self, upper)

    @any_spelling
    def cross(input, other: TensorT, dim: int | None = None) -> TensorT:
        """Along `dim`, or else the first axis of extent 3."""
        return implementations["cross"](input, other, dim)

    def det(self) -> TensorT:
        return implementations["det"](self)

    def diag(input, diagonal: int | None = None) -> TensorT:
        """As `ops.diag`, which doubles the rank. With `diagonal`, as `mint.diag`."""
        return implementations["diag"](input, diagonal)

    def diagflat(input, offset: int = 0) -> TensorT:
        return implementations["diagflat"](input, offset)

    @makes_views
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TensorT:
        return implementations["diagonal"](self, offset, axis1, axis2)

    def dot(input, other: TensorT) -> TensorT:
        """NumPy's `dot`."""
        return implementations["dot"](input, other)

    def fill_diagonal(self, fill_value: Any, wrap: bool = False) -> TensorT:
        """With `wrap`, the diagonal of a tall matrix starts again after a gap of one row."""
        return implementations["fill_diagonal"](self, fill_value, wrap)

    def ger(input, vec2: TensorT) -> TensorT:
        """The outer product of two vectors."""
        return implementations["ger"](input, vec2)

    def inner(input, other: TensorT) -> TensorT:
        return implementations["inner"](input, other)

    def inverse(self) -> TensorT:
        return implementations["inverse"](self)

    def logdet(self) -> TensorT:
        return implementations["logdet"](self)

    def lstsq(self, A: TensorT) -> TensorT:
        return implementations["lstsq"](self, A)

    @also_called(other="tensor2")
    def matmul(input, other: Any) -> TensorT:
        """NumPy's `matmul`: a vector counts as a row on the left, and as a column on the right."""
        return implementations["matmul"](input, other)

    def matrix_power(input, n: int) -> TensorT:
        return implementations["matrix_power"](input, n)

    def mm(input, mat2: TensorT) -> TensorT:
        return implementations["mm"](input, mat2)

    @any_spelling
    def norm(
        A,
        ord: Any = None,
        dim: Axis = None,
        keepdim: bool = False,
        *,
        dtype: DType | None = None,
    ) -> TensorT:
        """A vector norm over one axis, or a matrix norm over two. By default, the root of the squares."""
        return implementations["norm"](A, ord, dim, keepdim, dtype=dtype)

    def outer(input, vec2: TensorT) -> TensorT:
        return implementations["outer"](input, vec2)

    def qr(self, some: bool = True) -> tuple[TensorT, TensorT]:
        """The reduced decomposition or, without `some`, the complete one."""
        return implementations["qr"](self, some)

    def slogdet(self) -> tuple[TensorT, TensorT]:
        """The sign of the determinant, and the logarithm of its size."""
        return implementations["slogdet"](self)

    def svd(self, full_matrices: bool = False, compute_uv: bool = True) -> Any:
        """As `ops.svd`: the singular values come first."""
        return implementations["svd"](self, full_matrices, compute_uv)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
    ) -> TensorT:
        return implementations["trace"](self, offset, axis1, axis2, dtype)

    def tril(input, diagonal: int = 0) -> TensorT:
        return implementations["tril"](input, diagonal)

    def triu(input, diagonal: int = 0) -> TensorT:
        return implementations["triu"](input, diagonal)
