"""Deciding which axes of a function's arguments are symbolic."""

from collections.abc import Sequence
from typing import Any

from msir.dialects.dtypes import Shape, Spec
from msir.dialects.locations import positions
from msir.dialects.symbolic import ShapeEnv
from msir.lowering.python.arguments import Pattern, SymbolicAxis

_MOST_REFUSALS = 2
"""A symbolic compilation that has failed this often is not tried again."""
_MOST_NAMED = 6


def without_extents(key: Any) -> Any:
    """The key of a call, with a rank in place of each shape."""
    if type(key) is Spec:
        return len(key.shape), key.dtype
    return tuple([without_extents(part) for part in key]) if type(key) is tuple else key


class Family:
    """The calls that differ in their extents alone. An axis that has changed once is symbolic."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._first, self._changed = shapes, set[tuple[int, int]]()
        self.refusals = 0

    def patterns(self, shapes: Sequence[Shape]) -> list[Pattern] | None:
        """None if this call is static. An extent of 0 or 1 always is, since it may broadcast."""
        self._changed |= {
            (position, axis)
            for position, pair in enumerate(zip(self._first, shapes))
            for axis, (old, new) in enumerate(zip(*pair))
            if old != new
        }
        patterns: list[Pattern] = [
            [
                SymbolicAxis(least=2) if (position, axis) in self._changed and n > 1 else None
                for axis, n in enumerate(shape)
            ]
            for position, shape in enumerate(shapes)
        ]
        is_worth_trying = self.refusals < _MOST_REFUSALS
        return patterns if is_worth_trying and any(map(any, patterns)) else None


def described(shapes: Sequence[Shape], env: ShapeEnv) -> str:
    """The symbolic shapes, and the line behind each guard."""
    guards: dict[str, list[str]] = {}
    for decision in env.decisions:
        place = positions(decision.location)[:1]
        where = f"{place[0].file}:{place[0].line}" if place else "an operator"
        guards.setdefault(where, []).append(decision.text)
    named = [f"{where} needs {' and '.join(texts)}" for where, texts in guards.items()]
    rest = [f"{len(named) - _MOST_NAMED} more lines need guards"] * (len(named) > _MOST_NAMED)
    compiled = f"compiled for the shapes {', '.join(str(list(shape)) for shape in shapes)}"
    return "; ".join([compiled, *named[:_MOST_NAMED], *rest])
