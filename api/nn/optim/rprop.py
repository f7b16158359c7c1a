"""Resilient backpropagation."""

from collections.abc import Iterable, Sequence
from typing import Any

from msir import ops
from msir.nn.optim.optimizer import Gradients, Optimizer, _stored
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Rprop"]


def _resilient_step(
    parameter: Parameter,
    gradient: Tensor,
    previous: Parameter,
    size: Parameter,
    etas: Sequence[float],
    bounds: Sequence[float],
) -> None:
    """A step grows while the gradient keeps its sign. After a change of sign it shrinks, and waits."""
    agreement = gradient * previous
    grown = ops.where(agreement > 0, size * etas[1], ops.where(agreement < 0, size * etas[0], size))
    length = _stored(size, grown.clip(*bounds))
    gradient = _stored(previous, ops.where(agreement < 0, 0, gradient))
    ops.assign_sub(parameter, ops.sign(gradient) * length)


class Rprop(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        if not (0 < etas[0] < 1 < etas[1] and step_sizes[0] <= step_sizes[1]):
            raise ValueError(
                f"etas must lie on both sides of 1, and step_sizes be in order; got {etas} and {step_sizes}"
            )
        self.etas, self.step_sizes = tuple(etas), tuple(step_sizes)
        self.prev, self.step_size = self._state("prev"), self._state("step_size")

    def construct(self, gradients: Gradients) -> bool:
        is_first = ops.equal(self.global_step, 0).reshape(())
        for parameter, gradient, rate, previous, size in self._begin_step(
            gradients, self.prev, self.step_size
        ):
            ops.assign(size, ops.where(is_first, rate, size))
            _resilient_step(parameter, gradient, previous, size, self.etas, self.step_sizes)
        return True
