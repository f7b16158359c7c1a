"""Letting a compiled call write a Tensor in place, where nothing else sees the Tensor's memory."""

import threading
from collections.abc import Mapping, Sequence

from msir.runtime import locking, platform
from msir.runtime.execution.memory import Buffer
from msir.runtime.execution.model import Donations
from msir.runtime.tensor import Tensor, storage_of
from msir.runtime.tensor.storage import Storage

_returned = threading.Condition(locking.donating)
_lent: dict[Storage, int] = {}
"""The Storages that running calls are writing, each with the thread of its call."""
platform.at_fork(after_in_child=_lent.clear)


def buffers_of(inputs: Sequence[Tensor]) -> list[Buffer]:
    """The inputs of a call that writes none of them in place."""
    with locking.donating:
        if _lent:
            _await(inputs)
        return [storage_of(tensor).buffer() for tensor in inputs]


def _await(inputs: Sequence[Tensor]) -> None:
    """Wait for the calls of other threads that are writing some of `inputs`."""
    own, roots = threading.get_ident(), [storage_of(tensor).root for tensor in inputs]
    _returned.wait_for(lambda: all(_lent.get(root, own) == own for root in roots))


class Updates(Donations):
    """The Tensors that one call writes, each by the position of its next value among the results."""

    def __init__(self, targets: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._targets, self._storages = targets, list[Storage]()
        self._aliases: Mapping[int, int] = {}

    def lend(self, inputs: Sequence[Tensor], aliases: Mapping[int, int]) -> list[Buffer]:
        """As `buffers_of`. `aliases` gives, for some results, the input whose memory they may take."""
        self._aliases, targets, own = aliases, self._targets, threading.get_ident()
        donors = {at: result for result, at in aliases.items() if targets.get(result) is inputs[at]}
        with locking.donating:
            if _lent:
                _await(inputs)
            # The other inputs go first, since one of them may be a view that freezes a donor.
            buffers = {
                at: storage_of(tensor).buffer()
                for at, tensor in enumerate(inputs)
                if at not in donors
            }
            for at, result in donors.items():
                storage = storage_of(inputs[at])
                if storage not in _lent and (memory := storage.donate()) is not None:
                    self._storages.append(storage)
                    _lent[storage], self.buffers[result] = own, memory
                buffers[at] = self.buffers.get(result) or storage.buffer()
        return [buffers[at] for at in range(len(inputs))]

    def commit(self, results: Sequence[Tensor]) -> None:
        for position, target in self._targets.items():
            storage, result = storage_of(target), storage_of(results[position])
            if position in self.buffers:
                storage.mark_written()
            elif position in self._aliases:
                # The next call can then write in place.
                storage.take(result)
            else:
                storage.assign(result)

    def release(self) -> None:
        if self._storages:
            with locking.donating:
                for storage in self._storages:
                    _lent.pop(storage, None)
                _returned.notify_all()
