"""Layer-wise adaptive rate scaling."""

from collections.abc import Callable
from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.optim.optimizer import Gradients, Optimizer
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = ["LARS"]


def _is_scaled_by_default(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Cell):
    """Scales each gradient by the ratio of its weight's norm to its own, and then runs `optimizer`.

    It takes over that optimizer's weight decay and loss scale.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_scaled_by_default,
    ) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"LARS wraps an nn.Optimizer, got {type(optimizer).__name__}")
        _checks.positive(epsilon=epsilon, coefficient=coefficient)
        self.epsilon, self.coefficient, self.use_clip = epsilon, coefficient, use_clip
        self.opt, self.lars_flag = optimizer, tuple(map(lars_filter, optimizer.parameters))
        self.loss_scale = optimizer.loss_scale
        optimizer._applies_decay_and_scale = False

    @property
    def parameters(self) -> ParameterTuple:
        return self.opt.parameters

    @property
    def learning_rate(self) -> Any:
        return self.opt.learning_rate

    @property
    def global_step(self) -> Parameter:
        return self.opt.global_step

    def get_lr(self) -> Any:
        return call(self.opt.get_lr)

    def construct(self, gradients: Gradients) -> Any:
        rate = self.get_lr()
        rates = rate if self.opt.is_group_lr else [rate] * len(self.parameters)
        rows = zip(
            self.parameters, self.opt._checked(gradients), rates, self.opt._decays(), self.lars_flag
        )
        return call(self.opt, tuple(self._scaled(*row) for row in rows))

    def _scaled(
        self,
        weight: Parameter,
        gradient: Tensor,
        rate: Tensor,
        scaled_decay: Tensor | None,
        is_scaled: bool,
    ) -> Tensor:
        gradient = widened(gradient) / self.loss_scale
        if not is_scaled:
            return gradient
        decay = 0 if scaled_decay is None else scaled_decay / self.loss_scale
        size, slope = (ops.sqrt(ops.square(widened(x)).sum()) for x in (weight, gradient))
        trust = self.coefficient * size / (slope + decay * size + self.epsilon)
        trust = ops.where((size > 0) & (slope > 0), trust, 1)
        if self.use_clip:
            trust = ops.minimum(trust / rate, 1)
        return (gradient + decay * weight) * trust
