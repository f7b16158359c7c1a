"""The undo log of evaluation, which lets a branch or a loop iteration be rolled back.

A place is a mutable location: a LocalVariable or Attribute, a Tensor, a list, dict, set or deque,
an array, a ReplayableIterator, or the `__dict__` of an object. A snapshot is a shallow copy of its
contents.
"""

import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from msir.lowering.python.edits import edit_between
from msir.lowering.python.guards import has_elements
from msir.lowering.python.objects import container_base, store, stored
from msir.lowering.python.values import (
    LocalVariable,
    Position,
    ReplayableIterator,
    members,
    memory_of,
    same,
)
from msir.runtime.tensor import Tensor, birth_of, clock

PLACES = (list, dict, set, deque, np.ndarray, ReplayableIterator)


UNREAD = object()
"""The value of a captured attribute that nothing has read, and that therefore needs no guard."""


class Attribute(LocalVariable):
    """An attribute whose value is kept apart from its object until the call replays the write."""

    def __init__(self, owner: Any, name: str, created_at: int) -> None:
        self.owner, self.name, self.created_at = owner, name, created_at
        self.initial: Any = UNREAD
        self._value: Any = UNREAD

    @property
    def value(self) -> Any:
        return self.initial if self._value is UNREAD else self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value = value


class SharedAttribute(Attribute):
    """An attribute that is written in place, because library code may read it."""

    @property
    def value(self) -> Any:
        return stored(self.owner, self.name)

    @value.setter
    def value(self, value: Any) -> None:
        store(self.owner, self.name, value)


class Change(NamedTuple):
    place: Any
    snapshot: Any


@dataclass
class Transaction:
    """A span of evaluation that is rolled back when it ends.

    Afterwards `changes` holds the final snapshot of each pre-existing place that it changed.
    """

    start: int = field(default_factory=clock.__next__)
    changes: dict[int, Change] = field(default_factory=dict)


class _WrittenTensors:
    """A map with weak keys. A Tensor that it kept alive would be updated as a possible alias."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Tensor], Any]] = {}

    def get(self, tensor: Tensor) -> Any:
        entry = self._entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def __setitem__(self, tensor: Tensor, contents: Any) -> None:
        self._entries[id(tensor)] = weakref.ref(tensor), contents


class Journal:
    def __init__(self) -> None:
        self.written = _WrittenTensors()
        """The new contents of each written Tensor. The Tensor objects themselves never change."""
        self._creation_times: dict[int, tuple[Any, int]] = {}
        self._transactions: list[Transaction] = []
        self.arrays: dict[int, list[np.ndarray]] = defaultdict(list)
        """The arrays that evaluation created, keyed by the memory that they share."""

    def register(self, value: Any) -> None:
        if id(value) not in self._creation_times:
            self._creation_times[id(value)] = value, next(clock)
            if isinstance(value, np.ndarray):
                self.arrays[memory_of(value)].append(value)

    def created_at(self, value: Any) -> int:
        """Return the logical time at which `value` was created, or -1 if it predates evaluation."""
        if isinstance(value, LocalVariable):
            return value.created_at
        if isinstance(value, Tensor):
            return birth_of(value)
        return self._creation_times[id(value)][1] if id(value) in self._creation_times else -1

    def snapshot(self, place: Any) -> Any:
        if isinstance(place, LocalVariable):
            return place.value
        if isinstance(place, Tensor):
            return self.written.get(place)
        if isinstance(place, ReplayableIterator):
            return Position(place.position)
        if isinstance(place, np.ndarray):
            return place.copy()
        if isinstance(place, dict):
            return dict(place)
        return frozenset(place) if isinstance(place, set) else tuple(place)

    def put(self, place: Any, snapshot: Any) -> None:
        if isinstance(place, LocalVariable):
            place.value = snapshot
        elif isinstance(place, Tensor):
            self.written[place] = snapshot
        elif isinstance(place, ReplayableIterator):
            place.position = snapshot.drawn
        elif self.created_at(place) < 0:
            # Other threads may use this container, so only what differs is written.
            edit = edit_between(place, self.snapshot(place), snapshot)
            edit.apply(place, edit.items)
        else:
            refill(place, snapshot)

    def before_write(self, place: Any) -> None:
        """Save a snapshot of `place`, which may be about to change."""
        transaction = self._transactions[-1]
        if id(place) not in transaction.changes and self.created_at(place) < transaction.start:
            transaction.changes[id(place)] = Change(place, self.snapshot(place))

    def write(self, place: Any, snapshot: Any) -> None:
        self.before_write(place)
        self.put(place, snapshot)

    @contextmanager
    def undone_by(self, is_fatal: Callable[[Exception], bool]) -> Iterator[Transaction]:
        """Keep the writes of the block, unless it raises an error that `is_fatal` accepts."""
        outer, inner = self._transactions[-1], Transaction()
        self._transactions.append(inner)
        try:
            yield inner
        except Exception as error:
            if is_fatal(error):
                for change in inner.changes.values():
                    self.put(*change)
            raise
        finally:
            self._transactions.pop()
            for key, change in inner.changes.items():
                if self.created_at(change.place) < outer.start:
                    outer.changes.setdefault(key, change)

    def watching(self) -> AbstractContextManager[Transaction]:
        """Keep the writes of the block. `changes` has what each place held before them."""
        return self.undone_by(lambda _: False)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        transaction = Transaction()
        self._transactions.append(transaction)
        try:
            yield transaction
        finally:
            self._transactions.pop()
            earlier, transaction.changes = transaction.changes, {}
            for key, (place, old) in earlier.items():
                if not is_unchanged(place, old, new := self.snapshot(place)):
                    transaction.changes[key] = Change(place, new)
            # Restore only after all snapshots are taken, because arrays may share memory.
            for key in transaction.changes:
                self.put(*earlier[key])


def refill(container: Any, snapshot: Any) -> None:
    """Replace the contents of `container` in place."""
    if isinstance(container, np.ndarray):
        # A read-only view is restored through the writable array that shares its memory.
        if container.flags.writeable:
            container[...] = snapshot
        return
    # The methods of a subclass have already had their effects.
    base = container_base(container)
    base.clear(container)
    if isinstance(container, dict):
        for key, value in snapshot.items():
            base.__setitem__(container, key, value)
    elif isinstance(container, set):
        base.update(container, snapshot)
    else:
        base.extend(container, snapshot)


def is_unchanged(place: Any, old: Any, new: Any) -> bool:
    if isinstance(place, np.ndarray):
        return has_elements(new, old)
    if isinstance(place, dict | set):
        return same(tuple(members(old)), tuple(members(new)))
    return old is new if isinstance(place, Tensor) else same(old, new)
