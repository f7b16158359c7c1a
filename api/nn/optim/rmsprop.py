"""RMSProp."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _blend, _stored

__all__ = ["RMSProp"]


class RMSProp(Optimizer):
    """`use_locking` concerns devices."""

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(decay=decay, momentum=momentum)
        _checks.positive(epsilon=epsilon)
        self.decay, self.momentum, self.epsilon, self.centered = decay, momentum, epsilon, centered
        self.mg = self._state("mean_grad") if centered else (None,) * len(self.parameters)
        self.ms, self.moment = self._state("mean_square", 1), self._state("moment")

    def construct(self, gradients: Gradients) -> bool:
        steps = self._begin_step(gradients, self.mg, self.ms, self.moment)
        for parameter, gradient, rate, mean, square, moment in steps:
            spread = _blend(square, gradient * gradient, self.decay)
            if self.centered:
                spread = spread - ops.square(_blend(mean, gradient, self.decay))
            step = moment * self.momentum + rate * gradient / ops.sqrt(spread + self.epsilon)
            ops.assign_sub(parameter, _stored(moment, step))
        return True
