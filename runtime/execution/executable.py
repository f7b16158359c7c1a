"""Calling compiled code."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from msir.dialects.dtypes import Array
from msir.lowering.targets.llvm.image import Image
from msir.lowering.targets.llvm.program import ENTRY, Site
from msir.runtime.execution.linker import link
from msir.runtime.execution.memory import check_fits
from msir.runtime.execution.workers import Worker, Workers
from msir.runtime.support import aligned_bytes


class NativeExecutable(Workers):
    def __init__(self, image: Image) -> None:
        check_fits(image.arena_bytes + sum(spec.nbytes for spec in image.results), "this graph")
        code = link(image.code, ENTRY, partial(_announce, image.sites))
        hire = partial(_Worker, code, image.arena_bytes)
        super().__init__(hire, image.steady, image.results, passes_steady=True)


class _Worker(Worker):
    def __init__(self, code: Callable[..., bool], arena_bytes: int) -> None:
        arena = aligned_bytes(arena_bytes + 1)
        self._skips_once = arena[arena_bytes:].data
        self.fill = partial(code, arena)

    def run(self, arrays: Sequence[Array], new_weights: Sequence[Array] | None) -> None:
        self._skips_once[0] = new_weights is None
        if not self.fill(*arrays):
            self.fill(*(np.asarray(array, order="C") for array in arrays))
        self._skips_once[0] = True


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
