"""Stochastic gradient descent, plain and averaged."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.experimental.optim.optimizer import Gradients, Group, _Stepper
from msir.nn.optim.optimizer import _stored
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused_update

__all__ = ["ASGD", "SGD"]


@fused_update
def _sgd(
    parameter: Parameter,
    gradient: Tensor,
    accum: Parameter,
    fresh: Parameter,
    rate: Tensor,
    momentum: float,
    dampening: float,
    uses_nesterov: bool,
) -> None:
    if momentum:
        continued = accum * momentum + gradient * (1 - dampening)
        velocity = _stored(accum, ops.where(fresh > 0, gradient, continued))
        ops.assign(fresh, ops.zeros_like(fresh))
        gradient = gradient + velocity * momentum if uses_nesterov else velocity
    ops.assign_sub(parameter, rate * gradient)


class SGD(_Stepper):
    _slots = ("accum", "stat")
    _counter_name = None

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("nesterov needs a positive momentum and no dampening")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _initial(self, slot: str, parameter: Parameter, group: Group) -> Tensor:
        # `stat` is 1 until the first step with momentum, which takes the whole gradient.
        return ops.ones_like(parameter) if slot == "stat" else ops.zeros_like(parameter)

    def construct(self, gradients: Gradients) -> bool:
        for group, parameter, gradient, accum, fresh in self._members(gradients):
            constants = group["momentum"], group["dampening"], group["nesterov"]
            _sgd(parameter, gradient, accum, fresh, group["lr"], *constants)
        return True


class ASGD(_Stepper):
    """`ax` holds the average of each Parameter since step `t0`."""

    _slots = ("ax", "eta", "mu")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lambd=lambd,
            alpha=alpha,
            t0=t0,
            weight_decay=weight_decay,
            maximize=maximize,
        )

    def _initial(self, slot: str, parameter: Parameter, group: Group) -> Tensor:
        return ops.zeros_like(parameter) if slot == "ax" else Tensor(1, F32)

    def construct(self, gradients: Gradients) -> bool:
        step = self._count_step()
        for group, parameter, gradient, average, eta, mu in self._members(gradients):
            rate, decay = ops.where(step == 1, group["lr"], eta), group["lambd"]
            moved = _stored(parameter, parameter * (1 - decay * rate) - rate * gradient)
            ops.assign_add(average, (moved - average) * mu)
            ops.assign(eta, group["lr"] / (1 + decay * group["lr"] * step) ** group["alpha"])
            ops.assign(mu, 1 / ops.maximum(step - group["t0"], 1))
        return True
