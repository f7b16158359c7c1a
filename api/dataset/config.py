"""The settings of pipelines."""

import json
from collections.abc import Callable
from enum import IntEnum
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from msir.common._names import refuse_options
from msir.dataset._rows import check_count
from msir.dialects.diagnostics import refusal
from msir.runtime.functions import random
from msir.runtime.platform import cpu_count

__all__ = [
    "ErrorSamplesMode",
    "get_auto_num_workers",
    "get_auto_offload",
    "get_autotune_interval",
    "get_callback_timeout",
    "get_debug_mode",
    "get_enable_autotune",
    "get_enable_shared_mem",
    "get_enable_watchdog",
    "get_error_samples_mode",
    "get_fast_recovery",
    "get_monitor_sampling_interval",
    "get_multiprocessing_start_method",
    "get_multiprocessing_timeout_interval",
    "get_num_parallel_workers",
    "get_numa_enable",
    "get_prefetch_size",
    "get_seed",
    "load",
    "set_auto_num_workers",
    "set_auto_offload",
    "set_autotune_interval",
    "set_callback_timeout",
    "set_debug_mode",
    "set_enable_autotune",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_error_samples_mode",
    "set_fast_recovery",
    "set_monitor_sampling_interval",
    "set_multiprocessing_start_method",
    "set_multiprocessing_timeout_interval",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
]

_UNSEEDED = 5489
"""What MindSpore reports as the seed while there is none."""

_settings: dict[str, Any] = {}


class ErrorSamplesMode(IntEnum):
    RETURN = 0
    REPLACE = 1
    SKIP = 2


def set_seed(seed: int) -> None:
    """Make shuffling repeatable, and seed `random` and NumPy. `msir.set_seed` does all that too."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"a seed must be an int of at least 0, got {seed!r}")
    random.seed_libraries(int(seed))
    random.Seeds.of_datasets = int(seed)


def get_seed() -> int:
    seed = random.Seeds.of_datasets
    return _UNSEEDED if seed is None else seed


def set_num_parallel_workers(num: int) -> None:
    """Set the workers of each reader and built-in transform that asks for no number itself."""
    check_count("num", num)
    _settings["workers"] = int(num)


def get_num_parallel_workers() -> int:
    return int(_settings.get("workers") or min(8, cpu_count()))


def set_prefetch_size(size: int) -> None:
    """Set how many rows workers prepare beyond the next batch."""
    check_count("size", size)
    _settings["prefetch_size"] = int(size)


def get_prefetch_size() -> int:
    return int(_settings.get("prefetch_size", 16))


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: None = None) -> None:
    """In debug mode, every stage runs in the calling thread and reads nothing ahead."""
    refuse_options("set_debug_mode", debug_hook_list=debug_hook_list or None)
    _settings["debug_mode"] = bool(debug_mode_flag)


def get_debug_mode() -> bool:
    return bool(_settings.get("debug_mode"))


def set_error_samples_mode(error_samples_mode: ErrorSamplesMode) -> None:
    if error_samples_mode != ErrorSamplesMode.RETURN:
        raise refusal(NotImplementedError("msir neither skips nor replaces a row that fails"))


def get_error_samples_mode() -> ErrorSamplesMode:
    return ErrorSamplesMode.RETURN


def set_multiprocessing_start_method(start_method: str = "fork") -> None:
    if start_method != "fork":
        raise refusal(NotImplementedError(f"msir forks its workers, and cannot '{start_method}'"))


def get_multiprocessing_start_method() -> str:
    return "fork"


def load(file: str | PathLike[str]) -> None:
    """Take the seed, the number of workers and the prefetch size from MindSpore's JSON settings."""
    saved = json.loads(Path(file).read_bytes())
    setters: dict[str, Callable[[int], None]] = {
        "seed": set_seed,
        "numParallelWorkers": set_num_parallel_workers,
        "opConnectorSize": set_prefetch_size,
    }
    for key in setters.keys() & saved.keys():
        setters[key](saved[key])


def _tuning_hint(default: int) -> tuple[Callable[..., None], Callable[[], Any]]:
    """A setting that tunes MindSpore's engine and changes no row. It is only remembered."""
    values = [default]

    def setter(*arguments: Any, **keywords: Any) -> None:
        value = [*arguments, *keywords.values()][0]
        if not isinstance(value, type(default)):
            raise TypeError(f"expected {type(default).__name__}, got {value!r}")
        values[0] = value

    return setter, lambda: values[0]


set_auto_num_workers, get_auto_num_workers = _tuning_hint(False)
set_auto_offload, get_auto_offload = _tuning_hint(False)
set_autotune_interval, get_autotune_interval = _tuning_hint(0)
set_callback_timeout, get_callback_timeout = _tuning_hint(60)
set_enable_autotune, get_enable_autotune = _tuning_hint(False)
set_enable_shared_mem, get_enable_shared_mem = _tuning_hint(True)
set_enable_watchdog, get_enable_watchdog = _tuning_hint(True)
set_fast_recovery, get_fast_recovery = _tuning_hint(True)
set_monitor_sampling_interval, get_monitor_sampling_interval = _tuning_hint(1000)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _tuning_hint(300)
set_numa_enable, get_numa_enable = _tuning_hint(False)
