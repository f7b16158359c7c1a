"""Which objects may be one and the same when the graph runs.

A join makes a new object that stands for one of its sources. A write to either must then show
through the other, on those runs where they are the same.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msir.runtime.tensor import Tensor

Conditions = tuple[tuple[Tensor, bool], ...] | None
"""Bool scalars with the values that they must have; None if it is not known when."""

_MOST_CONDITIONS = 4

_Links = dict[int, list[tuple[Any, Conditions]]]


class Aliases:
    def __init__(self) -> None:
        self._sources: _Links = defaultdict(list)
        self._joins: _Links = defaultdict(list)

    def link(self, joined: Any, source: Any, conditions: Conditions) -> None:
        self._sources[id(joined)].append((source, conditions))
        self._joins[id(source)].append((joined, conditions))

    def of(self, value: Any) -> list[tuple[Any, Conditions]]:
        """Each other object that may be `value`, with one way in which it is."""
        if id(value) not in self._sources and id(value) not in self._joins:
            return []
        sources = list(_follow(self._sources, [(value, ())]))
        return [
            (other, conditions)
            for other, conditions in _follow(self._joins, sources)
            if other is not value
        ]


def _follow(
    links: _Links, starts: list[tuple[Any, Conditions]]
) -> Iterator[tuple[Any, Conditions]]:
    seen: dict[int, list[Conditions]] = defaultdict(list)
    pending = list(reversed(starts))
    while pending:
        value, conditions = pending.pop()
        known = seen[id(value)]
        if any(earlier is None or _implies(conditions, earlier) for earlier in known):
            continue
        known.append(conditions)
        yield value, conditions
        for other, more in links.get(id(value), ()):
            if conditions is None or more is None:
                pending.insert(0, (other, None))
            elif not any(_implies(conditions, ((flag, not wanted),)) for flag, wanted in more):
                both = conditions + tuple(
                    item for item in more if not _implies(conditions, (item,))
                )
                pending.insert(0, (other, both if len(both) <= _MOST_CONDITIONS else None))


def _implies(known: Conditions, wanted: Conditions) -> bool:
    facts = {(id(flag), value) for flag, value in known or ()}
    return wanted is not None and all((id(flag), value) in facts for flag, value in wanted)
