"""Calling compiled code."""

import ctypes
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array, Spec
from msir.dialects.signature import entry_function, signature_of
from msir.runtime.backends.native.linker import link
from msir.runtime.backends.native.program import ALIGNMENT, ENTRY, Site, print_program
from msir.runtime.backends.native.target import Vectors
from msir.runtime.memory import check_fits

_OBJECT_HEADER = ctypes.c_int64(object.__basicsize__)
_RECYCLED_BYTES = 1 << 16
"""From about this size on, fresh memory costs page faults, and alignment pays."""


class NativeExecutable:
    def __init__(self, module: ModuleOp, vectors: Vectors) -> None:
        program = print_program(module, vectors)
        results = signature_of(entry_function(module)).results
        check_fits(program.arena_bytes + sum(slot.spec.nbytes for slot in results), "this graph")
        self._library, self._run = link(program.text, ENTRY)
        self._entry = ctypes.c_void_p(self._library[ENTRY])
        self._callback = partial(_announce, program.sites)
        self._arena_bytes = program.arena_bytes
        self._idle_arenas: list[Array] = []
        self._makers = [
            _Recycler(slot.spec)
            if slot.spec.nbytes >= _RECYCLED_BYTES
            else partial(np.empty, slot.spec.shape, slot.spec.dtype.numpy)
            for slot in results
        ]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results = [make() for make in self._makers]
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = _aligned(np.empty(self._arena_bytes + ALIGNMENT, np.uint8))
        contiguous = [np.asarray(array, order="C") for array in arguments]
        self._run(self._entry, (arena, *contiguous, *results), self._callback, _OBJECT_HEADER)
        self._idle_arenas.append(arena)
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
    specs, announce = sites[number]
    addresses = (ctypes.c_void_p * len(specs)).from_address(slots)
    announce(
        [
            np.frombuffer(ctypes.string_at(address, spec.nbytes), spec.dtype.numpy).reshape(
                spec.shape
            )
            for spec, address in zip(specs, addresses)
        ]
    )
