"""Activations as Cells."""

from typing import Any

from msir import ops
from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor

__all__ = ["ReLU", "Softmax"]


class ReLU(Cell):
    def construct(self, input: Tensor) -> Tensor:
        return ops.relu(input)


class Softmax(Cell):
    def __init__(self, axis: Any = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, input: Tensor) -> Tensor:
        return ops.softmax(input, self.axis)
