"""The profilers: `profile`, and the older `Profiler`."""

import inspect
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any, ClassVar, Self

from msir import log
from msir.common._names import refuse_options
from msir.lowering.python.origins import is_user_frame
from msir.profiler._chrome_trace import write_trace
from msir.profiler._options import AicoreMetrics, ProfilerAction, _ExperimentalConfig
from msir.runtime.tracing import Line, Span, Trace

__all__ = ["Profiler", "mstx", "profile", "tensorboard_trace_handler"]

Folder = str | os.PathLike[str]

_ALWAYS_MET = frozenset({
    "data_simplification", "is_detail", "is_show_op_path", "mstx", "op_time", "profiler_level",
    "record_shapes", "sync_enable",
})  # fmt: skip
"""Options that ask for no more than every trace holds."""


def _user_lines(most: int | None) -> list[Line]:
    def lines() -> Iterator[Line]:
        frame = inspect.currentframe()
        while frame is not None:
            if is_user_frame(frame):
                yield frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back

    return list(itertools.islice(lines(), most))


def _warn_of_unmet(options: Mapping[str, Any]) -> None:
    asked = (
        name for name, value in options.items() if value and value is not AicoreMetrics.AiCoreNone
    )
    if unmet := [name for name in asked if name not in _ALWAYS_MET]:
        log.warning("the profiler records times only, and nothing for %s", ", ".join(unmet))


class profile:
    """Records between `start` and `stop`, or within a `with`, in the steps that `schedule` picks.

    Each finished trace goes to `on_trace_ready`, which by default writes it under `./data`.
    """

    def __init__(
        self,
        activities: Any = None,
        with_stack: bool = False,
        profile_memory: bool = False,
        data_process: bool = False,
        parallel_strategy: bool = False,
        start_profile: bool = True,
        hbm_ddr: bool = False,
        pcie: bool = False,
        sync_enable: bool = True,
        record_shapes: bool = False,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[Any], Any] | None = None,
        experimental_config: _ExperimentalConfig | None = None,
    ) -> None:
        _warn_of_unmet(
            dict(
                profile_memory=profile_memory,
                data_process=data_process,
                parallel_strategy=parallel_strategy,
                hbm_ddr=hbm_ddr,
                pcie=pcie,
            )
            | (experimental_config.options if experimental_config else {})
        )
        self._trace = Trace(partial(_user_lines, None if with_stack else 1))
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready or tensorboard_trace_handler()
        self._folder = Path("data").resolve()
        self._metadata: dict[str, Any] = {}
        self._spans: list[Span] = []
        self._is_running, self._is_stepped, self._step_start = False, False, 0
        self.step_num = 0
        if start_profile:
            self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        if not self._is_running:
            self._begin_step()
            self._is_running = True

    def _begin_step(self) -> None:
        if self._schedule(self.step_num) is not ProfilerAction.NONE:
            if Trace.active is not None:
                raise RuntimeError("another profiler is recording; stop it first")
            # Warming up records too, which compiles the instrumented code ahead of the real steps.
            Trace.active = self._trace
        self._step_start = perf_counter_ns()

    def _end_step(self) -> ProfilerAction:
        action, trace = self._schedule(self.step_num), self._trace
        if Trace.active is trace:
            Trace.active = None
        if trace.spans and action in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE):
            if self._is_stepped:
                trace.add(
                    "step", f"ProfilerStep#{self.step_num}", self._step_start, perf_counter_ns(), ()
                )
            for span in trace.spans:
                span.details["step"] = self.step_num
            self._spans += trace.spans
        trace.spans = []
        return action

    def step(self) -> None:
        """Mark the end of a step."""
        if self._is_running:
            self._is_stepped = True
            if self._end_step() is ProfilerAction.RECORD_AND_SAVE:
                self._deliver()
            self.step_num += 1
            self._begin_step()

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            self._end_step()
            if self._spans:
                self._deliver()

    def _deliver(self) -> None:
        self._on_trace_ready(self)
        self._spans = []

    def add_metadata(self, key: str, value: str) -> None:
        self._metadata[key] = str(value)

    def add_metadata_json(self, key: str, value: str) -> None:
        self._metadata[key] = json.loads(value)

    def export_chrome_trace(self, path: Folder) -> None:
        """Write what has been recorded since the last finished trace."""
        write_trace(Path(path), self._spans, self._metadata, pretty=False)

    def _unused_path(self, worker_name: str | None = None) -> Path:
        stem = f"{worker_name}_trace_view" if worker_name else "trace_view"
        names = (
            f"{stem}_{number}.json" if number else f"{stem}.json" for number in itertools.count()
        )
        return next(
            path for name in names if not (path := self._folder / "profiler" / name).exists()
        )


def tensorboard_trace_handler(
    dir_name: Folder | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Writes `dir_name/profiler/trace_view.json`, numbered if that exists. It needs no analysis."""
    folder = None if dir_name is None else Path(dir_name).resolve()

    def write(profiler: profile) -> None:
        profiler._folder = folder or profiler._folder
        profiler.export_chrome_trace(profiler._unused_path(worker_name))

    return write


class Profiler(profile):
    """Without a `schedule` or an `on_trace_ready`, it keeps all that it records until `analyse`."""

    def __init__(self, *, output_path: Folder = "./data", **options: Any) -> None:
        known = inspect.signature(profile).parameters
        _warn_of_unmet({name: value for name, value in options.items() if name not in known})
        self._delivers = bool(options.get("schedule") or options.get("on_trace_ready"))
        super().__init__(**{name: value for name, value in options.items() if name in known})
        self._folder = Path(output_path).resolve()

    def _deliver(self) -> None:
        if self._delivers:
            super()._deliver()

    def analyse(
        self,
        offline_path: Folder | None = None,
        pretty: bool = False,
        step_list: Sequence[int] | None = None,
        mode: str = "sync",
    ) -> None:
        """Stop, and write `output_path/profiler/trace_view.json`."""
        refuse_options("Profiler.analyse", offline_path=offline_path)
        self.stop()
        if not self._delivers:
            spans = [s for s in self._spans if step_list is None or s.details["step"] in step_list]
            write_trace(self._unused_path(), spans, self._metadata, pretty)

    def op_analyse(self, op_name: str | Sequence[str], device_id: int | None = None) -> str:
        """Stop, and give the count and the microseconds of these eager operators as JSON."""
        self.stop()
        found = {}
        for name in [op_name] if isinstance(op_name, str) else op_name:
            times = [(span.end - span.start) / 1000 for span in self._spans if span.name == name]
            found[name] = {"op_occurrences": len(times), "op_total_time(us)": sum(times)}
        return json.dumps(found)


class mstx:
    """The program's own marks and ranges in a trace."""

    _open: ClassVar[dict[int, tuple[str, int]]] = {}
    _numbers = itertools.count(1)

    @staticmethod
    def mark(message: str, stream: Any = None, domain: str = "default") -> None:
        mstx.range_end(mstx.range_start(message), domain)

    @staticmethod
    def range_start(message: str, stream: Any = None, domain: str = "default") -> int:
        """A number for `range_end`, or 0 while nothing is recorded."""
        if Trace.active is None:
            return 0
        number = next(mstx._numbers)
        mstx._open[number] = message, perf_counter_ns()
        return number

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        opened = mstx._open.pop(range_id, None)
        if opened and Trace.active is not None:
            Trace.active.add("mstx", *opened, perf_counter_ns(), domain=domain)
