"""Where Python objects keep their state: instance dicts, slots and class namespaces."""

import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from msir.lowering.python.values import ATOMS, UNBOUND, members
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor

CONTAINERS = (list, dict, set, deque)
VIEWS: tuple[type, ...] = (MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))
BOOKKEEPING = frozenset({"_born", "_msir_version", "_msir_compiled", "_jit_caches"})
"""Entries that msir keeps in an object's `__dict__`, on which no program depends."""

_IMMUTABLE_TYPE = 1 << 8
_TENSOR_FIELDS = frozenset(
    name for base in Tensor.__mro__ for name in (*getattr(base, "__annotations__", ()), *vars(base))
    if name.startswith("_")
)  # fmt: skip


def is_immutable_class(kind: type) -> bool:
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_internal(value: Any) -> bool:
    """Whether `value` is a part of the compiler, and so is no state of the program's."""
    return isinstance(value, Number) or str(type(value).__module__).startswith(
        ("msir.lowering.", "msir.dialects.", "xdsl.")
    )


def class_attribute(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return UNBOUND


def container_base(container: Any) -> Any:
    """Return the built-in class that holds the items of a list, dict, set or deque."""
    return next(base for base in (OrderedDict, *CONTAINERS) if isinstance(container, base))


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the instance dict of `value`, if it has one."""
    fields = getattr(value, "__dict__", None)
    return fields if isinstance(fields, dict) else None


def tensor_attributes(tensor: Tensor) -> dict[str, Any]:
    """Return the attributes that the program has set on a Tensor."""
    return {name: value for name, value in vars(tensor).items() if name not in _TENSOR_FIELDS}


def is_plain_tensor(value: Any) -> bool:
    return type(value) is Tensor and _TENSOR_FIELDS.issuperset(value.__dict__)


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]


def _slot(owner: Any, name: str) -> MemberDescriptorType | None:
    declared = class_attribute(type(owner), name)
    return declared if isinstance(declared, MemberDescriptorType) else None


def stored(owner: Any, name: str) -> Any:
    """Return what `owner` itself holds under `name`, or UNBOUND, without running any hook."""
    if isinstance(owner, type):
        return vars(owner).get(name, UNBOUND)
    if slot := _slot(owner, name):
        with suppress(AttributeError):
            return slot.__get__(owner)
        return UNBOUND
    return (fields_of(owner) or {}).get(name, UNBOUND)


def store(owner: Any, name: str, value: Any) -> None:
    """Set what `stored` returns. UNBOUND deletes the attribute."""
    if value is UNBOUND:
        if stored(owner, name) is UNBOUND:
            return
        if isinstance(owner, type):
            type.__delattr__(owner, name)
        elif slot := _slot(owner, name):
            slot.__delete__(owner)
        else:
            del vars(owner)[name]
    elif isinstance(owner, type):
        type.__setattr__(owner, name, value)
    elif slot := _slot(owner, name):
        slot.__set__(owner, value)
    else:
        vars(owner)[name] = value


def receiver_of(function: Any) -> Any:
    """Return the object to which a built-in method is bound, or None."""
    if not isinstance(function, BuiltinMethodType | MethodWrapperType):
        return None
    return None if isinstance(function.__self__, ModuleType) else function.__self__


def has_instance_state(value: Any) -> bool:
    return not (
        isinstance(value, type | ModuleType | FunctionType | MethodType | Tensor | Enum)
        or is_internal(value)
    )


def parts_of(value: Any) -> list[Any]:
    """Return the objects that `value` holds directly, leaving out code and namespaces."""
    if isinstance(value, MethodType):
        return [value.__self__]
    if not has_instance_state(value):
        return []
    if isinstance(value, weakref.ref):
        return [value()]
    parts = [*members(value), *(stored(value, name) for name in slots_of(type(value)))]
    if isinstance(value, BaseException):
        parts += [value.args]
    if isinstance(value, partial):
        parts += [value.func, value.args, value.keywords]
    return [*parts, fields_of(value), receiver_of(value)]


def state_of(roots: Iterable[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """Yield the objects that are reachable from `roots`, and add each to `seen`."""
    pending = list(roots)
    while pending:
        value = pending.pop()
        if not (isinstance(value, ATOMS) or id(value) in seen or is_internal(value)):
            seen[id(value)] = value
            yield value
            pending += parts_of(value)
