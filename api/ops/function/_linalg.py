"""Products of vectors and matrices, and norms."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import broadcast, normal_axes, normal_axis, reduced
from msir.ops.function._factorization import svd
from msir.ops.function._joining import unstack
from msir.ops.function._shape import movedim
from msir.ops.function._solving import inverse
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.functions.creation import as_shape, iota
from msir.runtime.functions.promotion import as_tensor, promote, to_float, widened
from msir.runtime.functions.reduction import axes_of, first_max, first_min
from msir.runtime.tensor import Axis, Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "addmm", "addmv", "baddbmm", "batch_dot", "bmm", "cdist", "cosine_similarity", "cross", "dist",
    "dot", "einsum", "ger", "inner", "kron", "matmul", "matrix_norm", "matrix_power", "mm", "mv",
    "norm", "outer", "tensor_dot", "vector_norm",
]  # fmt: skip


def _check_ranks(name: str, ranks: Shape, *operands: Tensor) -> None:
    if tuple(x.ndim for x in operands) != ranks:
        raise ValueError(
            f"{name} needs ranks {ranks}, got shapes {tuple(x.shape for x in operands)}"
        )


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("mm", (2, 2), input, mat2)
    return matmul(input, mat2)


def mv(mat: Tensor, vec: Tensor) -> Tensor:
    _check_ranks("mv", (2, 1), mat, vec)
    return matmul(mat, vec)


def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    return apply(ge.BatchMatMul, *promote(input_x, mat2))


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _check_ranks("outer", (1, 1), input, vec2)
    return input[:, None] * vec2


ger = outer


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return f.add(input * beta, mm(mat1, mat2) * alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return f.add(input * beta, mv(mat, vec) * alpha)


def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return f.add(input * beta, bmm(batch1, batch2) * alpha)


def tensor_dot(x1: Tensor, x2: Tensor, axes: Any) -> Tensor:
    """Sum products over the last `axes` axes of `x1` and the first of `x2`, or over two lists."""
    named = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = (
        normal_axes(as_shape(own), x.ndim) for own, x in zip(named, (x1, x2), strict=True)
    )
    inner = [x1.shape[axis] for axis in left]
    if inner != [x2.shape[axis] for axis in right]:
        raise ValueError(
            f"axes {left} of shape {x1.shape} do not match axes {right} of shape {x2.shape}"
        )
    rows, columns = reduced(x1.shape, left, False), reduced(x2.shape, right, False)
    a = x1.transpose((*(axis for axis in range(x1.ndim) if axis not in left), *left))
    b = x2.transpose((*right, *(axis for axis in range(x2.ndim) if axis not in right)))
    product = matmul(a.reshape(prod(rows), prod(inner)), b.reshape(prod(inner), prod(columns)))
    return product.reshape(rows + columns)


def dot(input: Tensor, other: Tensor) -> Tensor:
    """NumPy's `dot`."""
    if not input.ndim or not other.ndim:
        return input * other
    return tensor_dot(input, other, (-1, -min(other.ndim, 2)))


def batch_dot(x1: Tensor, x2: Tensor, axes: Any = None) -> Tensor:
    """`tensor_dot` over one axis of each, for each pair of the batch. Two vectors give shape (1,)."""
    if axes is None:
        axes = (x1.ndim - 1, max(x2.ndim - 2, 1))
    left, right = (axes, axes) if isinstance(axes, int) else axes
    if 0 in (normal_axis(left, x1.ndim), normal_axis(right, x2.ndim)) or x1.shape[0] != x2.shape[0]:
        raise ValueError(f"batch_dot cannot sum axes {axes} of shapes {x1.shape} and {x2.shape}")
    a, b = movedim(x1, left, -1), movedim(x2, right, 1)
    product = matmul(a.reshape(a.shape[0], -1, a.shape[-1]), b.reshape((*b.shape[:2], -1)))
    return product.reshape((a.shape[0], *(a.shape[1:-1] + b.shape[2:] or (1,))))


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensor_dot(input, other, (-1, -1)) if input.ndim and other.ndim else input * other


def einsum(equation: str, *operands: Tensor) -> Tensor:
    return apply(ge.Einsum, tuple(promote(*operands)), equation=equation, N=len(operands))


