"""Callbacks that report progress."""

import math
import time
from typing import Any

from msir.common._names import refuse_options
from msir.train.callback._base import Callback, RunContext, loss_of, step_in_epoch

__all__ = ["History", "LossMonitor", "TimeMonitor"]


class LossMonitor(Callback):
    """Prints the loss every `per_print_times` steps, and ends training once it is not finite."""

    def __init__(self, per_print_times: int = 1) -> None:
        if not isinstance(per_print_times, int) or per_print_times < 0:
            raise ValueError(
                f"per_print_times must be an int of at least 0, got {per_print_times!r}"
            )
        self._per_print_times = per_print_times

    def step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        place = f"epoch: {progress.cur_epoch_num} step: {step_in_epoch(progress)}"
        loss = loss_of(progress)
        if not math.isfinite(loss):
            raise ValueError(f"the loss is {loss} at {place}")
        if self._per_print_times and progress.cur_step_num % self._per_print_times == 0:
            print(f"{place}, loss is {loss}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if metrics := progress.get("metrics"):
            print(f"Eval result: epoch {progress.cur_epoch_num}, metrics: {metrics}", flush=True)
        super().on_train_epoch_end(run_context)


class TimeMonitor(Callback):
    """Prints how long each epoch and its mean step took."""

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        refuse_options("TimeMonitor", data_time=data_time)
        self.data_size, self.epoch_time = data_size, time.time()

    def epoch_begin(self, run_context: RunContext) -> None:
        self.epoch_time = time.time()

    def epoch_end(self, run_context: RunContext) -> None:
        progress, spent = run_context.original_args(), (time.time() - self.epoch_time) * 1000
        steps = progress.get("batch_num") or self.data_size or 1
        print(
            f"{progress.mode.title()} epoch time: {spent:5.3f} ms, per step time: {spent / steps:5.3f} ms",
            flush=True,
        )


class History(Callback):
    """Keeps each epoch's last loss, and its metrics if there are any, in `history`."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def begin(self, run_context: RunContext) -> None:
        self.epoch = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        self.epoch["epoch"].append(progress.cur_epoch_num)
        figures = {"net_output": loss_of(progress), **(progress.get("metrics") or {})}
        for name, value in figures.items():
            self.history.setdefault(name, []).append(value)
