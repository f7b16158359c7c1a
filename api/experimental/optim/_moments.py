"""Adam and its variants."""

import math
from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.experimental.optim.optimizer import Gradients, Group, _Stepper
from msir.nn.optim.optimizer import _blend, _stored
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused_update

__all__ = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam"]

Betas = tuple[float, float]


def _unbiasing(beta: float, step: Tensor) -> Tensor:
    """1 - beta**step, which a subtraction in float32 would leave with four digits."""
    return -ops.expm1(step * math.log(beta)) if beta else ops.ones_like(step)


def _averages(
    betas: Betas, gradient: Tensor, mean: Parameter, square: Parameter
) -> tuple[Tensor, Tensor]:
    beta1, beta2 = betas
    return _blend(mean, gradient, beta1), _blend(square, gradient * gradient, beta2)


@fused_update
def _adam(
    parameter: Parameter,
    gradient: Tensor,
    mean: Parameter,
    square: Parameter,
    largest: Parameter | None,
    step: Tensor,
    rate: Tensor,
    betas: Betas,
    eps: float,
    decay: float,
) -> None:
    first, second = (_unbiasing(beta, step) for beta in betas)
    average, spread = _averages(betas, gradient, mean, square)
    if largest is not None:
        spread = _stored(largest, ops.maximum(largest, spread))
    update = average / (ops.sqrt(spread) / ops.sqrt(second) + eps) / first
    if decay:
        update = update + widened(parameter) * decay
    ops.assign_sub(parameter, rate * update)


class Adam(_Stepper):
    _slots = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _counter_name = "state_step"
    _decay_is_decoupled = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )

    def construct(self, gradients: Gradients) -> bool:
        step, members = self._count_step(), self._members(gradients, not self._decay_is_decoupled)
        for group, parameter, gradient, mean, square, largest in members:
            decay = group["weight_decay"] if self._decay_is_decoupled else 0
            moments = mean, square, largest if group["amsgrad"] else None
            _adam(
                parameter,
                gradient,
                *moments,
                step,
                group["lr"],
                group["betas"],
                group["eps"],
                decay,
            )
        return True


class AdamW(Adam):
    """The weight decay bypasses the moments."""

    _decay_is_decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class Adamax(_Stepper):
    _slots = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize
        )

    def construct(self, gradients: Gradients) -> bool:
        step = self._count_step()
        for group, parameter, gradient, mean, peak in self._members(gradients):
            beta1, beta2 = group["betas"]
            mean = _blend(mean, gradient, beta1)
            peak = _stored(peak, ops.maximum(peak * beta2, abs(gradient) + group["eps"]))
            ops.assign_sub(parameter, group["lr"] / _unbiasing(beta1, step) * mean / peak)
        return True


class NAdam(_Stepper):
    _slots = ("exp_avg", "exp_avg_sq", "mu_product")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
        )

    def _initial(self, slot: str, parameter: Parameter, group: Group) -> Tensor:
        return Tensor(1, F32) if slot == "mu_product" else ops.zeros_like(parameter)

    def construct(self, gradients: Gradients) -> bool:
        step = self._count_step()
        for group, parameter, gradient, mean, square, product in self._members(gradients):
            (beta1, beta2), decay = group["betas"], group["momentum_decay"]
            mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (at * decay)) for at in (step, step + 1))
            product = _stored(product, product * mu)
            mean, square = _averages(group["betas"], gradient, mean, square)
            ahead = gradient * (1 - mu) / (1 - product) + mean * next_mu / (1 - product * next_mu)
            scale = ops.sqrt(square / _unbiasing(beta2, step)) + group["eps"]
            ops.assign_sub(parameter, group["lr"] * ahead / scale)
        return True


class RAdam(_Stepper):
    _slots = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def construct(self, gradients: Gradients) -> bool:
        step = self._count_step()
        for group, parameter, gradient, mean, square in self._members(gradients):
            first, second = (_unbiasing(beta, step) for beta in group["betas"])
            mean, square = _averages(group["betas"], gradient, mean, square)
            limit = 2 / (1 - group["betas"][1]) - 1
            length = limit - 2 * step * (1 - second) / second
            variance = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            rectified = ops.sqrt(variance * second) / (ops.sqrt(square) + group["eps"])
            ops.assign_sub(
                parameter, group["lr"] * mean / first * ops.where(length > 5, rectified, 1)
            )
        return True
