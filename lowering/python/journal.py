"""Every write that evaluation makes, so that a branch or a trip can be taken back.

A place is a Variable, a Tensor, a list, dict, set or deque, an array, a Cursor, or the
`__dict__` of an object.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from msir.lowering.python.guards import has_elements
from msir.lowering.python.values import Cursor, Variable, members, memory_of, same
from msir.runtime.tensor import Tensor, birth_of, clock

PLACES = (list, dict, set, deque, np.ndarray, Cursor)


class Change(NamedTuple):
    place: Any
    state: Any


@dataclass
class Trial:
    """Once it has ended, `changes` holds the last state of each older place that it changed."""

    start: int = field(default_factory=clock.__next__)
    changes: dict[int, Change] = field(default_factory=dict)


class Journal:
    def __init__(self) -> None:
        self.written: dict[Tensor, Any] = {}
        """The contents of Tensors that were written to. The objects themselves never change."""
        self._births: dict[int, tuple[Any, int]] = {}
        self._trials: list[Trial] = []
        self.arrays: dict[int, list[np.ndarray]] = defaultdict(list)
        """Those that evaluation made, by the memory that they use."""

    def register(self, value: Any) -> None:
        if id(value) not in self._births:
            self._births[id(value)] = value, next(clock)
            if isinstance(value, np.ndarray):
                self.arrays[memory_of(value)].append(value)

    def born(self, value: Any) -> int:
        """When `value` was made. What evaluation has not seen being made is older than it."""
        if isinstance(value, Variable):
            return value.born
        if isinstance(value, Tensor):
            return birth_of(value)
        return self._births[id(value)][1] if id(value) in self._births else -1

    def state(self, place: Any) -> Any:
        if isinstance(place, Variable):
            return place.value
        if isinstance(place, Tensor):
            return self.written.get(place)
        if isinstance(place, Cursor):
            return range(place.position)
        if isinstance(place, np.ndarray):
            return place.copy()
        if isinstance(place, dict):
            return dict(place)
        return frozenset(place) if isinstance(place, set) else tuple(place)

    def put(self, place: Any, state: Any) -> None:
        if isinstance(place, Variable):
            place.value = state
        elif isinstance(place, Tensor):
            self.written[place] = state
        elif isinstance(place, Cursor):
            place.position = len(state)
        else:
            refill(place, state)

    def touch(self, place: Any) -> None:
        """Hear that `place` may be about to change."""
        trial = self._trials[-1]
        if id(place) not in trial.changes and self.born(place) < trial.start:
            trial.changes[id(place)] = Change(place, self.state(place))

    def write(self, place: Any, state: Any) -> None:
        self.touch(place)
        self.put(place, state)

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        trial = Trial()
        self._trials.append(trial)
        try:
            yield trial
        finally:
            self._trials.pop()
            earlier, trial.changes = trial.changes, {}
            for key, (place, old) in earlier.items():
                if not _unchanged(place, old, new := self.state(place)):
                    trial.changes[key] = Change(place, new)
            # Only now, as arrays may share their memory.
            for key in trial.changes:
                self.put(*earlier[key])


def refill(container: Any, state: Any) -> None:
    if isinstance(container, np.ndarray):
        # A read-only view follows the array that was written.
        if container.flags.writeable:
            container[...] = state
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in state.items():
            container[key] = value
    elif isinstance(container, set):
        container.update(state)
    else:
        container.extend(state)


def _unchanged(place: Any, old: Any, new: Any) -> bool:
    if isinstance(place, np.ndarray):
        return has_elements(new, old)
    if isinstance(place, dict | set):
        return same(tuple(members(old)), tuple(members(new)))
    return old is new if isinstance(place, Tensor) else same(old, new)
