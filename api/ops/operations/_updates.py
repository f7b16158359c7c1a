"""The steps of optimizers, for programs that write their own. Each updates its state in place.

Updates never race, whatever `use_locking` says.
"""

from typing import Any

from msir.common._names import refuse_options
from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.tensor import Tensor

__all__ = [
    "SGD", "Adam", "AdamNoUpdateParam", "AdamWeightDecay", "ApplyGradientDescent", "ApplyMomentum",
    "ApplyRMSProp", "FusedCastAdamWeightDecay", "FusedWeightScaleApplyMomentum",
]  # fmt: skip


def _average(mean: Tensor, decay: Any, value: Tensor) -> Tensor:
    return ops.assign(mean, mean * decay + value * (1 - decay))


class _Update(Primitive):
    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking


class ApplyGradientDescent(Primitive):
    def __init__(self) -> None:
        """Without this, stray arguments would pass unnoticed."""

    def __call__(self, var: Tensor, alpha: Any, delta: Tensor) -> Tensor:
        return ops.assign_sub(var, delta * alpha)


class ApplyMomentum(Primitive):
    def __init__(
        self, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0
    ) -> None:
        refuse_options("ApplyMomentum", gradient_scale=gradient_scale != 1)
        self.use_nesterov, self.use_locking = use_nesterov, use_locking

    def __call__(
        self,
        variable: Tensor,
        accumulation: Tensor,
        learning_rate: Any,
        gradient: Tensor,
        momentum: Any,
    ) -> Tensor:
        ops.assign(accumulation, accumulation * momentum + gradient)
        step = gradient + accumulation * momentum if self.use_nesterov else accumulation
        return ops.assign_sub(variable, step * learning_rate)


class FusedWeightScaleApplyMomentum(Primitive):
    """`loss_scale` multiplies the gradient together with its weight decay."""

    def __init__(self) -> None:
        """Without this, stray arguments would pass unnoticed."""

    def __call__(
        self,
        weight_decay: Any,
        loss_scale: Any,
        variable: Tensor,
        accumulation: Tensor,
        learning_rate: Any,
        gradient: Tensor,
        momentum: Any,
    ) -> Tensor:
        scaled = (variable * weight_decay + gradient) * loss_scale
        return ApplyMomentum()(variable, accumulation, learning_rate, scaled, momentum)


class SGD(Primitive):
    """`stat` is positive before the first step, which starts the momentum at the gradient."""

    def __init__(
        self, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False
    ) -> None:
        self.dampening, self.weight_decay, self.nesterov = dampening, weight_decay, nesterov

    def __call__(
        self,
        parameters: Tensor,
        gradient: Tensor,
        learning_rate: Any,
        accum: Tensor,
        momentum: Any,
        stat: Tensor,
    ) -> Tensor:
        gradient, is_plain = gradient + parameters * self.weight_decay, as_tensor(momentum) <= 0
        moved = ops.where(stat > 0, gradient, accum * momentum + gradient * (1 - self.dampening))
        ops.assign(accum, ops.where(is_plain, accum, moved))
        ops.assign(stat, ops.where(is_plain, stat, 0))
        step = gradient + moved * momentum if self.nesterov else moved
        return ops.assign_sub(parameters, ops.where(is_plain, gradient, step) * learning_rate)


class ApplyRMSProp(_Update):
    def __call__(
        self,
        var: Tensor,
        mean_square: Tensor,
        moment: Tensor,
        learning_rate: Any,
        grad: Tensor,
        decay: float,
        momentum: float,
        epsilon: float,
    ) -> Tensor:
        step = grad * learning_rate / ops.sqrt(_average(mean_square, decay, grad * grad) + epsilon)
        return ops.assign_sub(var, ops.assign(moment, moment * momentum + step))


class _Adam(Primitive):
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None:
        self.use_locking, self.use_nesterov = use_locking, use_nesterov

    def _change(
        self,
        m: Tensor,
        v: Tensor,
        beta1_power: Any,
        beta2_power: Any,
        lr: Any,
        beta1: Any,
        beta2: Any,
        epsilon: Any,
        gradient: Tensor,
    ) -> Tensor:
        _average(m, beta1, gradient)
        _average(v, beta2, gradient * gradient)
        direction = m * beta1 + gradient * (1 - beta1) if self.use_nesterov else m
        rate = lr * (1 - beta2_power) ** 0.5 / (1 - beta1_power)
        change: Tensor = -direction * rate / (ops.sqrt(v) + epsilon)
        return change


class AdamNoUpdateParam(_Adam):
    """Updates the moments, and gives what to add to the weight."""

    __call__ = _Adam._change


class Adam(_Adam):
    """After the weight come the inputs of `AdamNoUpdateParam`."""

    def __call__(self, var: Tensor, m: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
        return ops.assign_add(var, self._change(m, v, *args, **kwargs)), m, v


class AdamWeightDecay(_Update):
    def __call__(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        lr: Any,
        beta1: Any,
        beta2: Any,
        epsilon: Any,
        decay: Any,
        gradient: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        gradient = widened(gradient)
        _average(m, beta1, gradient)
        _average(v, beta2, gradient * gradient)
        return ops.assign_sub(var, (m / (ops.sqrt(v) + epsilon) + var * decay) * lr), m, v


class FusedCastAdamWeightDecay(_Update):
    """The inputs of `AdamWeightDecay`, and then a global norm by which to divide the gradient."""

    def __call__(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        var, m, v, lr, beta1, beta2, epsilon, decay, gradient, global_norm = inputs
        gradient = widened(gradient) / ops.where(as_tensor(global_norm) < 1e-10, 1, global_norm)
        return AdamWeightDecay()(var, m, v, lr, beta1, beta2, epsilon, decay, gradient)
