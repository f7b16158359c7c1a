"""Callbacks that change the course of training."""

from collections.abc import Callable
from typing import Any

from msir import log
from msir.runtime.parameter import Parameter
from msir.train.callback._base import Callback, Progress, RunContext, loss_of

__all__ = ["EarlyStopping", "LearningRateScheduler", "ReduceLROnPlateau"]

_BETTER_WHEN_LOWER = (
    "loss", "eval_loss", "mae", "mse", "perplexity", "hausdorff_distance", "mean_surface_distance",
    "root_mean_square_distance",
)  # fmt: skip


def _rate_of(user: Callback, progress: Progress) -> Parameter:
    rate = getattr(progress.optimizer, "learning_rate", None)
    if not isinstance(rate, Parameter):
        raise TypeError(f"{type(user).__name__} needs an optimizer with one fixed learning rate")
    return rate


def _direction(user: Callback, monitor: str, mode: str) -> int:
    """1 if a higher value is better, and -1 if a lower is."""
    if mode not in ("auto", "min", "max"):
        raise ValueError(f"mode must be auto, min or max, got {mode!r}")
    if mode == "auto":
        mode = "min" if monitor in _BETTER_WHEN_LOWER else "max"
        if mode == "max" and any(name in monitor.lower() for name in _BETTER_WHEN_LOWER):
            advice = "for a lower, pass mode='min'"
            log.warning("%s seeks a higher '%s'; %s", type(user).__name__, monitor, advice)
    return -1 if mode == "min" else 1


def _monitored(user: Callback, monitor: str, progress: Progress) -> Any:
    """The value after this epoch, or None if it needs a validation that this epoch did not have."""
    known = {"loss": loss_of(progress), **progress.get("eval_results", {})}
    is_skipped = progress.get("valid_dataset") is not None and "eval_results" not in progress
    if monitor not in known and not is_skipped:
        raise ValueError(
            f"{type(user).__name__} cannot monitor '{monitor}'; there are {', '.join(known)}"
        )
    return known.get(monitor)


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `learning_rate_function(rate, step)`."""

    def __init__(self, learning_rate_function: Callable[[Any, int], Any]) -> None:
        self.learning_rate_function = learning_rate_function

    def on_train_step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        rate = _rate_of(self, progress)
        rate.set_data(self.learning_rate_function(float(rate), progress.cur_step_num))


class EarlyStopping(Callback):
    """Stops once `monitor` has gone `patience` epochs without improving by `min_delta`.

    It is "loss", "eval_loss" or a metric's name. "auto" seeks a lower value for those two, "mae",
    "mse", "perplexity" and MindSpore's distances, and a higher one for any other name. As in
    MindSpore, a `patience` of 0 is used up by the first epoch.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        self.monitor, self.min_delta, self.patience = monitor, abs(min_delta), patience
        self.verbose, self.baseline = verbose, baseline
        self.restore_best_weights = restore_best_weights
        self._sign = _direction(self, monitor, mode)

    def on_train_begin(self, run_context: RunContext) -> None:
        self.wait = self.stopped_epoch = 0
        self.best = -self._sign * float("inf")
        self._best_weights: list[tuple[Any, Any]] = []

    def _beats(self, value: float, other: float | None) -> bool:
        return other is None or self._sign * (value - other) > self.min_delta

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if (value := _monitored(self, self.monitor, progress)) is None:
            return
        self.wait += 1
        if self._beats(value, self.best):
            self.best = value
            if self._beats(value, self.baseline):
                self.wait = 0
            if self.restore_best_weights:
                parameters = progress.train_network.get_parameters()
                self._best_weights = [(parameter, parameter.copy()) for parameter in parameters]
        if self.wait >= self.patience:
            self.stopped_epoch = progress.cur_epoch_num
            run_context.request_stop()
            for parameter, weight in self._best_weights:
                parameter.set_data(weight)
            if self.verbose and self._best_weights:
                print("Restoring model weights from the end of the best epoch.")

    def on_train_end(self, run_context: RunContext) -> None:
        if self.verbose and self.stopped_epoch:
            print(f"Epoch {self.stopped_epoch:05}: early stopping")


class ReduceLROnPlateau(Callback):
    """Multiplies the rate by `factor` once `monitor` has gone `patience` epochs without improving.

    `monitor` and `mode` are as for EarlyStopping. The `cooldown` epochs after a change do not count.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if not 0 < factor < 1:
            raise ValueError(f"factor must be between 0 and 1, got {factor}")
        self.monitor, self.factor, self.patience, self.verbose = monitor, factor, patience, verbose
        self.min_delta, self.cooldown, self.min_lr = abs(min_delta), cooldown, min_lr
        self._sign = _direction(self, monitor, mode)

    def on_train_begin(self, run_context: RunContext) -> None:
        self.wait = self.cooldown_counter = 0
        self.best = -self._sign * float("inf")

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        rate = _rate_of(self, progress)
        if (value := _monitored(self, self.monitor, progress)) is None:
            return
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._sign * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        elif not self.cooldown_counter:
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                rate.set_data(max(float(rate) * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    print(
                        f"Epoch {progress.cur_epoch_num:05}: the learning rate is now {float(rate):g}"
                    )
