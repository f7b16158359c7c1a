"""All that differs between operating systems. Nothing here fails where POSIX is absent."""

import math
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

HAS_POSIX_THREADS = os.name == "posix"

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where processes can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def cpu_count(processes: int = 1) -> int:
    """How many CPUs this process can keep busy, given its affinity and its cgroups' quotas.

    It may be one of several `processes`. If their launcher has not divided the CPUs, this does.
    """
    if not hasattr(os, "sched_getaffinity"):
        allowed = whole = os.cpu_count() or 1
    else:
        allowed = whole = len(os.sched_getaffinity(0))
        with suppress(OSError):
            whole = len(os.sched_getaffinity(os.getppid())) if processes > 1 else allowed
    return max(min(allowed, *(count // processes for count in (whole, *_cpu_quotas()))), 1)


def _cpu_quotas() -> Iterator[int]:
    for group in _control_groups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # Without a limit the quota is "max" in version 2, and -1 in version 1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / f).read_text() for f in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)


@cache
def memory_bytes() -> int | None:
    """The machine's memory, or a cgroup's if that is less. None if the system does not say."""
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for group in _control_groups("memory"):
        for file in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((group / file).read_text()))
    return min(limits, default=None)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors, whose limits all apply."""
    yield _GROUPS
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                yield from (_GROUPS / controllers / group for group in (own, *own.parents))


@cache
def cache_sizes() -> tuple[int | None, int | None]:
    """The bytes of a core's L1 data cache and of its L2 cache. None if the system does not say."""
    sizes = {}
    for folder in _CACHES.glob("index*"):
        with suppress(OSError, ValueError):
            if (folder / "type").read_text().strip() != "Instruction":
                kibibytes = int((folder / "size").read_text().strip().removesuffix("K"))
                sizes[int((folder / "level").read_text())] = kibibytes << 10
    return sizes.get(1), sizes.get(2)


def is_private(folder: Path) -> bool:
    """Whether only this user can write to `folder`. False if the system does not say."""
    status = folder.stat()
    return hasattr(os, "getuid") and status.st_uid == os.getuid() and not status.st_mode & 0o022


def kill_group(leader: subprocess.Popen[bytes]) -> None:
    """End a process that was started in a new session, and its children where that is possible."""
    if hasattr(os, "killpg"):
        os.killpg(leader.pid, signal.SIGKILL)
    else:
        leader.kill()


@contextmanager
def deadline(seconds: float, error: type[BaseException]) -> Iterator[None]:
    """Raise `error` in the block after `seconds`, unless that is 0 or there are no timers."""

    def expire(*_: object) -> None:
        raise error

    if not seconds or not hasattr(signal, "setitimer"):
        yield
        return
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
