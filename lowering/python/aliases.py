"""Which objects may be one and the same when the graph runs.

A join makes a new object that stands for one of its sources. A write to either must then show
through the other, on those runs where they are the same. So a joined Tensor carries a run-time
identity, which is dead code unless something is written or compared with `is`.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from msir.runtime.tensor import Tensor, birth_of

ITERATION_STRIDE = 1 << 32
"""The identity of a Tensor is when it was made, plus this for each trip that loops had begun."""

_Links = dict[int, list[tuple[int, bool]]]


class Aliases:
    def __init__(self) -> None:
        self._sources: _Links = defaultdict(list)
        self._joins: _Links = defaultdict(list)
        self._objects: dict[int, Callable[[], Any]] = {}

    def link(self, joined: Any, source: Any, tracked: bool = True) -> None:
        """Note that `joined` may be `source`. If `tracked`, their identities tell when it is."""
        for value in (joined, source):
            # A Tensor that the program has let go of needs no updates.
            self._objects[_key(value)] = (
                weakref.ref(value) if isinstance(value, Tensor) else _strong_reference(value)
            )
        self._sources[_key(joined)].append((_key(source), tracked))
        self._joins[_key(source)].append((_key(joined), tracked))

    def of(self, value: Any) -> list[tuple[Any, bool]]:
        """Each other object that may be `value`, and whether their identities tell when it is."""
        if _key(value) not in self._objects:
            return []
        found = _follow(self._joins, _follow(self._sources, [(_key(value), True)]).items())
        others = ((self._objects[key](), tracked) for key, tracked in found.items())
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
