"""Adagrad and Adadelta."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _blend, _stored
from msir.runtime.functions.promotion import widened

__all__ = ["Adadelta", "Adagrad"]


class Adagrad(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(accum=accum)
        self.accum, self.update_slots = self._state("accum", accum), update_slots

    def construct(self, grads: Gradients) -> bool:
        for parameter, gradient, rate, total in self._begin_step(grads, self.accum):
            if self.update_slots:
                total = _stored(total, total + gradient * gradient)
            # With an `accum` of 0, an element that has had no gradient yet would get 0 / 0.
            step = ops.where(gradient == 0, 0, rate * gradient / ops.sqrt(total))
            ops.assign_sub(parameter, step)
        return True


class Adadelta(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.fractions(rho=rho)
        _checks.not_negative(epsilon=epsilon)
        self.rho, self.epsilon = rho, epsilon
        self.accum, self.accum_update = self._state("accum"), self._state("accum_update")

    def construct(self, grads: Gradients) -> bool:
        steps = self._begin_step(grads, self.accum, self.accum_update)
        for parameter, gradient, rate, square, moved in steps:
            square = _blend(square, gradient * gradient, self.rho)
            update = gradient * ops.sqrt((widened(moved) + self.epsilon) / (square + self.epsilon))
            _blend(moved, update * update, self.rho)
            ops.assign_sub(parameter, rate * update)
        return True
