"""The settings of the CPU."""

from functools import partial

from msir import context, hal

__all__ = ["device_count", "is_available", "threads_num"]

is_available = partial(hal.is_available, "CPU")
device_count = partial(hal.device_count, "CPU")


def threads_num(num: int) -> None:
    """Size MindSpore's thread pool. `MSIR_NUM_THREADS` sizes msir's."""
    context.set_context(runtime_num_threads=num)
