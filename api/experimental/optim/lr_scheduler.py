"""Schedulers that set the rates of an optimizer's groups.

Their state is in Parameters and their choices are made by `where`, so `step` compiles once.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.experimental.optim.optimizer import Optimizer
from msir.lowering.python.library_control import unless
from msir.nn import _checks
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = [
    "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

Rates = list[Any]


def _state(value: float, name: str) -> Parameter:
    return Parameter(Tensor(value, F32), name, requires_grad=False)


def _per_group(optimizer: Optimizer, given: Any, name: str) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(values) != count:
        raise ValueError(f"{name} needs a value for each of {count} group(s), got {len(values)}")
    return values


class _Scheduler(Versioned):
    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"a scheduler takes an optimizer of experimental.optim or mint.optim, got {type(optimizer).__name__}"
            )
        self.optimizer, self.groups_num = optimizer, len(optimizer.param_groups)
        for number, group in enumerate(optimizer.param_groups):
            if not isinstance(group["lr"], Parameter):
                group["lr"] = optimizer.lrs[number].set_data(group["lr"])

    @property
    def _last_lr(self) -> list[Parameter]:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if not all(isinstance(rate, Parameter) for rate in rates):
            raise TypeError("with a scheduler, set a rate by ops.assign(group['lr'], rate)")
        return rates

    def get_last_lr(self) -> list[Tensor]:
        return [rate.value() for rate in self._last_lr]

    def _assign(self, rates: Iterable[Any]) -> None:
        for parameter, rate in zip(self._last_lr, list(rates), strict=True):
            parameter.set_data(ops.cast(rate, F32))


class LRScheduler(_Scheduler):
    """A subclass gives the rate of each group in `get_lr`, for the epoch `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"].value())
            elif "initial_lr" not in group:
                raise KeyError(f"to resume from an epoch, group {number} needs an 'initial_lr'")
        self.base_lrs = [Tensor(group["initial_lr"], F32) for group in optimizer.param_groups]
        self.last_epoch = _state(last_epoch, f"last_epoch_{type(self).__name__}")
        self.step()

    def get_lr(self) -> Rates:
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def _get_closed_form_lr(self) -> Rates:
        rates: Rates = call(self.get_lr)
        return rates

    def step(self, epoch: Any = None) -> None:
        """Go on to the next epoch, or jump to `epoch`."""
        self.last_epoch.set_data(self.last_epoch + 1 if epoch is None else epoch)
        self._assign(call(self.get_lr if epoch is None else self._get_closed_form_lr))


class _Chainable(LRScheduler):
    """Scales the present rates, so that several schedulers multiply."""

    def _factor(self, epoch: Tensor) -> Tensor:
        """The rate in `epoch`, as a share of the initial rate."""
        raise NotImplementedError

    def _ratio(self, epoch: Tensor) -> Tensor:
        before = self._factor(epoch - 1)
        return ops.where(before == 0, 1, self._factor(epoch) / before)

    def get_lr(self) -> Rates:
        epoch = self.last_epoch.value()
        ratio = ops.where(epoch == 0, self._factor(epoch), self._ratio(epoch))
        return [rate * ratio for rate in self._last_lr]

    def _get_closed_form_lr(self) -> Rates:
        return [rate * self._factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_Chainable):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _checks.sizes(step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (epoch // self.step_size)

    def _ratio(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (epoch % self.step_size == 0).astype(F32)


class ExponentialLR(StepLR):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(_Chainable):
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = tuple(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (Tensor(self.milestones, F32) <= epoch).astype(F32).sum()

    def _ratio(self, epoch: Tensor) -> Tensor:
        return self.gamma ** ops.equal(Tensor(self.milestones, F32), epoch).astype(F32).sum()


class ConstantLR(_Chainable):
    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be in (0, 1], got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return ops.where(epoch < self.total_iters, Tensor(self.factor, F32), 1)


class LinearLR(_Chainable):
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"start_factor must be in (0, 1] and end_factor in [0, 1], got {start_factor} and {end_factor}"
            )
        _checks.sizes(total_iters=total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        progress = ops.minimum(epoch / self.total_iters, 1)
        return self.start_factor * (1 - progress) + self.end_factor * progress


class PolynomialLR(_Chainable):
    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        _checks.sizes(total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Tensor:
        return (1 - ops.minimum(epoch / self.total_iters, 1)) ** self.power


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`, which gets the epoch as a Tensor."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, lr_lambda, "lr_lambda")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: Sequence[Tensor]) -> Rates:
        return [rate * call(f, self.last_epoch.value()) for rate, f in zip(rates, self.lr_lambdas)]

    def get_lr(self) -> Rates:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(LambdaLR):
    """The previous rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        return self.get_last_lr()

    def step(self, epoch: Any = None) -> None:
        super().step(epoch)
        unless(self.last_epoch <= 0, lambda: self._assign(self._scaled(self._last_lr)))


def _cosine(progress: Tensor) -> Tensor:
    return ops.cos(math.pi / 2 * progress) ** 2


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _checks.sizes(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        epoch, least = self.last_epoch, self.eta_min
        now, before = _cosine(epoch / self.T_max), _cosine((epoch - 1) / self.T_max)
        # The rate before is at its minimum, from which no ratio leads on.
        restarts = (epoch - 1 - self.T_max) % (2 * self.T_max) == 0
        moved = (
            ops.where(restarts, rate + (base - least) * now, (rate - least) * now / before + least)
            for base, rate in zip(self.base_lrs, self._last_lr)
        )
        return [ops.where(epoch == 0, old, new) for old, new in zip(self._last_lr, moved)]

    def _get_closed_form_lr(self) -> Rates:
        share = _cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * share for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """`step` takes fractions of an epoch too."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
    ) -> None:
        _checks.sizes(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: Any = None) -> None:
        super().step(epoch)
        self.last_epoch.set_data(ops.floor(self.last_epoch))

    def get_lr(self) -> Rates:
        progress = self.last_epoch % self.T_0 / self.T_0
        if self.T_mult > 1:
            # A logarithm could round a restart into the wrong period.
            periods = [
                self.T_0 * self.T_mult**n for n in range(1 + int(math.log(2**32, self.T_mult)))
            ]
            lengths = Tensor([float(period) for period in periods], F32)
            elapsed = (self.last_epoch - (ops.cumsum(lengths, 0) - lengths)) / lengths
            progress = ops.where((elapsed >= 0) & (elapsed < 1), elapsed, 0).sum()
        return [self.eta_min + (base - self.eta_min) * _cosine(progress) for base in self.base_lrs]


class CyclicLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: Any,
        max_lr: Any,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[Tensor], Any] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            _checks.one_of(("triangular", "triangular2", "exp_range"), mode=mode)
        _checks.one_of(("cycle", "iterations"), scale_mode=scale_mode)
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.step_size_up = step_size_up
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.max_lrs = _per_group(optimizer, max_lr, "max_lr")
        for group, rate in zip(optimizer.param_groups, _per_group(optimizer, base_lr, "base_lr")):
            group["initial_lr"] = Tensor(rate, F32)
        super().__init__(optimizer, last_epoch)

    def _amplitude(self, cycle: Tensor) -> Any:
        if self.scale_fn is not None:
            return call(
                self.scale_fn, cycle if self.scale_mode == "cycle" else self.last_epoch.value()
            )
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1

    def get_lr(self) -> Rates:
        at, up, total = self.last_epoch % self.total_size, self.step_size_up, self.total_size
        height = ops.where(at <= up, at / up, (total - at) / (total - up))
        share = height * self._amplitude(self.last_epoch // total + 1)
        return [low + (high - low) * share for low, high in zip(self.base_lrs, self.max_lrs)]


class SequentialLR(_Scheduler):
    """Runs each scheduler in turn, from its own epoch 0, changing at the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need one milestone fewer, got {len(milestones)}"
            )
        if any(scheduler.optimizer is not optimizer for scheduler in schedulers):
            raise ValueError("all the schedulers must belong to this optimizer")
        self._schedulers, self._milestones = tuple(schedulers), tuple(milestones)
        self.last_epoch = _state(last_epoch + 1, "last_epoch_SequentialLR")
        # Making each scheduler has taken its first step.
        self._assign(schedulers[0].base_lrs)
        for scheduler in schedulers:
            scheduler.last_epoch.set_data(scheduler.last_epoch - 1)
        schedulers[0].step()

    def step(self) -> None:
        epoch = self.last_epoch.set_data(self.last_epoch + 1)
        spans = pairwise((-1, *self._milestones, math.inf))
        for scheduler, (start, stop) in zip(self._schedulers, spans):
            unless(~ops.equal(epoch, start), partial(call, scheduler.step, 0))
            unless((epoch <= start) | (epoch >= stop), partial(call, scheduler.step))


class ReduceLROnPlateau(_Scheduler):
    """Multiplies the rates by `factor` after more than `patience` steps without a better metric."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        _checks.one_of(("min", "max"), mode=mode)
        _checks.one_of(("rel", "abs"), threshold_mode=threshold_mode)
        if factor >= 1:
            raise ValueError(f"factor must be below 1, got {factor}")
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.min_lrs = _per_group(optimizer, min_lr, "min_lr")
        self.best = _state(math.inf if mode == "min" else -math.inf, "best")
        self.wait, self.cooldown_counter = _state(0, "wait"), _state(0, "cooldown_counter")
        self.last_epoch = _state(0, "last_epoch_ReduceLROnPlateau")

    def _is_better(self, value: Tensor) -> Tensor:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: Any) -> bool:
        value = ops.cast(metrics, F32).reshape(())
        is_better, cooling = self._is_better(value), self.cooldown_counter
        waited = ops.where(is_better | (cooling > 0), 0, self.wait + 1)
        is_due = waited > self.patience
        self.last_epoch.set_data(self.last_epoch + 1)
        self.best.set_data(ops.where(is_better, value, self.best))
        self.wait.set_data(ops.where(is_due, 0, waited))
        cooling.set_data(ops.where(is_due, self.cooldown, ops.maximum(cooling - 1, 0)))
        for rate, least in zip(self._last_lr, self.min_lrs):
            lower = ops.maximum(rate * self.factor, least)
            rate.set_data(ops.where(is_due & (rate - lower > self.eps), lower, rate))
        return True
