"""Primitives that combine the elements along some axes."""

from msir.dialects import ge
from msir.runtime.cell import Primitive
from msir.runtime.functions import reduction
from msir.runtime.tensor import Axis, Tensor

__all__ = ["ReduceSum"]


class ReduceSum(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axis = ()) -> Tensor:
        return reduction.reduce(ge.ReduceSum, x, axis, self.keep_dims)
