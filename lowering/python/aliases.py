"""May-alias analysis: which objects may be the same object when the graph runs.

A join creates a new object that stands for one of its sources. A write to either must be visible
through the other on the runs where they are the same. A joined Tensor therefore carries a run-time
identity, which is dead code unless the program writes to it or compares it with `is`.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from msir.runtime.tensor import Tensor, birth_of

ITERATION_STRIDE = 1 << 32
"""A Tensor's identity is its creation time, plus this for each loop iteration begun before it."""

_Links = dict[int, list[tuple[int, bool]]]


class Aliases:
    def __init__(self) -> None:
        self._sources: _Links = defaultdict(list)
        self._joins: _Links = defaultdict(list)
        self._objects: dict[int, Callable[[], Any]] = {}

    def link(self, joined: Any, source: Any, tracked: bool = True) -> None:
        """Record that `joined` may alias `source`.

        If `tracked`, comparing their run-time identities decides whether it does.
        """
        for value in (joined, source):
            # A Tensor that the program no longer references needs no updates.
            self._objects.setdefault(
                _key(value),
                weakref.ref(value) if isinstance(value, Tensor) else _strong_reference(value),
            )
        self._sources[_key(joined)].append((_key(source), tracked))
        self._joins[_key(source)].append((_key(joined), tracked))

    def __len__(self) -> int:
        return len(self._objects)

    def retire(self, known: int, start: int) -> None:
        """Stop reporting the Tensors made since `start`, when there were `known` objects.

        They belong to an evaluation that was discarded. Their links still connect other objects.
        """
        for key in list(islice(reversed(self._objects), len(self) - known)):
            if key > start:
                self._objects[key] = _strong_reference(None)

    def keys_of(self, value: Any) -> dict[int, bool]:
        """As `of`, with `value` and retired Tensors too. A Tensor's key is its creation time."""
        if _key(value) not in self._objects:
            return {}
        return _follow(self._joins, _follow(self._sources, [(_key(value), True)]).items())

    def of(self, value: Any) -> list[tuple[Any, bool]]:
        """Return each possible alias of `value`, and whether run-time identities track it."""
        others = ((self._objects[key](), tracked) for key, tracked in self.keys_of(value).items())
        return [
            (other, tracked)
            for other, tracked in others
            if other is not None and other is not value
        ]


def _key(value: Any) -> int:
    return birth_of(value) if isinstance(value, Tensor) else -id(value)


def _strong_reference(value: Any) -> Callable[[], Any]:
    return lambda: value


def _follow(links: _Links, starts: Iterable[tuple[int, bool]]) -> dict[int, bool]:
    reached: dict[int, bool] = {}
    pending = list(starts)
    while pending:
        key, tracked = pending.pop()
        if key not in reached or reached[key] > tracked:
            reached[key] = tracked
            pending += [(other, tracked and also) for other, also in links.get(key, ())]
    return reached
