"""Matrix products."""

from msir.dialects import ge
from msir.runtime.cell import Primitive
from msir.runtime.dispatch import apply
from msir.runtime.tensor import Tensor

__all__ = ["MatMul"]


class MatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        self.transpose_a, self.transpose_b = transpose_a, transpose_b

    def __call__(self, input: Tensor, mat2: Tensor) -> Tensor:
        return apply(
            ge.MatMul, input, mat2, transpose_x1=self.transpose_a, transpose_x2=self.transpose_b
        )
