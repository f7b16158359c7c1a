"""Applying a function to a stream of items on workers, in order and with bounded prefetch.

The consumer's thread pulls the items and hands them to the workers, so no stage has a thread that
waits on a queue, and dropping an iterator cannot leave one blocked.
"""

import itertools
import os
import pickle
import random
import signal
import threading
import traceback
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from msir import log
from msir.dataset import config
from msir.dataset._iteration import Run
from msir.dataset._rows import check_count
from msir.dataset._user_code import Change, change, library_random_state, snapshot

Step = Callable[[Any, int], Any]
"""Takes an item and its position in the stream."""

_Chunk = list[tuple[int, Any]]
_Outcome = tuple[list[Any], Exception | None]
"""The results of a chunk up to the first failure, and that failure."""

_STATEFUL = "it changes state that workers cannot share, such as a counter or a file position"
_DRAWS = "it draws from a global random generator, which needs python_multiprocessing=True"

_CHUNKS_AHEAD = 16
"""A task is a chunk of items, since handing over a small row costs more than computing it."""


@dataclass(frozen=True)
class Workers:
    """Where a stage asks to run."""

    count: int = 0
    """With none, the stage runs in the calling thread when a row is asked for."""
    user_code: Any = None
    """The program's function or source that the stage calls, if any."""
    may_fork: bool = False
    _warned: set[str] = field(default_factory=set)

    def warn_once(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            log.warning(
                f"a dataset's function runs in the calling thread, not on {self.count} workers: {reason}"
            )

    @staticmethod
    def for_builtin(asked: int | None) -> "Workers":
        check_count("num_parallel_workers", asked or 0, 0)
        return Workers(asked or config.get_num_parallel_workers())

    @staticmethod
    def for_user_code(asked: int | None, code: Any, may_fork: bool = False) -> "Workers":
        check_count("num_parallel_workers", asked or 0, 0)
        return Workers(asked if asked and asked > 1 else 0, code, may_fork)


@dataclass(frozen=True)
class Job:
    """The results of `step` for each of `items`."""

    items: Iterable[Any]
    step: Step
    workers: Workers
    run: Run

    def __iter__(self) -> Iterator[Any]:
        items = enumerate(self.items)
        if not (self.workers.count and self.run.has_workers):
            return (self.step(item, at) for at, item in items)
        if self.workers.user_code is None:
            return self._on_threads(items)
        return self._probed(items)

    def _probed(self, items: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        """Run two items here to see what the user's code touches, then choose the workers.

        State is compared across the second call, since the first may initialise it.
        """
        draws, changed = False, Change.NONE
        for at, item in itertools.islice(items, 2):
            randoms, state = library_random_state(), snapshot(self.workers.user_code)
            result = self.step(item, at)
            draws |= randoms != library_random_state()
            changed = change(state, snapshot(self.workers.user_code))
            yield result
        if changed is Change.NONE and self.workers.may_fork and _can_fork():
            yield from self._on_processes(items)
        elif changed is Change.MUTATION or draws:
            self.workers.warn_once(_DRAWS if changed is Change.NONE else _STATEFUL)
            yield from (self.step(item, at) for at, item in items)
        else:
            yield from self._on_threads(items)

    def _on_threads(self, items: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        pool = ThreadPoolExecutor(self.workers.count, "msir-dataset")
        return self._in_order(pool, partial(_apply, self.step), items)

    def _on_processes(self, items: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        seed = zlib.crc32(library_random_state()), *self.run.transform_entropy(Job)[1:]
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(self.workers.count, context, _start_process, (self.step,))
        try:
            yield from self._in_order(pool, partial(_apply_in_process, seed), items)
        except BrokenExecutor as error:
            raise RuntimeError(
                "a worker process of the dataset died, perhaps for lack of memory; "
                "with num_parallel_workers=1 its work runs in this process"
            ) from error

    def _in_order(
        self, pool: Executor, task: Callable[[_Chunk], _Outcome], items: Iterator[tuple[int, Any]]
    ) -> Iterator[Any]:
        ahead = self.run.rows_per_step + config.get_prefetch_size()
        size = max(1, ahead // _CHUNKS_AHEAD)
        limit = max(-(-ahead // size), self.workers.count)
        pending: deque[Future[_Outcome]] = deque()
        chunks = _chunks(items, size)
        upstream_error, is_finished = None, False
        try:
            while True:
                for chunk, error in itertools.islice(chunks, limit + 1 - len(pending)):
                    pending.append(pool.submit(task, chunk))
                    upstream_error = error
                if not pending:
                    break
                results, error = pending.popleft().result()
                yield from results
                if error is not None:
                    raise error
            is_finished = True
        finally:
            # The garbage collector may run this in any thread, so it must not wait for a worker.
            pool.shutdown(wait=is_finished, cancel_futures=True)
        if upstream_error is not None:
            raise upstream_error


def applied(step: Step, items: Iterable[Any], workers: Workers, run: Run) -> Job:
    """A job over `items`. Consecutive built-in steps are fused, so one worker takes a row through all."""
    if (
        not isinstance(items, Job)
        or items.workers.user_code is not None
        or workers.user_code is not None
    ):
        return Job(items, step, workers, run)
    first, count = items.step, max(items.workers.count, workers.count)
    return replace(items, step=lambda item, at: step(first(item, at), at), workers=Workers(count))


def _chunks(items: Iterator[Any], size: int) -> Iterator[tuple[_Chunk, Exception | None]]:
    """An error comes with the last chunk, so that it is raised after the items before it."""
    chunk = []
    try:
        for item in items:
            chunk.append(item)
            if len(chunk) == size:
                yield chunk, None
                chunk = []
    except Exception as error:
        yield chunk, error
    else:
        if chunk:
            yield chunk, None


def _apply(step: Step, chunk: _Chunk) -> _Outcome:
    results = []
    for at, item in chunk:
        try:
            results.append(step(item, at))
        except Exception as error:
            return results, error
    return results, None


def _can_fork() -> bool:
    import multiprocessing

    can_have_children = not multiprocessing.current_process().daemon
    return can_have_children and "fork" in multiprocessing.get_all_start_methods()


_inherited: list[Step] = []
"""The step of this worker process. It comes with the fork, so it need not be picklable."""


def _start_process(step: Step) -> None:
    import multiprocessing

    _inherited[:] = [step]
    # Ctrl-C reaches the whole process group. Workers end silently, unless the program handles it.
    is_handled = signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    signal.signal(signal.SIGINT, signal.SIG_IGN if is_handled else signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _apply_in_process(seed: tuple[int, ...], chunk: _Chunk) -> _Outcome:
    def step(item: Any, at: int) -> Any:
        # Each item has its own seed, so its draws do not depend on which worker takes it.
        np.random.seed([*seed, at])
        random.seed(np.random.bytes(16))
        return _inherited[0](item, at)

    results, error = _apply(step, chunk)
    return results, None if error is None else _portable(error)


def _portable(error: Exception) -> Exception:
    """An error that survives pickling, with its traceback as a note."""
    text = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process of the dataset:\n{text}")
    return error
