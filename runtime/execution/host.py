"""The `msir_host` that Python gives to generated code."""

import ctypes
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from msir.runtime import platform
from msir.runtime.distributed.launch import local_process_count
from msir.runtime.execution import abi, loader, machine, store
from msir.runtime.execution.abi import Status
from msir.runtime.execution.manifest import Site
from msir.runtime.execution.memory import ALIGNMENT, Array, Layout, aligned
from msir.runtime.locking import compilation

MOST_THREADS = 1024
_POOL_EXPORTS = ("msir_pool_bytes", "msir_start", "msir_parallel_for", "msir_copy")


def thread_count() -> int:
    """`MSIR_NUM_THREADS`, or else the share of the CPUs that this process of a job gets."""
    setting = os.environ.get("MSIR_NUM_THREADS")
    if not setting:
        return min(platform.cpu_count(local_process_count()), MOST_THREADS)
    if not setting.isdecimal() or not 1 <= int(setting) <= MOST_THREADS:
        raise ValueError(
            f"MSIR_NUM_THREADS must be a number from 1 to {MOST_THREADS}, got {setting!r}"
        )
    return int(setting)


@cache
def _library(file: str, *exports: str) -> loader.Library:
    text = machine.runtime_source(file)
    code, _ = store.cached(text, lambda: (machine.object_code(text, machine.host()), None))
    return loader.link(code, exports)


@cache
def _thread_pool() -> abi.Host:
    """Start the threads. The result is a host that has them."""
    threads, library = thread_count(), _library("pool.ll", *_POOL_EXPORTS)
    size = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library["msir_pool_bytes"])(threads)
    # The threads outlive the interpreter, so their memory is never freed.
    pool = aligned(abi.Allocate(_allocate())(None, None, size + ALIGNMENT))
    prototype = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    start = partial(prototype(library["msir_start"]), pool, threads)
    start()
    platform.at_fork(after_in_child=start)
    return abi.Host(threads, library["msir_parallel_for"], _allocate(), pool=pool)


def _allocate() -> int:
    return _library("allocate.ll", "msir_allocate")["msir_allocate"]


def parallel_copy() -> Callable[[int, int, int], None] | None:
    """`memcpy` on the thread pool, if that has started. A copy is not worth starting it for."""
    return _parallel_copy() if _thread_pool.cache_info().currsize else None


@cache
def _parallel_copy() -> Callable[[int, int, int], None]:
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
    copy = prototype(_library("pool.ll", *_POOL_EXPORTS)["msir_copy"])
    return partial(copy, ctypes.addressof(_thread_pool()))


def services(uses_threads: bool) -> abi.Host:
    """A host with the fields that all calls share, and without callbacks."""
    with compilation:
        thread_count()  # A bad setting is an error for small models too.
        return _thread_pool() if uses_threads else abi.Host(1, None, _allocate())


class PythonHost:
    """The host of one call at a time. It serves no call after one that failed."""

    def __init__(
        self,
        shared: abi.Host,
        sites: Sequence[Site],
        symbols: Callable[[], Mapping[str, int]] = dict,
    ) -> None:
        """`symbols` gives their present values."""
        self._errors: list[BaseException] = []
        message = _callback(partial(_deliver, sites, symbols), self._errors)
        # Python runs its signal handlers in any callback, so polling has nothing more to do.
        poll = _callback(lambda _: None, self._errors)
        self._record = abi.Host.from_buffer_copy(shared)
        self._record.message, self._record.poll = abi.Callback(message), abi.Callback(poll)
        self.address = ctypes.addressof(self._record)

    def raise_for(self, status: int) -> NoReturn:
        if status == Status.OUT_OF_MEMORY:
            raise MemoryError("a compiled graph ran out of memory")
        if status == Status.TOO_DEEP:
            raise RecursionError(
                f"compiled calls are nested too deep; at most {abi.DEEPEST_CALL} fit"
            )
        raise self._errors.pop()


def _callback(action: Callable[[int], None], errors: list[BaseException]) -> Callable[[int], int]:
    """`action` as a callback that keeps any exception in `errors`, since ctypes would lose it.

    A function would not do: a pending Ctrl-C is raised on entering it, ahead of any `try`.
    A generator resumes inside its `try`.
    """

    def serve() -> Generator[int, int, None]:
        try:
            while True:
                action((yield Status.OK))
        except GeneratorExit:
            raise
        except BaseException as error:
            errors.append(error)
        yield Status.STOPPED

    server = serve()
    next(server)
    if errors:
        raise errors.pop()
    return server.send


def _deliver(sites: Sequence[Site], symbols: Callable[[], Mapping[str, int]], address: int) -> None:
    message = abi.Message.from_address(address)
    layouts, callback = sites[message.site]
    layouts = [layout.at(symbols()) for layout in layouts]
    starts = (ctypes.c_void_p * len(layouts)).from_address(message.buffers)
    callback.run([*map(_array_at, starts, layouts)])


def _array_at(start: int | None, layout: Layout) -> Array:
    """The memory itself, which the callback must not keep."""
    memory: Any = (ctypes.c_char * layout.nbytes).from_address(start or 0)
    return np.ndarray(*layout, memory)
