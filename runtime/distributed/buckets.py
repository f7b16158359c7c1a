"""Reductions that run while the program goes on."""

import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from msir.runtime.distributed.watch import CommunicationError

Array = np.ndarray[Any, np.dtype[Any]]

_NAP_SECONDS = 0.001


class Buckets:
    """MPI moves a reduction on only inside its calls, so a thread keeps asking about them."""

    def __init__(self, may_use_thread: bool) -> None:
        self._memory: dict[Any, Array] = {}
        self._running: dict[Any, Any] = {}
        self._changed = threading.Condition()
        if may_use_thread:
            threading.Thread(target=self._advance, name="msir buckets", daemon=True).start()

    def filled(self, key: Any, sources: Sequence[Array], dtype: np.dtype[Any]) -> Array:
        """The memory of a bucket, with the elements of `sources`. It is kept for the next step."""
        self._wait(key)
        size, memory = sum(source.size for source in sources), self._memory.get(key)
        if memory is None or (memory.size, memory.dtype) != (size, dtype):
            memory = self._memory[key] = np.empty(size, dtype)
        return np.concatenate([source.reshape(-1) for source in sources], out=memory)

    def begin(self, key: Any, request: Any) -> None:
        with self._changed:
            self._running[key] = request
            self._changed.notify()

    def finish(self, key: Any, targets: Sequence[Array]) -> None:
        if not self._wait(key) or self._memory[key].size != sum(y.size for y in targets):
            raise CommunicationError("HcomAllReduceDone has no HcomAllReduceStart of its size")
        start = 0
        for target in targets:
            target[...] = self._memory[key][start : start + target.size].reshape(target.shape)
            start += target.size

    def _wait(self, key: Any) -> bool:
        with self._changed:
            request = self._running.pop(key, None)
        if request is not None:
            request.Wait()
        return request is not None

    def _advance(self) -> None:
        while True:
            with self._changed:
                # A request that is done is false.
                self._changed.wait_for(lambda: any(self._running.values()))
                for request in self._running.values():
                    request.Test()
            time.sleep(_NAP_SECONDS)
