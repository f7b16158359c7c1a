"""Deciding which axes of a function's arguments are symbolic."""

import re
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import NameLoc

from msir.dialects.dtypes import Shape, Spec
from msir.dialects.locations import positions
from msir.dialects.symbolic import ShapeEnv
from msir.lowering.python.arguments import Pattern
from msir.runtime.tensor.placeholder import SymbolicAxis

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

    def attempts(self, shapes: Sequence[Shape], declared: Sequence[Pattern]) -> list[list[Pattern]]:
        """The patterns to try for this call, in order. There are none if it is static."""
        self._changed |= {
            (position, axis)
            for position, pair in enumerate(zip(self._first, shapes))
            for axis, (old, new) in enumerate(zip(*pair))
            if old != new
        }
        found: list[list[Pattern]] = []
        for fit in (with_general_hint, _with_real_hint):
            patterns: list[Pattern] = [
                [
                    self._inferred(position, axis, size) if known is None else fit(known, size)
                    for axis, (known, size) in enumerate(zip(pattern, shape))
                ]
                for position, (pattern, shape) in enumerate(zip(declared, shapes))
            ]
            if any(map(any, patterns)) and patterns not in found:
                found.append(patterns)
        return found

    def _inferred(self, position: int, axis: int, size: int) -> SymbolicAxis | None:
        """An extent of 0 or 1 stays static, since it may broadcast."""
        return SymbolicAxis(least=2) if (position, axis) in self._changed and size > 1 else None

    @property
    def is_worth_trying(self) -> bool:
        return self.refusals < _MOST_REFUSALS


def with_general_hint(axis: SymbolicAxis, size: int) -> SymbolicAxis:
    """A declared axis. Under a hint of 0 or 1, each shortcut for that size would become a guard."""
    axis = axis._replace(least=max(axis.least, 1 if size else 0))
    larger = (n for n in range(2, 2 + axis.divisor) if axis.admits(n))
    return axis._replace(hint=next(larger, None)) if size in (0, 1) else axis


def _with_real_hint(axis: SymbolicAxis, size: int) -> SymbolicAxis | None:
    return axis._replace(least=max(axis.least, 1)) if size else None


def _place(location: Any) -> str:
    if found := positions(location):
        return f"{found[0].file}:{found[0].line}"
    return f"the node '{location.desc.data}'" if isinstance(location, NameLoc) else "an operator"


def shortened(texts: Sequence[str], separator: str, most: int = _MOST_NAMED) -> str:
    rest = [f"{len(texts) - most} more"] * (len(texts) > most)
    return separator.join([*texts[:most], *rest])


def described(shapes: Sequence[Shape], env: ShapeEnv) -> str:
    """The symbolic shapes, and the line behind each guard. Specialisations come first."""
    guards: dict[str, dict[str, None]] = {}
    for decision in sorted(env.decisions, key=lambda d: not re.search(r"== \d+$", d.text)):
        guards.setdefault(_place(decision.location), {})[decision.text] = None
    named = [f"{where} needs {shortened([*texts], ' and ', 3)}" for where, texts in guards.items()]
    compiled = f"compiled for the shapes {shortened([str(list(shape)) for shape in shapes], ', ')}"
    return shortened([compiled, *named], "; ", _MOST_NAMED + 1)
