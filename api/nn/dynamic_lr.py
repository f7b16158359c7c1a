"""Learning rates as lists, with one for each step."""

import math
from collections.abc import Sequence

from msir.nn import _checks

__all__ = [
    "cosine_decay_lr",
    "exponential_decay_lr",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "warmup_lr",
]


def _epochs(total_step: int, step_per_epoch: int) -> list[int]:
    _checks.sizes(total_step=total_step, step_per_epoch=step_per_epoch)
    return [step // step_per_epoch for step in range(total_step)]


def _periods(total_step: int, step_per_epoch: int, decay_epoch: int, is_stair: bool) -> list[float]:
    _checks.sizes(decay_epoch=decay_epoch)
    return [
        epoch // decay_epoch if is_stair else epoch / decay_epoch
        for epoch in _epochs(total_step, step_per_epoch)
    ]


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate holds up to its milestone."""
    if len(milestone) != len(learning_rates):
        raise ValueError(f"got {len(milestone)} milestones for {len(learning_rates)} rates")
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates):
        if end < max(len(rates), 1):
            raise ValueError(f"milestones must be positive and in order, got {milestone}")
        rates += [rate] * (end - len(rates))
    return rates


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    _checks.positive(learning_rate=learning_rate, decay_rate=decay_rate)
    return [
        learning_rate * decay_rate**periods
        for periods in _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    ]


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    _checks.positive(learning_rate=learning_rate, decay_rate=decay_rate)
    return [
        learning_rate / (1 + decay_rate * periods)
        for periods in _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    ]


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """The exponent counts epochs, in stairs of `decay_epoch` if `is_stair`."""
    _checks.positive(learning_rate=learning_rate, decay_rate=decay_rate)
    return [
        learning_rate * math.exp(-decay_rate * periods * decay_epoch)
        for periods in _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    ]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    if not 0 <= min_lr < max_lr:
        raise ValueError(f"cosine_decay_lr needs 0 <= min_lr < max_lr, got {min_lr} and {max_lr}")
    return [
        min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * min(periods, 1))) / 2
        for periods in _periods(total_step, step_per_epoch, decay_epoch, is_stair=False)
    ]


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    _checks.positive(learning_rate=learning_rate, power=power)
    _checks.not_negative(end_learning_rate=end_learning_rate)
    progress = (
        periods / max(math.ceil(periods), 1) if update_decay_epoch else min(periods, 1)
        for periods in _periods(total_step, step_per_epoch, decay_epoch, is_stair=False)
    )
    return [
        end_learning_rate + (learning_rate - end_learning_rate) * (1 - share) ** power
        for share in progress
    ]


def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    _checks.not_negative(learning_rate=learning_rate)
    _checks.sizes(warmup_epoch=warmup_epoch)
    return [
        learning_rate * min(epoch / warmup_epoch, 1)
        for epoch in _epochs(total_step, step_per_epoch)
    ]
