"""Gradient descent with momentum."""

from collections.abc import Iterable, Sequence

from msir import ops
from msir.nn.optim.optimizer import Optimizer
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Momentum"]


class Momentum(Optimizer):
    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: float,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum, self.use_nesterov = momentum, use_nesterov
        self.moments = self._state("moments")

    def construct(self, gradients: Sequence[Tensor]) -> None:
        for parameter, moment, gradient in zip(
            self.parameters, self.moments, self._begin_step(gradients)
        ):
            ops.assign(moment, moment * self.momentum + gradient)
            ops.assign_sub(
                parameter,
                self.learning_rate
                * (gradient + moment * self.momentum if self.use_nesterov else moment),
            )
