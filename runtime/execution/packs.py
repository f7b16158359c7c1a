"""The store of packed weights, which all models and threads share.

A pack is known by its recipe and the versions of its weights, and lives while a model holds it.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from msir.runtime.execution.manifest import Manifest, Pack
from msir.runtime.execution.memory import Buffer, Layout, Pool
from msir.runtime.locking import packing

Table = ctypes.Array[ctypes.c_void_p]

_packs: WeakValueDictionary[tuple[object, ...], Buffer] = WeakValueDictionary()
_pools: WeakValueDictionary[str, Pool] = WeakValueDictionary()


def packed_bytes() -> int:
    """The memory that the packed weights of all models take."""
    with packing:
        return sum(pack.array.nbytes for pack in _packs.values())


def table_of(addresses: Sequence[int | None]) -> Table:
    return (ctypes.c_void_p * len(addresses))(*addresses)


class Packed(NamedTuple):
    """A model's packs for some versions of its weights."""

    versions: list[int]
    packs: list[Buffer]
    table: Table


class PackedWeights:
    """The packs that one model used last."""

    def __init__(self, manifest: Manifest) -> None:
        self._weights, self._packs = manifest.weights, manifest.packs
        with packing:
            self._pools = [_pools.setdefault(pack.recipe, _pool_for(pack)) for pack in self._packs]
        self._latest: Packed | None = None

    def find(self, arguments: Sequence[Buffer]) -> Packed | None:
        latest = self._latest
        if latest and latest.versions == [arguments[at].version for at in self._weights]:
            return latest
        return None

    def make(self, arguments: Sequence[Buffer], prepare: Callable[[Table, Table], None]) -> Packed:
        """Take what the store has, and have `prepare` fill the rest."""
        keys = [
            (pack.recipe, *(arguments[at].version for at in pack.arguments)) for pack in self._packs
        ]
        with packing:
            found = [_packs.get(key) for key in keys]
            stale, self._latest = [*self._latest.packs][::-1] if self._latest else [], None
            packs = []
            for present, pool in zip(found, self._pools):
                # Dropped just before its successor is taken, which can then reuse its memory.
                del stale[-1:]
                packs.append(present or pool.take())
            if not all(found):
                prepare(
                    table_of([arguments[at].address for at in self._weights]),
                    table_of([None if old else new.address for old, new in zip(found, packs)]),
                )
                _packs.update(zip(keys, packs))
            versions = [arguments[at].version for at in self._weights]
            packed = self._latest = Packed(versions, packs, table_of([p.address for p in packs]))
            return packed


def _pool_for(pack: Pack) -> Pool:
    return Pool(Layout((pack.nbytes,), np.dtype(np.uint8)), most_kept=1, is_aligned=True)
