"""The processor that this process runs on."""

import os
from functools import cache
from typing import NamedTuple


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str


@cache
def host() -> Machine:
    from llvmlite import binding

    return Machine(
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )


def thread_count() -> int:
    """`MSIR_NUM_THREADS`, or else the CPUs that this process may use."""
    setting = os.environ.get("MSIR_NUM_THREADS")
    if not setting:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
        raise ValueError(f"MSIR_NUM_THREADS must be a number from 1 to 1024, got {setting!r}")
    return int(setting)
