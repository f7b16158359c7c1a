"""Small pieces of arithmetic as Cells."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer.activation import _Plain
from msir.runtime.tensor import Tensor

__all__ = [
    "ClipByNorm", "L1Regularizer", "MatDet", "MatInverse", "MatMul", "Moments", "Norm",
    "ReduceLogSumExp", "Roll", "Tril", "Triu",
]  # fmt: skip


class MatMul(Cell):
    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        x1 = x1.swapaxes(-1, -2) if self.transpose_x1 and x1.ndim > 1 else x1
        x2 = x2.swapaxes(-1, -2) if self.transpose_x2 and x2.ndim > 1 else x2
        return x1 @ x2


class ClipByNorm(Cell):
    """Scales `x` down so that its L2 norm over `axis` is at most `clip_norm`."""

    def __init__(self, axis: Any = None) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor, clip_norm: Any) -> Tensor:
        x = x.astype(F32)
        squares = ops.square(x).sum(self.axis, keepdims=True)
        # The maximum comes first so that the root, and its gradient, never see zero.
        norm = ops.sqrt(ops.maximum(squares, clip_norm * clip_norm))
        return ops.div(x * clip_norm, norm).reshape(x.shape)


class Norm(Cell):
    def __init__(self, axis: Any = (), keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Tensor) -> Tensor:
        return ops.sqrt(ops.square(x).sum(self.axis, keepdims=self.keep_dims))


class Moments(Cell):
    """The mean and the variance."""

    def __init__(self, axis: Any = None, keep_dims: bool | None = None) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, bool(keep_dims)

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.mean(self.axis, self.keep_dims), x.var(self.axis, keepdims=self.keep_dims)


class Tril(_Plain):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.tril(x, k)


class Triu(_Plain):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.triu(x, k)


class ReduceLogSumExp(Cell):
    def __init__(self, axis: Any, keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Tensor) -> Tensor:
        return ops.logsumexp(x, self.axis, self.keep_dims)


class MatInverse(_Plain):
    def construct(self, a: Tensor) -> Tensor:
        return ops.inverse(a)


class MatDet(_Plain):
    def construct(self, a: Tensor) -> Tensor:
        return ops.det(a)


class Roll(Cell):
    def __init__(self, shift: Any, axis: Any) -> None:
        super().__init__()
        self.shift, self.axis = shift, axis

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.roll(input_x, self.shift, self.axis)


class L1Regularizer(Cell):
    def __init__(self, scale: float) -> None:
        super().__init__()
        _checks.positive(scale=scale)
        self.scale = scale

    def construct(self, weights: Tensor) -> Tensor:
        return abs(weights.astype(F32)).sum() * self.scale
