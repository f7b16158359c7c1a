"""Adam and its variants."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.optim.optimizer import Gradients, Optimizer, _blend, _decayed, _scalar, _stored
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused_update

__all__ = ["AdaMax", "Adam", "AdamOffload", "AdamWeightDecay", "LazyAdam"]

Betas = tuple[float, float]


class _TwoMoments(Optimizer):
    def _set_constants(self, beta1: float, beta2: float, eps: float) -> None:
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise ValueError(f"beta1 and beta2 must be in [0, 1), got {beta1} and {beta2}")
        _checks.positive(eps=eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps


def _track(mean: Any, square: Any, gradient: Tensor, betas: Betas) -> tuple[Tensor, Tensor]:
    return _blend(mean, gradient, betas[0]), _blend(square, gradient * gradient, betas[1])


@fused_update
def _adam(
    parameter: Parameter,
    gradient: Tensor,
    rate: Tensor,
    mean: Tensor,
    square: Tensor,
    largest: Parameter | None,
    correction: Tensor,
    betas: Betas,
    eps: float,
    uses_nesterov: bool,
) -> None:
    mean, square = _track(mean, square, gradient, betas)
    if largest is not None:
        square = _stored(largest, ops.maximum(largest, square))
    if uses_nesterov:
        mean = mean * betas[0] + gradient * (1 - betas[0])
    ops.assign_sub(parameter, rate * correction * mean / (ops.sqrt(square) + eps))


@fused_update
def _adam_weight_decay(
    parameter: Parameter,
    gradient: Tensor,
    rate: Tensor,
    mean: Tensor,
    square: Tensor,
    decay: Tensor | None,
    betas: Betas,
    eps: float,
) -> None:
    mean, square = _track(mean, square, gradient, betas)
    update = mean / (ops.sqrt(square) + eps)
    ops.assign_sub(parameter, rate * _decayed(update, parameter, decay))


class Adam(_TwoMoments):
    """`use_locking` and `use_offload` concern devices, and `use_lazy` sparse gradients alone."""

    _power_shape: tuple[int, ...] = ()

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        *,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_constants(beta1, beta2, eps)
        if use_nesterov and use_amsgrad:
            raise ValueError("Adam cannot combine use_nesterov and use_amsgrad")
        self.use_nesterov, self.use_amsgrad = use_nesterov, use_amsgrad
        self.beta1_power, self.beta2_power = (
            _scalar(f"beta{n}_power", ops.ones(self._power_shape)) for n in (1, 2)
        )
        self.moment1, self.moment2 = self._state("moment1"), self._state("moment2")
        self.vhat = self._state("vhat") if use_amsgrad else self.moment2

    def construct(self, gradients: Gradients) -> bool:
        steps = self._begin_step(gradients, self.moment1, self.moment2, self.vhat)
        ops.assign(self.beta1_power, self.beta1_power * self.beta1)
        ops.assign(self.beta2_power, self.beta2_power * self.beta2)
        correction = (ops.sqrt(1 - self.beta2_power) / (1 - self.beta1_power)).reshape(())
        constants = (self.beta1, self.beta2), self.eps, self.use_nesterov
        for parameter, gradient, rate, mean, square, largest in steps:
            moments = mean, square, largest if self.use_amsgrad else None
            _adam(parameter, gradient, rate, *moments, correction, *constants)
        return True


class LazyAdam(Adam):
    """It differs from Adam only for sparse gradients, and gradients are always dense here."""

    _power_shape = (1,)


class AdamOffload(LazyAdam):
    """Adam with its moments in the host's memory, which is where they always are."""


class AdamWeightDecay(_TwoMoments):
    """The decay bypasses the moments, whose bias is not corrected."""

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_constants(beta1, beta2, eps)
        self.moments1, self.moments2 = self._state("adam_m"), self._state("adam_v")

    def construct(self, gradients: Gradients) -> bool:
        states = self.moments1, self.moments2, self._decays()
        steps = self._begin_step(gradients, *states, add_decay=False)
        betas = self.beta1, self.beta2
        for parameter, gradient, rate, mean, square, decay in steps:
            _adam_weight_decay(parameter, gradient, rate, mean, square, decay, betas, self.eps)
        return True


class AdaMax(_TwoMoments):
    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_constants(beta1, beta2, eps)
        self.beta1_power = _scalar("beta1_power", [1])
        self.moment1, self.moment2 = self._state("moment1"), self._state("moment2")

    def construct(self, gradients: Gradients) -> bool:
        steps = self._begin_step(gradients, self.moment1, self.moment2)
        ops.assign(self.beta1_power, self.beta1_power * self.beta1)
        for parameter, gradient, rate, mean, peak in steps:
            mean = _blend(mean, gradient, self.beta1)
            peak = _stored(peak, ops.maximum(peak * self.beta2, abs(gradient)))
            ops.assign_sub(parameter, rate / (1 - self.beta1_power) * mean / (peak + self.eps))
        return True
