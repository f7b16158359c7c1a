"""Learning rates as Cells, which an optimizer calls with the number of steps that it has made."""

import math

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.tensor import Tensor

__all__ = [
    "CosineDecayLR",
    "ExponentialDecayLR",
    "InverseDecayLR",
    "LearningRateSchedule",
    "NaturalExpDecayLR",
    "PolynomialDecayLR",
    "WarmUpLR",
]


class LearningRateSchedule(Cell):
    """A subclass computes the rate in `construct(global_step)`."""

    def __init__(self) -> None:
        super().__init__()


class _Decay(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        _checks.positive(learning_rate=learning_rate, decay_rate=decay_rate)
        _checks.sizes(decay_steps=decay_steps)
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.is_stair = decay_steps, is_stair

    def _periods(self, global_step: Tensor) -> Tensor:
        periods = ops.cast(global_step, F32) / self.decay_steps
        return ops.floor(periods) if self.is_stair else periods


class ExponentialDecayLR(_Decay):
    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * self.decay_rate ** self._periods(global_step)


class InverseDecayLR(_Decay):
    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(global_step))


class NaturalExpDecayLR(_Decay):
    def construct(self, global_step: Tensor) -> Tensor:
        elapsed = self._periods(global_step) * self.decay_steps
        return self.learning_rate * ops.exp(-self.decay_rate * elapsed)


def _progress(global_step: Tensor, steps: int) -> Tensor:
    return ops.minimum(ops.cast(global_step, F32), steps) / steps


class CosineDecayLR(LearningRateSchedule):
    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        if not 0 <= min_lr < max_lr:
            raise ValueError(f"CosineDecayLR needs 0 <= min_lr < max_lr, got {min_lr} and {max_lr}")
        _checks.sizes(decay_steps=decay_steps)
        self.min_lr, self.max_lr, self.decay_steps = min_lr, max_lr, decay_steps

    def construct(self, global_step: Tensor) -> Tensor:
        share = (1 + ops.cos(math.pi * _progress(global_step, self.decay_steps))) / 2
        return self.min_lr + (self.max_lr - self.min_lr) * share


class PolynomialDecayLR(LearningRateSchedule):
    """With `update_decay_steps`, the end moves on by `decay_steps` whenever it is passed."""

    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        _checks.positive(learning_rate=learning_rate, power=power)
        _checks.not_negative(end_learning_rate=end_learning_rate)
        _checks.sizes(decay_steps=decay_steps)
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps, self.update_decay_steps = decay_steps, update_decay_steps
        self.power = power

    def construct(self, global_step: Tensor) -> Tensor:
        if self.update_decay_steps:
            periods = ops.cast(global_step, F32) / self.decay_steps
            progress = periods / ops.maximum(ops.ceil(periods), 1)
        else:
            progress = _progress(global_step, self.decay_steps)
        share = (1 - progress) ** self.power
        return self.end_learning_rate + (self.learning_rate - self.end_learning_rate) * share


class WarmUpLR(LearningRateSchedule):
    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        _checks.not_negative(learning_rate=learning_rate)
        _checks.sizes(warmup_steps=warmup_steps)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * _progress(global_step, self.warmup_steps)
