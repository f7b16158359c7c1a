"""Calling compiled code."""

import ctypes
from collections.abc import Sequence
from functools import partial
from operator import call, is_

import numpy as np

from msir.dialects.dtypes import Array
from msir.runtime.backends.native.image import Image
from msir.runtime.backends.native.linker import link
from msir.runtime.backends.native.program import ENTRY, Site
from msir.runtime.backends.results import maker_of
from msir.runtime.memory import check_fits
from msir.runtime.support import aligned_bytes


class NativeExecutable:
    def __init__(self, image: Image) -> None:
        check_fits(image.arena_bytes + sum(spec.nbytes for spec in image.results), "this graph")
        self._run = link(image.code, ENTRY, partial(_announce, image.sites))
        self._arena_bytes, self._steady = image.arena_bytes, image.steady
        self._idle_arenas: list[tuple[Array, Sequence[Array]]] = []
        """Each with the weights that `loop.once` last ran on in it."""
        self._makers = [maker_of(spec) for spec in image.results]

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        results = [*map(call, self._makers)]
        try:
            arena, weights = self._idle_arenas.pop()
        except IndexError:
            arena, weights = aligned_bytes(self._arena_bytes + 1), ()
        if self._steady:
            earlier, weights = weights, [arguments[at] for at in self._steady]
            arena[self._arena_bytes] = bool(earlier) and all(map(is_, earlier, weights))
        if not self._run((arena, *arguments, *results)):
            self._run((arena, *(np.asarray(array, order="C") for array in arguments), *results))
        self._idle_arenas.append((arena, weights))
        return results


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
