"""Callbacks that change the course of training."""

from collections.abc import Callable
from typing import Any

from msir import log
from msir.runtime.parameter import Parameter
from msir.train.callback._base import Callback, RunContext, loss_of

__all__ = ["EarlyStopping", "LearningRateScheduler"]

_BETTER_WHEN_LOWER = (
    "loss", "eval_loss", "mae", "mse", "perplexity", "hausdorff_distance", "mean_surface_distance",
    "root_mean_square_distance",
)  # fmt: skip


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `learning_rate_function(rate, step)`."""

    def __init__(self, learning_rate_function: Callable[[Any, int], Any]) -> None:
        self.learning_rate_function = learning_rate_function

    def on_train_step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        rate = progress.optimizer.learning_rate
        if not isinstance(rate, Parameter):
            raise TypeError("LearningRateScheduler needs an optimizer with one fixed learning rate")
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
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"mode must be auto, min or max, got {mode!r}")
        self.monitor, self.min_delta, self.patience = monitor, abs(min_delta), patience
        self.verbose, self.baseline = verbose, baseline
        self.restore_best_weights = restore_best_weights
        if mode == "auto":
            mode = "min" if monitor in _BETTER_WHEN_LOWER else "max"
            if mode == "max" and any(name in monitor.lower() for name in _BETTER_WHEN_LOWER):
                log.warning(
                    "EarlyStopping seeks a higher '%s'; for a lower, pass mode='min'", monitor
                )
        self._sign = -1 if mode == "min" else 1

    def on_train_begin(self, run_context: RunContext) -> None:
        self.wait = self.stopped_epoch = 0
        self.best = -self._sign * float("inf")
        self._best_weights: list[tuple[Any, Any]] = []

    def _beats(self, value: float, other: float | None) -> bool:
        return other is None or self._sign * (value - other) > self.min_delta

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        known = {"loss": loss_of(progress), **progress.get("eval_results", {})}
        if self.monitor not in known:
            if progress.get("valid_dataset") is not None and "eval_results" not in progress:
                return
            raise ValueError(
                f"EarlyStopping cannot monitor '{self.monitor}'; there are {', '.join(known)}"
            )
        value = known[self.monitor]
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
