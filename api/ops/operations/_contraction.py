"""Matrix products."""

from collections.abc import Sequence

from msir.dialects import ge
from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = ["BatchMatMul", "Cdist", "Dense", "Einsum", "Ger", "MatMul"]

Dense = plain("Dense", ops.dense)
Ger = plain("Ger", ops.ger)


class MatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        self.transpose_a, self.transpose_b = transpose_a, transpose_b

    def __call__(self, input: Tensor, mat2: Tensor) -> Tensor:
        return apply(
            ge.MatMul, input, mat2, transpose_x1=self.transpose_a, transpose_x2=self.transpose_b
        )


class BatchMatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        self.transpose_a, self.transpose_b = transpose_a, transpose_b

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        return apply(ge.BatchMatMul, x, y, adj_x1=self.transpose_a, adj_x2=self.transpose_b)


class Einsum(Primitive):
    def __init__(self, equation: str) -> None:
        self.equation = equation

    def __call__(self, x: Sequence[Tensor]) -> Tensor:
        return ops.einsum(self.equation, *x)


class Cdist(Primitive):
    def __init__(self, p: float = 2.0) -> None:
        self.p = p

    def __call__(self, x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cdist(x1, x2, self.p)
