"""Refusing an allocation that could only end with the process being killed."""

import os
from functools import cache
from pathlib import Path

from msir.dialects.diagnostics import refusal

ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@cache
def _available() -> int:
    """The machine's memory, or the container's if that is less."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return physical


def check_fits(size: int, what: str) -> None:
    if size > _available():
        raise refusal(
            MemoryError(
                f"{what} needs {size / 2**30:,.1f} GiB, but there are {_available() / 2**30:,.1f} GiB of memory"
            )
        )
