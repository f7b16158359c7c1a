"""Optimizers that scale each step by the size of past gradients."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.experimental.optim.optimizer import Gradients, Group, _Stepper
from msir.nn.optim.optimizer import _blend, _stored
from msir.nn.optim.rprop import _resilient_step
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Adadelta", "Adagrad", "RMSprop", "Rprop"]


class Adagrad(_Stepper):
    _slots = ("accum",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            maximize=maximize,
        )

    def _initial(self, slot: str, parameter: Parameter, group: Group) -> Tensor:
        return ops.full_like(parameter, group["initial_accumulator_value"])

    def construct(self, gradients: Gradients) -> bool:
        step = self._count_step()
        for group, parameter, gradient, total in self._members(gradients):
            rate = group["lr"] / (1 + (step - 1) * group["lr_decay"])
            total = _stored(total, total + gradient * gradient)
            ops.assign_sub(parameter, rate * gradient / (ops.sqrt(total) + group["eps"]))
        return True


class Adadelta(_Stepper):
    _slots = ("accum", "accum_update")
    _counter_name = None

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize
        )

    def construct(self, gradients: Gradients) -> bool:
        for group, parameter, gradient, square, moved in self._members(gradients):
            square, eps = _blend(square, gradient * gradient, group["rho"]), group["eps"]
            update = gradient * ops.sqrt((widened(moved) + eps) / (square + eps))
            _blend(moved, update * update, group["rho"])
            ops.assign_sub(parameter, group["lr"] * update)
        return True


class RMSprop(_Stepper):
    _slots = ("mean_grad", "mean_square", "moment")
    _counter_name = None

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            maximize=maximize,
        )

    def construct(self, gradients: Gradients) -> bool:
        for group, parameter, gradient, mean, square, moment in self._members(gradients):
            variance = _blend(square, gradient * gradient, group["alpha"])
            if group["centered"]:
                variance = variance - _blend(mean, gradient, group["alpha"]) ** 2
            update = gradient / (ops.sqrt(variance) + group["eps"])
            if group["momentum"]:
                update = _stored(moment, moment * group["momentum"] + update)
            ops.assign_sub(parameter, group["lr"] * update)
        return True


class Rprop(_Stepper):
    _slots = ("prev", "step_size")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Any = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    def construct(self, gradients: Gradients) -> bool:
        is_first = self._count_step() == 1
        for group, parameter, gradient, previous, size in self._members(gradients):
            ops.assign(size, ops.where(is_first, group["lr"], size))
            _resilient_step(parameter, gradient, previous, size, group["etas"], group["step_sizes"])
        return True
