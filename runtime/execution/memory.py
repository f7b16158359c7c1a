"""The memory that compiled code reads and fills."""

import ctypes
import gc
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic import evaluate
from msir.runtime import platform

Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]

ALIGNMENT = 64
_POOLED_BYTES = 1 << 16
"""From about this size on, fresh memory costs page faults, and alignment pays."""

new_version = itertools.count().__next__


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def check_fits(size: int, what: str) -> None:
    """Refuse an allocation that could only end with the process being killed."""
    available = platform.memory_bytes()
    if available is not None and size > available:
        needed, present = (f"{count / 2**30:,.1f} GiB" for count in (size, available))
        raise refusal(MemoryError(f"{what} needs {needed}, but there are {present} of memory"))


class Layout(NamedTuple):
    """The type of a row-major array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def at(self, values: Mapping[str, int]) -> "Layout":
        """With these values for its symbols."""
        return Layout(tuple(evaluate(n, values) for n in self.shape), self.dtype)

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


class Buffer:
    """A row-major array that nobody changes. Buffers of one `version` hold the same elements."""

    __slots__ = ("__weakref__", "address", "array", "version")

    def __init__(self, array: Array, address: int, version: int) -> None:
        self.array, self.address, self.version = array, address, version

    @classmethod
    def of(cls, array: Array, version: int | None = None) -> "Buffer":
        """Without a `version`, nothing that was derived from the array before is reused."""
        dense = np.asarray(array, order="C")
        return cls(dense, dense.ctypes.data, new_version() if version is None else version)


def is_pooled(size: int) -> bool:
    return size >= _POOLED_BYTES


class Heap:
    """Large blocks for callers whose sizes vary, which come back when their arrays are dropped.

    The C library would return such a block to the system, and take page faults for the next.
    """

    def __init__(self, most_kept: int) -> None:
        self._most_kept, self._kept = most_kept, 0
        self._free: dict[int, list[tuple[Array, int]]] = {}
        """By size, from the size that was asked for longest ago."""
        self._leases: dict[int, tuple[object, int, tuple[Array, int]]] = {}

    def take(self, layout: Layout) -> Buffer:
        """An uninitialised Buffer that starts on a cache line."""
        size = _size_class(layout.nbytes)
        free = self._free[size] = self._free.pop(size, [])
        try:
            block = free.pop()
            self._kept -= size
        except IndexError:
            self._make_room(size)
            memory = np.empty(size + ALIGNMENT, np.uint8)
            block = memory, aligned(memory.ctypes.data)
        # The array and all views of it refer to the lease, so it outlives them.
        lease = _bytes_of(size).from_address(block[1])
        reference = weakref.ref(lease, self._give_back)
        self._leases[id(reference)] = reference, size, block
        return Buffer(np.ndarray(layout.shape, layout.dtype, lease), block[1], new_version())

    def _give_back(self, reference: object) -> None:
        _, size, block = self._leases.pop(id(reference))
        if self._kept + size <= self._most_kept:
            self._kept += size
            self._free.setdefault(size, []).append(block)

    def release(self, phase: str, collection: dict[str, int]) -> None:
        """A full garbage collection frees the spare blocks, as it does Python's own free lists."""
        if collection["generation"] == 2 and phase == "stop":
            self._free, self._kept = {}, 0

    def _make_room(self, size: int) -> None:
        """Drop the stalest blocks, until the new one can be kept in its turn."""
        sizes = [*self._free.items()]
        self._kept = sum(each * len(free) for each, free in sizes)
        for each, free in sizes:
            while free and self._kept + size > self._most_kept:
                del free[-1:]
                self._kept -= each


def _size_class(size: int) -> int:
    """There are eight classes for each power of two."""
    unit = 1 << max(size.bit_length() - 4, 6)
    return max(-(-size // unit), 1) * unit


@cache
def _bytes_of(size: int) -> Any:
    return ctypes.c_char * size


heap = Heap(most_kept=256 << 20)
"""Holds the results and the workspaces of eager kernels, and large copies."""
gc.callbacks.append(heap.release)


def shared_taker(layout: Layout) -> Callable[[], Buffer]:
    """As `Pool(layout).take`, but large Buffers come from the heap."""
    return partial(heap.take, layout) if is_pooled(layout.nbytes) else Pool(layout).take


class Pool:
    """Uninitialised Buffers of one layout. The memory of a large one returns when it is dropped.

    Large ones start on a cache line, and with `is_aligned` all do.
    """

    def __init__(self, layout: Layout, most_kept: int = 2, is_aligned: bool = False) -> None:
        self._shape, self._dtype = layout
        self._size, self._is_pooled = layout.nbytes, is_aligned or is_pooled(layout.nbytes)
        self._bytes: Any = ctypes.c_char * self._size
        self._free: deque[tuple[Array, int]] = deque(maxlen=most_kept)

    def take(self) -> Buffer:
        if not self._is_pooled:
            small = self._bytes()
            array: Array = np.ndarray(self._shape, self._dtype, small)
            return Buffer(array, ctypes.addressof(small), new_version())
        try:
            block = self._free.pop()
        except IndexError:
            memory = np.empty(self._size + ALIGNMENT, np.uint8)
            block = memory, aligned(memory.ctypes.data)
        # The array and all views of it refer to the lease, so it outlives them.
        lease = self._bytes.from_address(block[1])
        weakref.finalize(lease, self._free.append, block).atexit = False
        return Buffer(np.ndarray(self._shape, self._dtype, lease), block[1], new_version())
