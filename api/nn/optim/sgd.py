"""Stochastic gradient descent."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _scalar

__all__ = ["SGD"]


class SGD(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: Any = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(momentum=momentum, dampening=dampening)
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a positive momentum and no dampening")
        self.momentum = _scalar("momentum", momentum)
        self.dampening, self.nesterov = dampening, nesterov
        # `stat` is 1 until the first step with momentum, which takes the whole gradient.
        self.accum, self.stat = self._state("accum"), self._state("stat", 1)

    def construct(self, gradients: Gradients) -> bool:
        moves = self.momentum != 0
        steps = self._begin_step(gradients, self.accum, self.stat)
        for parameter, gradient, rate, accum, fresh in steps:
            continued = accum * self.momentum + gradient * (1 - self.dampening)
            velocity = ops.where(fresh > 0, gradient, continued)
            ops.assign(accum, ops.where(moves, velocity, accum))
            ops.assign(fresh, ops.where(moves, 0, fresh))
            if self.nesterov:
                step = gradient + accum * self.momentum
            else:
                step = ops.where(moves, accum, gradient)
            ops.assign_sub(parameter, rate * step)
        return True
