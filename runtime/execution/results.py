"""The arrays that a call fills."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from msir.dialects.dtypes import Array, Spec
from msir.runtime.execution.memory import ALIGNMENT

_RECYCLED_BYTES = 1 << 16
"""From about this size on, fresh memory costs page faults, and alignment pays."""


def _unshared_count() -> int:
    """What `_Recycler` finds for free memory. Python's versions differ in what they count."""
    for memory, offset in [(np.empty(1, np.uint8), 0)]:
        _view = np.ndarray((), np.uint8, memory, offset)
        count = sys.getrefcount(memory)
    return count


_UNSHARED = _unshared_count()


def is_recycled(spec: Spec) -> bool:
    return spec.nbytes >= _RECYCLED_BYTES


def maker_of(spec: Spec) -> Callable[[], Array]:
    if is_recycled(spec):
        return _Recycler(spec)
    return partial(np.empty, spec.shape, spec.dtype.numpy)


class _Recycler:
    """Makes arrays for one result, in the memory of earlier ones that nothing refers to any more."""

    _MOST_KEPT = 2

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._kept: list[tuple[Array, int]] = []

    def __call__(self) -> Array:
        shape, dtype = self._spec
        for memory, offset in self._kept:
            # Viewed first and counted after, so that two threads cannot both find it free.
            result: Array = np.ndarray(shape, dtype.numpy, memory, offset)
            if sys.getrefcount(memory) == _UNSHARED:
                return result
        memory = np.empty(self._spec.nbytes + ALIGNMENT, np.uint8)
        offset = -memory.ctypes.data % ALIGNMENT
        result = np.ndarray(shape, dtype.numpy, memory, offset)
        self._kept = [*self._kept, (memory, offset)][-self._MOST_KEPT :]
        return result
