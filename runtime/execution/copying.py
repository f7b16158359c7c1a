"""Copies of arrays, as they enter and leave Tensors."""

from threading import current_thread, main_thread

import numpy as np

from msir.runtime.execution.host import parallel_copy
from msir.runtime.execution.memory import Array, Layout, heap, is_pooled
from msir.runtime.support import aligned_bytes

_ALIGNED_BYTES = 1 << 14
_PARALLEL_BYTES = 1 << 19


def copied(array: Array) -> Array:
    """A row-major copy. A large one starts on a cache line, so that no vector straddles two."""
    size = array.nbytes
    if size < _ALIGNED_BYTES:
        return np.array(array, order="C")
    if not is_pooled(size):
        copy: Array = np.ndarray(array.shape, array.dtype, aligned_bytes(size))
    else:
        buffer = heap.take(Layout(array.shape, array.dtype))
        copy = buffer.array
        # A thread that loads data must not take the pool from the kernels of the main one.
        may_share = size >= _PARALLEL_BYTES and current_thread() is main_thread()
        if may_share and array.flags.c_contiguous and (run := parallel_copy()):
            run(buffer.address, array.ctypes.data, size)
            return copy
    copy[...] = array
    return copy
