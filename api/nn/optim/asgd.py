"""Averaged stochastic gradient descent."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn.optim.optimizer import Gradients, Optimizer, _scalar, _stored
from msir.runtime.parameter import ParameterTuple

__all__ = ["ASGD"]


class ASGD(Optimizer):
    """`ax` holds the average of each Parameter since step `t0`."""

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self.lambd, self.alpha, self.t0 = lambd, alpha, t0
        self.mu = ParameterTuple(_scalar(f"mu_{p.name}", 1) for p in self.parameters)
        self.eta = ParameterTuple(_scalar(f"eta_{p.name}", 0) for p in self.parameters)
        self.ax = self._state("ax_")

    def construct(self, gradients: Gradients) -> bool:
        steps = self._begin_step(gradients, self.ax, self.eta, self.mu)
        step = self.global_step.astype(F32).reshape(())
        for parameter, gradient, rate, average, eta, mu in steps:
            length = ops.where(step == 1, rate, eta)
            moved = _stored(parameter, parameter * (1 - self.lambd * length) - length * gradient)
            ops.assign_add(average, (moved - average) * mu)
            ops.assign(eta, rate / (1 + self.lambd * rate * step) ** self.alpha)
            ops.assign(mu, 1 / ops.maximum(step - self.t0, 1))
        return True
