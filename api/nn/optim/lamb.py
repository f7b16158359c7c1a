"""Lamb."""

from collections.abc import Iterable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn.optim.adam import Betas, _track, _TwoMoments
from msir.nn.optim.optimizer import Gradients, _decayed
from msir.runtime.functions.collectives import all_reduce
from msir.runtime.functions.promotion import widened
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused_update

__all__ = ["Lamb"]


def _norm(x: Tensor, is_part: bool = False) -> Tensor:
    total = ops.square(widened(x)).sum()
    return ops.sqrt(all_reduce(total) if is_part else total)


class Lamb(_TwoMoments):
    """Adam, with each Parameter's step scaled to that Parameter's norm."""

    def __init__(
        self,
        params: Iterable[Any],
        learning_rate: Any,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_constants(beta1, beta2, eps)
        self.params = self.parameters
        self.moments1, self.moments2 = self._state("lamb_m"), self._state("lamb_v")

    def construct(self, gradients: Gradients) -> bool:
        states = self.moments1, self.moments2, self._decays()
        steps = self._begin_step(gradients, *states, add_decay=False)
        count = self.global_step.astype(F32).reshape(())
        constants = (self.beta1, self.beta2), self.eps, self.use_parallel
        for parameter, gradient, rate, mean, square, decay in steps:
            _lamb(parameter, gradient, rate, mean, square, decay, count, *constants)
        return True


@fused_update
def _lamb(
    parameter: Parameter,
    gradient: Tensor,
    rate: Tensor,
    mean: Tensor,
    square: Tensor,
    decay: Tensor | None,
    count: Tensor,
    betas: Betas,
    eps: float,
    is_part: bool,
) -> None:
    mean, square = _track(mean, square, gradient, betas)
    direction, spread = mean / (1 - betas[0] ** count), square / (1 - betas[1] ** count)
    update = _decayed(direction / (ops.sqrt(spread) + eps), parameter, decay)
    size, length = _norm(parameter, is_part), _norm(update, is_part)
    trust = ops.where((size > 0) & (length > 0), size / length, 1)
    ops.assign_sub(parameter, rate * trust * update)
