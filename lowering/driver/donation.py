"""Letting a compiled call write a Tensor in place, where nothing else sees the Tensor's memory."""

import threading
from collections.abc import Container, Mapping, Sequence

from msir.runtime import locking, platform
from msir.runtime.execution.memory import Buffer
from msir.runtime.execution.model import Donations
from msir.runtime.tensor import Tensor, storage_of
from msir.runtime.tensor.core import storages_of
from msir.runtime.tensor.storage import Storage, buffers_of

_returned = threading.Condition(locking.donating)
_lent: dict[Storage, int] = {}
"""The Storages that running calls are writing, each with the thread of its call."""
platform.at_fork(after_in_child=_lent.clear)


def read_only(inputs: Sequence[Tensor], unversioned: Container[int] = ()) -> list[Buffer]:
    """The inputs of a call that writes none of them in place."""
    storages = storages_of(inputs)
    with locking.donating:
        if _lent:
            _await(storages)
        return buffers_of(storages, unversioned)


def _await(storages: Sequence[Storage]) -> None:
    """Wait for the calls of other threads that are writing some of `storages`."""
    own, roots = threading.get_ident(), [storage.root for storage in storages]
    _returned.wait_for(lambda: all(_lent.get(root, own) == own for root in roots))


class Updates(Donations):
    """The Tensors that one call writes, each by the position of its next value among the results."""

    def __init__(self, targets: Mapping[int, Tensor]) -> None:
        super().__init__()
        self.targets, self._donors = targets, list[Storage]()
        self._aliases: Mapping[int, int] = {}

    def lend(self, inputs: Sequence[Tensor], aliases: Mapping[int, int]) -> list[Buffer]:
        """As `read_only`. `aliases` gives, for some results, the input whose memory they may take."""
        self._aliases, targets, own = aliases, self.targets, threading.get_ident()
        offered = sorted((at, y) for y, at in aliases.items() if targets.get(y) is inputs[at])
        storages = storages_of(inputs)
        others = storages.copy()
        for at, _ in reversed(offered):
            del others[at]
        with locking.donating:
            if _lent:
                _await(storages)
            # The other inputs go first, since one of them may be a view that freezes a donor.
            buffers = buffers_of(others)
            for at, result in offered:
                storage = storages[at]
                memory = None if storage in _lent else storage.donate()
                if memory is not None:
                    self._donors.append(storage)
                    _lent[storage], self.buffers[result] = own, memory
                buffers.insert(at, memory or storage.buffer())
        return buffers

    def commit(self, results: Sequence[Tensor]) -> None:
        for storage in self._donors:
            storage.mark_written()
        for position, target in self.targets.items():
            if position not in self.buffers:
                storage, result = storage_of(target), storage_of(results[position])
                # After `take`, the next call can write in place.
                (storage.take if position in self._aliases else storage.assign)(result)

    def release(self) -> None:
        if self._donors:
            with locking.donating:
                for storage in self._donors:
                    _lent.pop(storage, None)
                _returned.notify_all()
