"""The captured environment: the objects that exist before compilation and that the graph uses."""

import array
import builtins
import gc
import os
from collections import ChainMap, UserDict, UserList, UserString, defaultdict, deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, Set, ValuesView
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, tensor_type
from msir.lowering.python.guards import Guards, cell_value
from msir.lowering.python.origins import (
    is_installed,
    is_installed_module,
    is_library,
    is_user_class,
    module_of,
)
from msir.lowering.python.source import codes_in
from msir.lowering.python.values import ATOMS, UNBOUND, members, memory_of
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.dispatch import LARGEST_FOLDED
from msir.runtime.tensor.storage import Contents

CONTAINERS = (list, dict, set, deque)
BUFFERS = (bytearray, array.array)
_WRAPPERS = (UserDict, UserList, UserString, ChainMap)
_VIEWS = (MappingProxyType, KeysView, ValuesView, ItemsView)


class Weight(NamedTuple):
    name: str
    tensor: Tensor
    argument: SSAValue


def _holders(owner: Any) -> list[Any]:
    """Return the user-defined objects in which an attribute of `owner` is looked up."""
    if isinstance(owner, ModuleType):
        return [] if is_library(owner.__name__) or is_installed_module(owner) else [owner]
    kind = owner if isinstance(owner, type) else type(owner)
    if not is_user_class(kind):
        return []
    bases = [base for base in kind.__mro__ if is_user_class(base)]
    return bases if owner is kind else [owner, *bases]


def _special_methods(kind: type) -> list[Any]:
    return [
        member
        for base in kind.__mro__
        for name, member in vars(base).items()
        if name.startswith("__") and name != "__init__"
    ]


