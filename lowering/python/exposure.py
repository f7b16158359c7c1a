"""Guards for what plain Python may read when it runs at compile time.

Its reads are not seen one by one, so all that it can reach is guarded and exposed.
"""

import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from msir.lowering.python.environment import CapturedEnvironment
from msir.lowering.python.objects import (
    BOOKKEEPING,
    fields_of,
    has_instance_state,
    is_internal,
    slots_of,
    state_of,
    tensor_attributes,
)
from msir.lowering.python.origins import is_library, module_of
from msir.lowering.python.source import codes_in
from msir.lowering.python.values import ATOMS, members
from msir.runtime.tensor import Tensor


def guard_state(captured: CapturedEnvironment, root: Any) -> None:
    """Guard and expose all that a library could reach from the captured object `root`."""
    captured.fix(root)
    reached = [
        value
        for value in state_of([root], captured.wholly_guarded)
        if not captured.is_local(value) and captured.original(value) is value
    ]
    captured.expose(reached)
    path = captured.name_of(root)
    for value in reached:
        captured.capture(value, path)
        if has_instance_state(value):
            for name in slots_of(type(value)):
                captured.read_attribute(value, name)
        if isinstance(value, ModuleType) and value is not root:
            continue
        for part in _attributes(captured, value, lambda name: not name.startswith("__"), own=False):
            guard_state(captured, part)


def guard_globals(captured: CapturedEnvironment, value: Any) -> None:
    """Guard what a function, or the methods of an object, may read when run as plain Python."""
    subject = value if isinstance(value, FunctionType | type) else type(value)
    if subject in captured.globals_guarded or is_library(module_of(subject)):
        return
    captured.globals_guarded.add(subject)
    found = (
        _special_methods(captured, subject)
        if isinstance(subject, type)
        else _read_by(captured, subject)
    )
    for member in found:
        if isinstance(member, FunctionType):
            guard_globals(captured, member)


def _special_methods(captured: CapturedEnvironment, kind: type) -> list[Any]:
    return [
        captured.guards.look_up(kind, name)
        for base in _own_classes(kind)
        for name, member in vars(base).items()
        if name.startswith("__") and name != "__init__" and isinstance(member, FunctionType)
    ]


def _read_by(captured: CapturedEnvironment, function: FunctionType) -> list[Any]:
    """Guard the globals and cells of `function`, and those attributes that its code names."""
    code, namespace = function.__code__, function.__globals__
    names = dict.fromkeys(name for part in codes_in(code) for name in part.co_names)
    found: dict[int, Any] = {}
    captured.expose([sys.modules.get(str(namespace.get("__name__")))])
    with captured.exposing():
        pending = [captured.read_global(namespace, name) for name in names if name in namespace]
        pending += map(captured.read_cell, function.__closure__ or (), code.co_freevars)
        while pending:
            value = captured.original(pending.pop())
            if id(value) not in found and not isinstance(value, ATOMS):
                found[id(value)] = value
                pending += members(value)
                pending += _attributes(captured, value, names.__contains__, own=True)
    captured.expose(found.values())
    return list(found.values())


def _attributes(
    captured: CapturedEnvironment, owner: Any, is_wanted: Callable[[str], bool], own: bool
) -> Iterator[Any]:
    """Guard the wanted attributes of a namespace or of an object's classes, and yield them.

    With `own`, that includes the attributes which an instance holds itself.
    """
    if isinstance(owner, ModuleType):
        holders: list[Any] = [] if is_library(owner.__name__) else [owner]
    else:
        holders = _own_classes(owner if isinstance(owner, type) else type(owner))
    captured.expose(holders)
    for holder in holders:
        if isinstance(holder, type):
            size = f"len({{}}) == {len(vars(holder))}"
            captured.guards.require(f"the class {holder.__name__}", size, vars(holder))
    places = [(holder, name) for holder in holders for name in list(vars(holder))]
    if isinstance(owner, Tensor):
        places += [(owner, name) for name in tensor_attributes(owner)]
    elif own and not isinstance(owner, type | ModuleType):
        places += [(owner, name) for name in (*(fields_of(owner) or ()), *slots_of(type(owner)))]
    for holder, name in places:
        if is_wanted(name) and name not in BOOKKEEPING and not is_internal(owner):
            value = captured.original(captured.read_attribute(holder, name))
            if isinstance(value, property):
                value = value.fget
            elif isinstance(value, staticmethod | classmethod):
                value = value.__func__
            yield value


def _own_classes(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if not is_library(str(base.__module__))]
