"""Adam."""

from collections.abc import Iterable, Sequence

from msir import ops
from msir.nn.optim.optimizer import Optimizer
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Adam"]


class Adam(Optimizer):
    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        *,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.beta1_power = Parameter(Tensor(1.0), "beta1_power", requires_grad=False)
        self.beta2_power = Parameter(Tensor(1.0), "beta2_power", requires_grad=False)
        self.moment1, self.moment2 = self._state("moment1"), self._state("moment2")

    def construct(self, gradients: Sequence[Tensor]) -> None:
        ops.assign(self.beta1_power, self.beta1_power * self.beta1)
        ops.assign(self.beta2_power, self.beta2_power * self.beta2)
        rate = self.learning_rate * ops.sqrt(1 - self.beta2_power) / (1 - self.beta1_power)
        for parameter, mean, square, gradient in zip(
            self.parameters, self.moment1, self.moment2, self._begin_step(gradients)
        ):
            ops.assign_add(mean, (gradient - mean) * (1 - self.beta1))
            ops.assign_add(square, (gradient * gradient - square) * (1 - self.beta2))
            ops.assign_sub(parameter, rate * mean / (ops.sqrt(square) + self.eps))