class CapturedEnvironment:
    """Guards what evaluation reads of captured objects, and passes Parameters as weights."""

    def __init__(self, entry: Block, written: Set[Tensor]) -> None:
        self.guards = Guards()
        self.weights: dict[int, Weight] = {}
        self.constants: set[Tensor] = set()
        self.arrays: dict[int, list[np.ndarray]] = defaultdict(list)
        """The captured arrays, keyed by the memory that they share."""
        self._entry, self._written = entry, written
        self._names: dict[int, tuple[Any, str]] = {}
        self._weight_names: set[str] = set()
        self._wholly_guarded: set[int] = set()
        self._globals_guarded: set[FunctionType | type] = set()

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._names

    def mutables(self) -> list[Any]:
        """Return the captured mutable objects that a call could also pass as arguments."""
        return [
            value
            for value, _ in self._names.values()
            if type(value) in (Tensor, list, dict, np.ndarray)
        ]

    def name_of(self, value: Any) -> str:
        return self._names[id(value)][1] if value in self else type(value).__name__

    def capture(self, value: Any, name: str) -> Any:
        """Record `value` as captured, and guard the contents that a library could read directly."""
        pending = [(value, name)]
        while pending:
            item, path = pending.pop()
            if isinstance(item, ATOMS) or item in self:
                continue
            self._names[id(item)] = item, path
            if isinstance(item, CONTAINERS):
                items = tuple(members(item))
                self.guards.require(f"the items of {path}", "holds({}, {})", item, items)
            elif isinstance(item, BUFFERS):
                self.guards.require(f"the items of {path}", "bytes({}) == {}", item, bytes(item))
            elif item is os.environ:
                self.guards.require("the environment", "{} == {}", item, dict(item))
            elif isinstance(item, np.ndarray):
                self.arrays[memory_of(item)].append(item)
                self.guards.require(
                    f"the elements of {path}", "has_elements({}, {})", item, item.copy()
                )
            elif isinstance(item, Versioned):
                self.guards.require(
                    f"an attribute of {path}", f"{{}}._version == {item._version}", item
                )
                if isinstance(item, CellBase):
                    self.guards.require(
                        f"an attribute of {path}", "{}.training == {}", item, item.training
                    )
                # An array in a Cell is captured later, if the user's code reads it.
                pending += [
                    (part, f"{path}.{key}")
                    for key, part in vars(item).items()
                    if not isinstance(part, np.ndarray)
                ]
            elif isinstance(item, MethodType | BuiltinMethodType) and not isinstance(
                item.__self__, ModuleType
            ):
                pending.append((item.__self__, "self"))
            elif isinstance(item, _WRAPPERS):
                pending.append((vars(item), path))
            elif isinstance(item, _VIEWS):
                # Python offers no other way to reach the mapping behind a read-only proxy.
                pending += [(viewed, path) for viewed in gc.get_referents(item)]
            elif isinstance(item, partial):
                pending.append(((item.func, item.args, item.keywords), path))
            keyed = item.items() if isinstance(item, dict) else enumerate(members(item))
            pending += [
                (part, f"{path}[{key if isinstance(key, int | str) else '...'!r}]")
                for key, part in keyed
            ]
            pending += [(key, path) for key in item] if isinstance(item, dict) else []
        return value

    def read_global(self, namespace: dict[str, Any], name: str) -> Any:
        value = namespace.get(name, UNBOUND)
        self.guards.expect(f"the global {name}", value, "{}.get({}, UNBOUND)", namespace, name)
        if value is UNBOUND:
            known = namespace.get("__builtins__", builtins)
            return (known if isinstance(known, dict) else vars(known)).get(name, UNBOUND)
        return self.capture(value, name)

    def read_cell(self, cell: Any, name: str) -> Any:
        value = cell_value(cell)
        self.guards.expect(f"the enclosing variable {name}", value, "cell_value({})", cell)
        return self.capture(value, name)

    def guard_state(self, root: Any) -> None:
        """Guard every attribute that a library could reach from a user-defined object."""
        pending = [root]
        while pending:
            owner = pending.pop()
            if isinstance(owner, ATOMS) or id(owner) in self._wholly_guarded:
                continue
            self._wholly_guarded.add(id(owner))
            pending += members(owner)
            if not isinstance(owner, Tensor | Versioned) and (
                owner is root or not isinstance(owner, ModuleType)
            ):
                pending += self._attributes(owner, lambda name: not name.startswith("__"))

    def guard_globals(self, value: Any) -> None:
        """Guard what a function, or the methods of an object, may read when run as plain Python."""
        subject = value if isinstance(value, FunctionType | type) else type(value)
        if subject in self._globals_guarded or is_library(module_of(subject)):
            return
        self._globals_guarded.add(subject)
        if isinstance(subject, type):
            found = _special_methods(subject)
        else:
            found = [] if is_installed(subject) else self._read_by(subject)
        for member in found:
            if isinstance(member, FunctionType):
                self.guard_globals(member)

    def _read_by(self, function: FunctionType) -> list[Any]:
        """Guard the globals and cells of `function`, and those attributes that its code names."""
        code, namespace = function.__code__, function.__globals__
        names = dict.fromkeys(name for part in codes_in(code) for name in part.co_names)
        pending = [self.read_global(namespace, name) for name in names if name in namespace]
        pending += map(self.read_cell, function.__closure__ or (), code.co_freevars)
        found: dict[int, Any] = {}
        while pending:
            value = pending.pop()
            if id(value) not in found:
                found[id(value)] = value
                pending += members(value)
                pending += self._attributes(value, names.__contains__)
        return list(found.values())

    def _attributes(self, owner: Any, is_wanted: Callable[[str], bool]) -> Iterator[Any]:
        """Guard the wanted attributes of `owner` and of its classes, and yield their values."""
        for holder in _holders(owner):
            for name, value in list(getattr(holder, "__dict__", {}).items()):
                if not is_wanted(name):
                    continue
                path = f"{self.name_of(owner)}.{name}"
                self.guards.expect(path, value, "vars({}).get({}, UNBOUND)", holder, name)
                if isinstance(value, MemberDescriptorType):
                    value = getattr(owner, name, UNBOUND)
                    self.guards.expect(path, value, "getattr({}, {}, UNBOUND)", owner, name)
                elif isinstance(value, property):
                    value = value.fget
                elif isinstance(value, staticmethod | classmethod):
                    value = value.__func__
                yield self.capture(value, path)

    def refuse_iterator(self, value: Any) -> None:
        if value in self and isinstance(value, Iterator):
            raise refusal(
                TypeError(
                    f"the iterator {self.name_of(value)} would advance at compile time, instead of on every call"
                ),
                "take its items outside the compiled function, and pass them in",
            )

    def contents(self, tensor: Tensor) -> Contents:
        """Return a weight for a Parameter or a written Tensor, and otherwise a guarded constant."""
        storage = storage_of(tensor)
        if not isinstance(storage.contents, np.ndarray):
            raise refusal(
                RuntimeError(
                    "this Tensor was left over from compiling another graph, and has no value"
                )
            )
        if isinstance(tensor, Parameter):
            return self._weight(id(tensor), tensor.name, tensor)
        # Folding floats that change through NumPy or through a base would recompile on every call.
        if tensor in self._written or (storage.is_volatile and tensor.dtype.is_inexact):
            return self._weight(id(tensor), self.name_of(tensor), tensor)
        if tensor not in self.constants:
            self.constants.add(tensor)
            self.guards.require(
                f"the elements of {self.name_of(tensor)}",
                f"{{}}.version == {storage.version}",
                storage,
            )
        return storage.contents

    def large_constant(self, array: Array) -> SSAValue | None:
        if array.size <= LARGEST_FOLDED:
            return None
        self._names.setdefault(id(array), (array, "a constant"))
        return self._weight(id(array), "constant", wrap(np.asarray(array, order="C")))

    def _weight(self, key: int, name: str, tensor: Tensor) -> SSAValue:
        if key not in self.weights:
            unique = name if name not in self._weight_names else f"{name}#{len(self.weights)}"
            self._weight_names.add(unique)
            argument = self._entry.insert_arg(
                tensor_type(spec_of_tensor(tensor)), len(self._entry.args)
            )
            self.weights[key] = Weight(unique, tensor, argument)
        return self.weights[key].argument
