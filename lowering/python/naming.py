"""What the evaluator calls things in the IR: the paths of Cells, and the names of values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from msir.dialects.names import identifier
from msir.runtime.cell import CellBase, joined


class CellPaths:
    """The Cells that are being called. Paths do not affect results, so they need no guards."""

    def __init__(self) -> None:
        self._stack: list[tuple[CellBase, str]] = []
        self._trees: dict[int, dict[int, tuple[CellBase, str]]] = {}
        self._unregistered: dict[str, dict[int, tuple[CellBase, int]]] = {}

    def is_innermost(self, cell: CellBase) -> bool:
        return bool(self._stack) and self._stack[-1][0] is cell

    @contextmanager
    def entered(self, cell: CellBase) -> Iterator[str]:
        self._stack.append((cell, self._path(cell)))
        try:
            yield self._stack[-1][1]
        finally:
            self._stack.pop()

    def _path(self, cell: CellBase) -> str:
        """Its path from the nearest caller that holds it, or else its class under its caller."""
        for caller, path in reversed(self._stack):
            if id(caller) not in self._trees:
                self._trees[id(caller)] = _descendants(caller)
            if found := self._trees[id(caller)].get(id(cell)):
                return f"{path}{found[1]}"
        path = joined(self._stack[-1][1] if self._stack else "", type(cell).__name__)
        namesakes = self._unregistered.setdefault(path, {})
        _, number = namesakes.setdefault(id(cell), (cell, len(namesakes)))
        return f"{path}_{number}" if number else path


def _descendants(root: CellBase) -> dict[int, tuple[CellBase, str]]:
    """Each Cell under `root` by its id, with its shortest path, such as `.layer1.0`."""
    pending = [(root, "")]
    found = {id(root): pending[0]}
    for cell, path in pending:
        for name, child in vars(cell).items():
            if issubclass(type(child), CellBase) and id(child) not in found:
                found[id(child)] = child, f"{path}.{name}"
                pending.append(found[id(child)])
    return found


class Name(NamedTuple):
    text: str
    is_provisional: bool


class ValueNames:
    """A value keeps the name of the first variable that is assigned it.

    Until then it has a provisional name: that of the Cell that returned it, or of the variable
    that it was first read from, as with a parameter or a value that a loop carries.
    """

    def __init__(self) -> None:
        self._provisional: set[SSAValue] = set()

    def assigned(self, value: SSAValue, name: str) -> None:
        if (not value.name_hint or value in self._provisional) and (hint := identifier(name)):
            self._provisional.discard(value)
            value.name_hint = hint

    def seen_as(self, value: SSAValue, name: str) -> None:
        if not value.name_hint:
            value.name_hint = identifier(name)
            if not isinstance(value, BlockArgument):
                self._provisional.add(value)

    def of(self, value: SSAValue) -> Name:
        return Name(value.name_hint or "", value in self._provisional)

    def copy(self, name: Name, value: SSAValue, old_prefix: str, new_prefix: str) -> None:
        """Give `value` the name of its twin in another Cell. The prefixes are their paths."""
        if name.text and name.is_provisional:
            self._provisional.add(value)
            if name.text.startswith(old_prefix):
                value.name_hint = new_prefix + name.text.removeprefix(old_prefix)
                return
        value.name_hint = name.text or None
