"""Gradient descent with momentum."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _scalar
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused_update

__all__ = ["Momentum"]


class Momentum(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any,
        momentum: float,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(momentum=momentum)
        self.momentum, self.use_nesterov = _scalar("momentum", momentum), use_nesterov
        self.params, self.moments = self.parameters, self._state("moments")

    def construct(self, gradients: Gradients) -> bool:
        for parameter, gradient, rate, moment in self._begin_step(gradients, self.moments):
            _momentum(parameter, gradient, rate, moment, self.momentum, self.use_nesterov)
        return True


@fused_update
def _momentum(
    parameter: Parameter,
    gradient: Tensor,
    rate: Tensor,
    moment: Parameter,
    momentum: Tensor,
    uses_nesterov: bool,
) -> None:
    ops.assign(moment, moment * momentum + gradient)
    step = gradient + moment * momentum if uses_nesterov else moment
    ops.assign_sub(parameter, rate * step)
