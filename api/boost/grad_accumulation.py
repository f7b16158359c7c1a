"""Accumulating gradients over several steps."""

from collections.abc import Sequence
from typing import Any

from msir.common import Parameter, Tensor, int32
from msir.lowering.python.library_control import unless
from msir.nn.cell import Cell
from msir.ops.composite._mapping import HyperMap
from msir.runtime.tensor.graph import call

__all__ = ["GradientAccumulation", "gradient_accumulation_op", "gradient_clear_op"]


def gradient_accumulation_op(
    accumulation_step: int, cumulative_grad: Parameter, grad: Tensor
) -> Tensor:
    return cumulative_grad.set_data(cumulative_grad + grad / accumulation_step)


def gradient_clear_op(cumulative_grad: Parameter) -> Tensor:
    return cumulative_grad.set_data(0)


class GradientAccumulation(Cell):
    """Runs `optimizer` on the mean of every `max_accumulation_step` sets of gradients."""

    def __init__(self, max_accumulation_step: int, optimizer: Any) -> None:
        super().__init__(auto_prefix=False)
        self._max_accumulation_step, self.optimizer = max_accumulation_step, optimizer
        self.weights = optimizer.parameters
        self.hyper_map: Any = HyperMap()
        self._grad_accumulation: Sequence[Parameter] = self.weights.clone(
            "grad_accumulation", "zeros"
        )
        self._accumulation_step: Parameter = Parameter(
            Tensor(0, int32), "accumulation_step", requires_grad=False
        )

    def construct(self, loss: Any, grads: Sequence[Tensor]) -> Any:
        for total, gradient in zip(self._grad_accumulation, grads, strict=True):
            gradient_accumulation_op(self._max_accumulation_step, total, gradient)
        self._accumulation_step.set_data(self._accumulation_step + 1)
        unless(self._accumulation_step < self._max_accumulation_step, self._update)
        return loss

    def _update(self) -> None:
        call(self.optimizer, tuple(total.copy() for total in self._grad_accumulation))
        for total in (*self._grad_accumulation, self._accumulation_step):
            gradient_clear_op(total)
