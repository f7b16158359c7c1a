"""Stochastic gradient descent."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _scalar
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, control, is_constant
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
        self._starts_plain = not momentum
        self.dampening, self.nesterov = dampening, nesterov
        # `stat` is 1 until the first step with momentum, which takes the whole gradient.
        self.accum, self.stat = self._state("accum"), self._state("stat", 1)

    def construct(self, gradients: Gradients) -> bool:
        steps = self._begin_step(gradients, self.accum, self.stat)
        if is_constant(self.momentum) or not self._starts_plain:
            self._descend(steps, is_plain=is_constant(self.momentum) and not self.momentum)
        else:
            self._branch(steps.members)
            steps.finish()
        return True

    def _descend(self, steps: Iterable[Sequence[Any]], is_plain: bool) -> None:
        for parameter, gradient, rate, accum, fresh in steps:
            if is_plain:
                _descend(parameter, gradient, rate)
            else:
                constants = self.momentum, self.dampening, self.nesterov
                _descend_with_momentum(parameter, gradient, rate, accum, fresh, *constants)

    def _branch(self, steps: Sequence[Sequence[Any]]) -> None:
        """A program may assign a momentum later. Until then, compiled code leaves the state alone."""

        def written(steps: Sequence[Sequence[Tensor]]) -> list[Tensor]:
            return [x for parameter, _, _, *state in steps for x in (parameter, *state)]

        def arm(is_plain: bool) -> list[Tensor]:
            copies = [[Tensor.copy(x) for x in step] for step in steps]
            self._descend(copies, is_plain)
            return written(copies)

        values = control.cond(self.momentum == 0, partial(arm, True), partial(arm, False))
        for target, value in zip(written(steps), values):
            ops.assign(target, value)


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