def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    coarse = input.reshape([n for extent in left for n in (extent, 1)])
    fine = other.reshape([n for extent in right for n in (1, extent)])
    return (coarse * fine).reshape([a * b for a, b in zip(left, right)])


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Along `dim`, or else the first axis of extent 3."""
    shape = broadcast(input.shape, other.shape)
    if dim is None and 3 in shape:
        dim = shape.index(3)
    if dim is None or any(x.shape[normal_axis(dim, x.ndim)] != 3 for x in (input, other)):
        raise ValueError(
            f"cross needs an axis of extent 3, got shapes {input.shape} and {other.shape}"
        )
    a, b = (unstack(x.broadcast_to(shape), dim) for x in (input, other))
    return shapes.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], dim)


def matrix_power(input: Tensor, n: int) -> Tensor:
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise ValueError(f"matrix_power needs square matrices, got shape {input.shape}")
    if n < 0:
        return matrix_power(inverse(input), -n)
    if n == 0:
        order = iota(input.shape[-1])
        return (order[:, None] == order).astype(input.dtype).broadcast_to(input.shape)
    if n == 1:
        return input.copy()
    even = matrix_power(input @ input, n // 2)
    return even @ input if n % 2 else even


def _first_extreme(x: Tensor, is_largest: bool, axis: Any, keepdims: bool) -> Tensor:
    """The maximum or the minimum. In a tie, the first element gets the gradient."""
    axes = axes_of(x, axis)
    y = x
    for each in reversed(axes):
        y = (first_max if is_largest else first_min)(y, each, True)
    return y.reshape(reduced(x.shape, axes, keepdims))


def vector_norm(
    x: Tensor,
    ord: float = 2,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    x = to_float(as_tensor(x, dtype))
    size = abs(widened(x))
    if ord in (inf, -inf):
        result = _first_extreme(size, ord > 0, axis, keepdims)
    elif ord in (0, 1):
        result = (size if ord else (size != 0).astype(size.dtype)).sum(axis, None, keepdims)
    else:
        total = (size**ord).sum(axis, None, keepdims)
        # The derivative of the root is infinite at 0, where the gradient of a norm is defined as 0.
        safe = f.where(total == 0, 1, total)
        root = f.sqrt(safe) if ord == 2 else safe ** (1 / ord)
        result = f.where(total == 0, 0 if ord > 0 else inf, root)
    return result.astype(x.dtype) if x.dtype.is_float else result


def matrix_norm(
    A: Tensor,
    ord: Any = "fro",
    axis: Sequence[int] = (-2, -1),
    keepdims: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    x = to_float(as_tensor(A, dtype))
    rows, columns = normal_axes(axis, x.ndim)
    if ord == "fro":
        return vector_norm(x, 2, axis, keepdims)
    if ord in (2, -2, "nuc"):
        values: Tensor = svd(movedim(x, (rows, columns), (-2, -1)), compute_uv=False)
        size = values.sum(-1) if ord == "nuc" else values[..., 0 if ord > 0 else -1]
        return size.reshape(reduced(x.shape, (rows, columns), keepdims))
    if ord not in (1, -1, inf, -inf):
        raise ValueError(f"there is no matrix norm of order {ord!r}")
    sums = abs(x).sum(rows if abs(ord) == 1 else columns, None, True)
    return _first_extreme(sums, ord > 0, axis, keepdims)


def norm(
    A: Tensor,
    ord: Any = None,
    dim: Axis = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm over one axis, or a matrix norm over two. By default, the root of the squares."""
    axes = axes_of(A, dim)
    if ord is None:
        return vector_norm(A, 2, axes, keepdim, dtype=dtype)
    if isinstance(ord, str) and len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} needs two axes, got {len(axes)}")
    # As in MindSpore, 2.0 is the root of the squares, and only the int 2 the spectral norm.
    by_element = isinstance(ord, float) and abs(ord) not in (1, inf)
    if len(axes) == 2 and not by_element:
        return matrix_norm(A, ord, axes, keepdim, dtype=dtype)
    return vector_norm(A, ord, axes, keepdim, dtype=dtype)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm(input - other, p)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
    return vector_norm(x1.expand_dims(-2) - x2.expand_dims(-3), p, -1)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: Any = 1e-8) -> Tensor:
    axis = normal_axis(dim, max(x1.ndim, x2.ndim)) - max(x1.ndim, x2.ndim)
    lengths = vector_norm(x1, 2, axis) * vector_norm(x2, 2, axis)
    return (x1 * x2).sum(axis) / f.maximum(lengths, eps)
