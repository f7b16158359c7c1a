"""Optimizers with an L1 penalty, which sets weights to exactly zero."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _stored
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor

__all__ = ["FTRL", "ProximalAdagrad"]


def _shrunk(x: Tensor, amount: Any) -> Tensor:
    return ops.sign(x) * ops.maximum(abs(x) - amount, 0)


class FTRL(Optimizer):
    _spared_names = ()

    def __init__(
        self,
        params: Iterable[Any],
        initial_accum: float = 0.1,
        learning_rate: Any = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(initial_accum=initial_accum, l1=l1, l2=l2)
        if lr_power > 0:
            raise ValueError(f"lr_power cannot be positive, got {lr_power}")
        self.lr_power, self.l1, self.l2 = lr_power, l1, l2
        self.moments, self.linear = self._state("moments", initial_accum), self._state("linear")

    def construct(self, grads: Gradients) -> bool:
        for parameter, gradient, rate, total, linear in self._begin_step(
            grads, self.moments, self.linear
        ):
            before = widened(total) ** -self.lr_power
            after = _stored(total, total + gradient * gradient) ** -self.lr_power
            linear = _stored(linear, linear + gradient - (after - before) / rate * parameter)
            solution = -_shrunk(linear, self.l1) / (after / rate + 2 * self.l2)
            ops.assign(parameter, ops.where(abs(linear) <= self.l1, 0, solution))
        return True


class ProximalAdagrad(Optimizer):
    def __init__(
        self,
        params: Iterable[Any],
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _checks.not_negative(accum=accum, l1=l1, l2=l2)
        self.accum, self.l1, self.l2 = self._state("accum", accum), l1, l2

    def construct(self, grads: Gradients) -> bool:
        for parameter, gradient, rate, total in self._begin_step(grads, self.accum):
            total = _stored(total, total + gradient * gradient)
            length = ops.where(total == 0, 0, rate / ops.sqrt(total))
            moved = _shrunk(parameter - length * gradient, length * self.l1)
            ops.assign(parameter, moved / (1 + length * self.l2))
        return True
