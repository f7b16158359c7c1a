"""Guards for the attributes that msir's own code reads from Cells, Primitives and the like.

That code runs as plain Python, so its reads are not seen one by one. They are bounded instead by
the names that the code mentions. Any other attribute is guarded only if the program reads it.
"""

from collections.abc import Iterator
from functools import cache
from types import FunctionType
from typing import Any

from msir.lowering.python.guards import Guards, is_name
from msir.lowering.python.objects import BOOKKEEPING, class_attribute
from msir.lowering.python.source import codes_in
from msir.lowering.python.values import UNBOUND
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


def _watched(owner: Versioned) -> list[str]:
    # None may give way to a child. `training` has a guard whether or not the instance holds it.
    return [
        name
        for name, value in list(vars(owner).items())
        if name != "training"
        and name not in BOOKKEEPING
        and (value is None or is_read_by_msir(owner, name, value))
    ]


def guard(guards: Guards, owner: Versioned, path: str) -> Iterator[tuple[str, Any]]:
    """Guard what msir may read from `owner`, and yield each such attribute with its value."""
    subject, kind, fields = f"an attribute of {path}", type(owner), vars(owner)
    if isinstance(owner, Parameter):
        guards.require(subject, f"{{}}._version == {owner._version}", owner)
        return
    names, watched = list(fields), _watched(owner)

    def has_only_unwatched_changes() -> bool:
        if _watched(owner) != watched:
            return False
        names[:] = fields
        return True

    guards.require(
        subject, "([*{}.__dict__] == {} or {}())", owner, names, has_only_unwatched_changes
    )
    if isinstance(owner, CellBase):
        guards.expect(subject, owner.training, "{}.training", owner)
    for name in watched:
        if is_name(name) and not hasattr(class_attribute(kind, name), "__set__"):
            guards.expect(f"{path}.{name}", fields[name], f"{{}}.{name}", owner)
        else:
            guards.expect(f"{path}.{name}", fields[name], "{}.__dict__[{}]", owner, name)
        if is_read_by_msir(owner, name, fields[name]):
            yield name, fields[name]
    mentioned = {name for base in kind.__mro__ if _is_msirs(base) for name in _mentioned_by(base)}
    declared = (name for name in sorted(mentioned) if class_attribute(kind, name) is not UNBOUND)
    for name in (*_ENTRY_POINTS, *declared):
        if not name.startswith("__") or name in _ENTRY_POINTS:
            yield name, guards.look_up(kind, name)
