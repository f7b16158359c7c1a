"""Guards for the attributes that msir's own code reads from Cells, Primitives and the like.

That code runs as plain Python, so its reads are not seen one by one. They are bounded instead by
the names that the code mentions. Any other attribute is guarded only if the program reads it.
"""

from collections.abc import Iterator
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

from msir.lowering.python.guards import Guards
from msir.lowering.python.objects import BOOKKEEPING, class_attribute
from msir.lowering.python.source import codes_in
from msir.lowering.python.values import UNBOUND, same
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter, ParameterTuple
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor

_ENTRY_POINTS = ("__call__", "construct", "bprop")
_FOUNDATIONS = ("msir.runtime.", "msir.nn.cell")
"""The modules of the base classes, which declare every attribute that they read."""


def _is_msirs(kind: type) -> bool:
    return kind.__module__.startswith("msir.")


@cache
def _mentioned_by(base: type) -> frozenset[str]:
    if base.__module__.startswith(_FOUNDATIONS):
        return frozenset()
    methods = (getattr(member, "fget", member) for member in vars(base).values())
    return frozenset(
        name
        for method in methods
        if isinstance(method, FunctionType)
        for code in codes_in(method.__code__)
        for name in code.co_names
    )


def is_read_by_msir(owner: Versioned, name: str, value: Any) -> bool:
    """Whether msir's code may read the attribute `name` while it holds `value`."""
    if name in BOOKKEEPING:
        return False
    if name in _ENTRY_POINTS or isinstance(value, CellBase | Parameter | ParameterTuple):
        return True
    if _is_msirs(type(owner)) and not isinstance(value, Tensor):
        return True
    bases = filter(_is_msirs, type(owner).__mro__)
    return any(name in vars(base) or name in _mentioned_by(base) for base in bases)


def is_watched(owner: Versioned, name: str, value: Any) -> bool:
    # None may give way to a child, and a new attribute may shadow a method.
    return name not in BOOKKEEPING and (
        value is None
        or is_read_by_msir(owner, name, value)
        or isinstance(class_attribute(type(owner), name), FunctionType)
    )


class _Expectation:
    """The watched attributes of one object."""

    def __init__(self, owner: Versioned, path: str) -> None:
        self.owner, self.path, self._kind = owner, path, type(owner)
        self._names = list(vars(owner))
        self.attributes = self._watched(dict(vars(owner)))

    def _watched(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value for name, value in fields.items() if is_watched(self.owner, name, value)
        }

    def is_met_by(self, fields: dict[str, Any]) -> bool:
        if (names := [*fields]) != self._names:
            if [*self._watched(fields)] != [*self.attributes]:
                return False
            self._names = names
        present = map(fields.__getitem__, self.attributes)
        return type(self.owner) is self._kind and all(map(same, present, self.attributes.values()))


class _Snapshot(NamedTuple):
    expectations: list[_Expectation]
    live: list[dict[str, Any]]
    copies: list[dict[str, Any]]
    volatile: list[_Expectation]
    """Objects that change between any two calls, and are always checked in full."""


class LibraryState:
    """One guard for all of msir's objects that a compilation has captured.

    A network has hundreds, so the usual case is one comparison of two lists of dicts. Each dict
    holds its object's version, which tells apart the values that merely compare equal.
    """

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._snapshot = _Snapshot([], [], [], [])
        self._changed_last: set[_Expectation] = set()

    def guard(self, owner: Versioned, path: str) -> Iterator[tuple[str, Any]]:
        """Guard what msir may read from `owner`, and yield each such attribute with its value."""
        guards, kind = self._guards, type(owner)
        if isinstance(owner, Parameter):
            test = f"{{0}}._msir_version == {owner._msir_version} and {{0}}.requires_grad is {{1}}"
            guards.require(f"an attribute of {path}", test, owner, owner.requires_grad)
            return
        if not self._snapshot.expectations:
            guards.check(self._subject, self._holds)
        expected = _Expectation(owner, path)
        self._snapshot.expectations.append(expected)
        self._snapshot.live.append(vars(owner))
        self._snapshot.copies.append(dict(vars(owner)))
        for name, value in expected.attributes.items():
            if is_read_by_msir(owner, name, value):
                yield name, value
        for name in _members_read(kind):
            yield name, guards.look_up(kind, name)

    def _holds(self) -> bool:
        snapshot = self._snapshot
        if _are_equal(snapshot.live, snapshot.copies):
            if self._changed_last:
                self._changed_last = set()
        elif not self._refresh(snapshot):
            return False
        return not snapshot.volatile or all(
            expected.is_met_by(vars(expected.owner)) for expected in snapshot.volatile
        )

    def _refresh(self, old: _Snapshot) -> bool:
        """Check the objects that have changed, and take a new snapshot if the guard still holds."""
        new, changed = _Snapshot([], [], [], old.volatile.copy()), set()
        for expected, live, copy in zip(old.expectations, old.live, old.copies):
            if not _are_equal(live, copy):
                copy = dict(live := vars(expected.owner))
                if not expected.is_met_by(copy):
                    return False
                if expected in self._changed_last:
                    new.volatile.append(expected)
                    continue
                changed.add(expected)
            new.expectations.append(expected)
            new.live.append(live)
            new.copies.append(copy)
        self._snapshot, self._changed_last = new, changed
        return True

    def _subject(self) -> str:
        everything = (*self._snapshot.expectations, *self._snapshot.volatile)
        changed = (each.path for each in everything if not each.is_met_by(vars(each.owner)))
        return f"an attribute of {next(changed, 'a Cell')}"


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except (TypeError, ValueError, RuntimeError):
        # Two different Tensors or arrays need not have one truth value.
        return False


def _members_read(kind: type) -> list[str]:
    mentioned = {name for base in kind.__mro__ if _is_msirs(base) for name in _mentioned_by(base)}
    declared = (name for name in sorted(mentioned) if class_attribute(kind, name) is not UNBOUND)
    return [*_ENTRY_POINTS, *(name for name in declared if not name.startswith("__"))]
