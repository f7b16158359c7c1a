"""The `msir_host` that Python gives to generated code."""

import ctypes
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cache, partial
from typing import NoReturn

import numpy as np

from msir.runtime import platform
from msir.runtime.execution import abi, loader, machine, store
from msir.runtime.execution.abi import Status
from msir.runtime.execution.manifest import Site
from msir.runtime.locking import compilation

MOST_THREADS = 1024
"""The size of the table of shares in `pool.ll`."""
_POOL_EXPORTS = ("msir_start", "msir_parallel_for", "msir_copy")


def thread_count() -> int:
    """`MSIR_NUM_THREADS`, or else the CPUs that this process may use."""
    setting = os.environ.get("MSIR_NUM_THREADS")
    if not setting:
        return min(platform.cpu_count(), MOST_THREADS)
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
def _thread_pool() -> tuple[int, int]:
    """Start the threads, and give their number and the address of `parallel_for`."""
    threads, library = thread_count(), _library("pool.ll", *_POOL_EXPORTS)
    start = partial(ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library["msir_start"]), threads)
    start()
    platform.at_fork(after_in_child=start)
    return threads, library["msir_parallel_for"]


def parallel_copy() -> Callable[[int, int, int], None] | None:
    """`memcpy` on the thread pool, if that has started. A copy is not worth starting it for."""
    return _parallel_copy() if _thread_pool.cache_info().currsize else None


@cache
def _parallel_copy() -> Callable[[int, int, int], None]:
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    return prototype(_library("pool.ll", *_POOL_EXPORTS)["msir_copy"])


def services(uses_threads: bool) -> tuple[int, int | None, int]:
    """The fields of `msir_host` that all calls share: `threads`, `parallel_for` and `allocate`."""
    with compilation:
        thread_count()  # A bad setting is an error for small models too.
        threads, parallel_for = _thread_pool() if uses_threads else (1, None)
        return threads, parallel_for, _library("allocate.ll", "msir_allocate")["msir_allocate"]


class PythonHost:
    """The host of one call at a time. It serves no call after one that failed."""

    def __init__(
        self,
        shared: tuple[int, int | None, int],
        sites: Sequence[Site],
        symbols: Callable[[], Mapping[str, int]] = dict,
    ) -> None:
        """`symbols` gives their present values."""
        self._errors: list[BaseException] = []
        message = _callback(partial(_deliver, sites, symbols), self._errors)
        # Python runs its signal handlers in any callback, so polling has nothing more to do.
        poll = _callback(lambda _: None, self._errors)
        self._record = abi.Host(*shared, abi.Callback(message), abi.Callback(poll))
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
    callback.run(
        [
            np.ndarray(layout.shape, layout.dtype, ctypes.string_at(start, layout.nbytes))
            for layout, start in zip(layouts, starts)
        ]
    )
