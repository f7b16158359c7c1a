"""Recording summaries while a Model trains."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from msir import log
from msir.common._names import refuse_options
from msir.nn import _checks
from msir.runtime.tensor import Tensor
from msir.train.callback._base import Callback, Progress, RunContext, loss_of
from msir.train.summary.summary_record import SummaryRecord

__all__ = ["SummaryCollector"]

_COLLECTED = (
    "collect_metric",
    "collect_input_data",
    "collect_train_lineage",
    "collect_eval_lineage",
)
_GRAPHS = ("collect_graph", "collect_dataset_graph")
_DEFAULT_HISTOGRAMS, _MOST_TENSOR_STEPS = 5, 20


class SummaryCollector(Callback):
    """Records the loss, histograms of the weights and the summary operators' values, at the first
    step and at every `collect_freq`. It also records the first images, the settings and the metrics.
    """

    def __init__(
        self,
        summary_dir: str | os.PathLike[str],
        collect_freq: int = 10,
        num_process: int = 32,
        collect_specified_data: Mapping[str, Any] | None = None,
        keep_default_action: bool = True,
        custom_lineage_data: Mapping[str, Any] | None = None,
        collect_tensor_freq: int | None = None,
        max_file_size: int | None = None,
        export_options: Any = None,
    ) -> None:
        _checks.sizes(collect_freq=collect_freq, collect_tensor_freq=collect_tensor_freq or 1)
        asked = dict(collect_specified_data or {})
        refuse_options("SummaryCollector", collect_landscape=asked.pop("collect_landscape", None))
        if unknown := asked.keys() - {*_COLLECTED, *_GRAPHS, "histogram_regular"}:
            raise ValueError(f"collect_specified_data has no key {', '.join(sorted(unknown))}")
        if any(map(asked.get, _GRAPHS)):
            log.warning("SummaryCollector records no graphs; lower(...).report() shows a network's")
        defaults = {**dict.fromkeys(_COLLECTED, True), "histogram_regular": None}
        self._wanted: dict[str, Any] = (defaults if keep_default_action else {}) | asked
        self._pattern = re.compile(self._wanted.get("histogram_regular") or "")
        self._frequency, self._tensor_frequency = collect_freq, collect_tensor_freq
        self._lineage = dict(custom_lineage_data or {})
        self._folder, self._options = summary_dir, (max_file_size, False, export_options)
        self._step = 0

    def __enter__(self) -> Self:
        self._record = SummaryRecord(self._folder, "events", "_MS", 1, None, *self._options)
        return self

    def __exit__(self, *error: object) -> None:
        self._record.close()

    def on_train_begin(self, run_context: RunContext) -> None:
        progress, settings = run_context.original_args(), dict(self._lineage)
        if self._wanted.get("collect_train_lineage"):
            settings |= {"epochs": progress.epoch_num, "steps per epoch": progress.batch_num}
            parts = {name: progress.get(name) for name in ("network", "loss_fn", "optimizer")}
            settings |= {
                name: type(part).__name__ for name, part in parts.items() if part is not None
            }
        if settings:
            self._record._file.add(
                "text", "lineage", json.dumps(settings, indent=1, ensure_ascii=False), 0
            )

    def on_train_step_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        step = self._step = progress.cur_step_num
        tensor_frequency = self._tensor_frequency or self._frequency * max(
            progress.epoch_num * progress.batch_num // (self._frequency * _MOST_TENSOR_STEPS), 1
        )
        is_due, tensors_are_due = (
            step == 1 or step % n == 0 for n in (self._frequency, tensor_frequency)
        )
        if is_due:
            self._collect(progress)
        if is_due or tensors_are_due:
            self._record.record(
                step, None, lambda plugin: tensors_are_due if plugin == "tensor" else is_due
            )

    def _collect(self, progress: Progress) -> None:
        if self._wanted.get("collect_metric") and progress.net_outputs is not None:
            self._record.add_value("scalar", "loss/auto", Tensor(loss_of(progress)))
        if self._wanted.get("collect_input_data") and progress.cur_step_num == 1:
            data = progress.train_dataset_element[0]
            if isinstance(data, Tensor) and data.ndim == 4 and data.shape[1] in (1, 3):
                self._record.add_value("image", "input_data/auto", data)
        if "histogram_regular" in self._wanted:
            weights = [
                p for p in progress.network.trainable_params() if self._pattern.match(p.name)
            ]
            for weight in weights if self._pattern.pattern else weights[:_DEFAULT_HISTOGRAMS]:
                self._record.add_value("histogram", f"{weight.name}/auto", weight)

    def on_eval_end(self, run_context: RunContext) -> None:
        if self._wanted.get("collect_eval_lineage"):
            for name, value in run_context.original_args().eval_results.items():
                if isinstance(value, float | int | np.number):
                    self._record.add_value("scalar", f"{name}/eval", Tensor(float(value)))
        self._record.record(self._step)
