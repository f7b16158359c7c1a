"""Calling compiled code."""

import ctypes
import sys
from collections.abc import Sequence
from functools import partial
from operator import call, is_

import numpy as np

from msir.dialects.dtypes import Array, Spec
from msir.runtime.backends.native.image import Image
from msir.runtime.backends.native.linker import link
from msir.runtime.backends.native.program import ALIGNMENT, ENTRY, Site
from msir.runtime.memory import check_fits

_RECYCLED_BYTES = 1 << 16
"""From about this size on, fresh memory costs page faults, and alignment pays."""


class NativeExecutable:
    def __init__(self, image: Image) -> None:
        check_fits(image.arena_bytes + sum(spec.nbytes for spec in image.results), "this graph")
        self._run = link(image.code, ENTRY, partial(_announce, image.sites))
        self._arena_bytes, self._steady = image.arena_bytes, image.steady
        self._idle_arenas: list[tuple[Array, Sequence[Array]]] = []
        """Each with the weights that `loop.once` last ran on in it."""
        self._makers = [
            _Recycler(spec)
            if spec.nbytes >= _RECYCLED_BYTES
            else partial(np.empty, spec.shape, spec.dtype.numpy)
            for spec in image.results
        ]

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        results = [*map(call, self._makers)]
        try:
            arena, weights = self._idle_arenas.pop()
        except IndexError:
            arena, weights = _aligned(np.empty(self._arena_bytes + 1 + ALIGNMENT, np.uint8)), ()
        if self._steady:
            earlier, weights = weights, [arguments[at] for at in self._steady]
            arena[self._arena_bytes] = bool(earlier) and all(map(is_, earlier, weights))
        if not self._run((arena, *arguments, *results)):
            self._run((arena, *(np.asarray(array, order="C") for array in arguments), *results))
        self._idle_arenas.append((arena, weights))
        return results


def _aligned(memory: Array) -> Array:
    return memory[-memory.ctypes.data % ALIGNMENT :]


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
            # The list, this loop, the view, and the argument.
            if sys.getrefcount(memory) == 4:
                return result
        memory = np.empty(self._spec.nbytes + ALIGNMENT, np.uint8)
        offset = -memory.ctypes.data % ALIGNMENT
        result = np.ndarray(shape, dtype.numpy, memory, offset)
        self._kept = [*self._kept, (memory, offset)][-self._MOST_KEPT :]
        return result


def _announce(sites: Sequence[Site], number: int, slots: int) -> None:
    specs, announcement = sites[number]
    addresses = (ctypes.c_void_p * len(specs)).from_address(slots)
    announcement.make(
        [
            np.frombuffer(ctypes.string_at(address, spec.nbytes), spec.dtype.numpy).reshape(
                spec.shape
            )
            for spec, address in zip(specs, addresses)
        ]
    )
