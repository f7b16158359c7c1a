"""Stochastic gradient descent."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _scalar
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.fusion import fused_update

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
        steps = self._begin_step(gradients, self.accum, self.stat)
        is_plain = is_constant(self.momentum) and not self.momentum
        for parameter, gradient, rate, accum, fresh in steps:
            if is_plain:
                _descend(parameter, gradient, rate)
            else:
                constants = self.momentum, self.dampening, self.nesterov
                _descend_with_momentum(parameter, gradient, rate, accum, fresh, *constants)
        return True


@fused_update
def _descend(parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
    ops.assign_sub(parameter, rate * gradient)


@fused_update
def _descend_with_momentum(
    parameter: Parameter,
    gradient: Tensor,
    rate: Tensor,
    accum: Parameter,
    fresh: Parameter,
    momentum: Tensor,
    dampening: float,
    uses_nesterov: bool,
) -> None:
    moves = momentum != 0
    continued = accum * momentum + gradient * (1 - dampening)
    velocity = ops.where(fresh > 0, gradient, continued)
    ops.assign(accum, ops.where(moves, velocity, accum))
    ops.assign(fresh, ops.where(moves, 0, fresh))
    step = gradient + accum * momentum if uses_nesterov else ops.where(moves, accum, gradient)
    ops.assign_sub(parameter, rate * step)
