"""MindSpore's `runtime`: the streams and the memory of an accelerator.

msir runs each call to its end, in the memory of the host. So there is never work to wait for, the
device memory in use is 0, and the settings of launches and pools change no result.
"""

from typing import Any

from msir import context
from msir.common._names import unsupported

__all__ = [
    "Event", "Stream", "StreamCtx", "communication_stream", "current_stream", "default_stream",
    "dispatch_threads_num", "empty_cache", "launch_blocking", "max_memory_allocated",
    "max_memory_reserved", "memory_allocated", "memory_reserved", "memory_stats",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "reset_peak_memory_stats",
    "set_cpu_affinity", "set_cur_stream", "set_kernel_launch_group", "set_memory", "synchronize",
]  # fmt: skip

Event, Stream, StreamCtx, communication_stream, current_stream, default_stream, set_cur_stream = (
    unsupported(
        "Event Stream StreamCtx communication_stream current_stream default_stream set_cur_stream",
        "the CPU has no streams, and each call has finished when it returns",
    )
)


def synchronize() -> None:
    """Every call has already finished."""


def launch_blocking() -> None:
    context.set_context(pynative_synchronize=True)


def dispatch_threads_num(threads_num: int) -> None:
    context.set_context(runtime_num_threads=threads_num)


def set_memory(
    init_size: str = "2GB",
    increase_size: str = "2GB",
    max_size: str = "1024GB",
    optimize_level: str = "O0",
    huge_page_reserve_size: str = "0GB",
) -> None:
    """Size the pool of an accelerator. It does not limit the host's memory."""
    context.set_context(
        mempool_block_size=increase_size,
        max_device_memory=max_size,
        memory_optimize_level=optimize_level,
    )


def set_cpu_affinity(
    enable_affinity: bool,
    affinity_cpu_list: Any = None,
    module_to_cpu_dict: Any = None,
    bind_file: str | None = None,
) -> None:
    """Place the threads that feed an accelerator. msir has none."""


def set_kernel_launch_group(thread_num: int = 2, kernel_group_num: int = 8) -> None:
    """Group the launches on an accelerator. msir makes none."""


def memory_allocated(device_target: str | None = None) -> int:
    """The bytes in use on accelerators."""
    return 0


memory_reserved = max_memory_allocated = max_memory_reserved = memory_allocated


def memory_stats(device_target: str | None = None) -> dict[str, int]:
    kinds = "total_reserved total_allocated total_idle total_eager_free max_reserved max_allocated"
    return {f"{kind}_memory": memory_allocated() for kind in kinds.split()}


def empty_cache(device_target: str | None = None) -> None:
    """No accelerator holds memory, so there is no cache to empty and no peak to reset."""


reset_max_memory_allocated = reset_max_memory_reserved = reset_peak_memory_stats = empty_cache
