"""Recording values from a training loop of the program's own."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from msir.common._names import refuse_options
from msir.nn import _checks
from msir.ops.operations._summary import check_summary, take_summaries
from msir.train.summary._events import EventFile

__all__ = ["SummaryRecord"]


class SummaryRecord:
    """`record` writes the values of `add_value` and of the summary operators, under one step.

    It writes at once, so `num_process` changes nothing and an error is always raised.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str],
        file_prefix: str = "events",
        file_suffix: str = "_MS",
        num_process: int = 32,
        network: Any = None,
        max_file_size: int | None = None,
        raise_exception: bool = False,
        export_options: Any = None,
    ) -> None:
        refuse_options("SummaryRecord", export_options=any((export_options or {}).values()))
        if os.sep in file_prefix + file_suffix:
            raise ValueError(f"file_prefix and file_suffix cannot hold '{os.sep}'")
        limit = None if max_file_size is None or max_file_size < 0 else max_file_size
        self._file = EventFile(Path(log_dir).resolve(), file_prefix, file_suffix, limit)
        self._pending: dict[tuple[str, str], Any] = {}
        self._is_closed = False
        # What the operators kept before now belongs to no step of this file.
        list(take_summaries())

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError("this SummaryRecord is closed")

    @property
    def log_dir(self) -> str:
        """The path of the event file."""
        return str(self._file.path)

    def set_mode(self, mode: str) -> None:
        """MindSpore keeps the summaries of training and of evaluation alike."""
        _checks.one_of(("train", "eval"), mode=mode)

    def add_value(self, plugin: str, name: str, value: Any) -> None:
        _checks.one_of(("scalar", "image", "tensor", "histogram"), plugin=plugin)
        check_summary(plugin, name, value)
        self._pending[plugin, name] = value.copy().asnumpy()

    def record(
        self,
        step: int,
        train_network: Any = None,
        plugin_filter: Callable[[str], bool] | None = None,
    ) -> bool:
        self._check_open()
        if not isinstance(step, int) or isinstance(step, bool):
            raise TypeError(f"step must be an int, got {type(step).__name__}")
        kept = {(plugin, name): value for plugin, name, value in take_summaries()}
        values, self._pending = kept | self._pending, {}
        for (plugin, name), value in values.items():
            if plugin_filter is None or plugin_filter(plugin):
                self._file.add(plugin, name, value, step)
        self.flush()
        return True

    def flush(self) -> None:
        if not self._is_closed:
            self._file.flush()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._file.close()
