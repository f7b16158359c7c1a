"""`owner.name` and `owner.name = value`."""

import os
import sys
from functools import cached_property
from types import MemberDescriptorType, ModuleType
from typing import Any

from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import control, sandbox, strict
from msir.lowering.python.guards import class_attribute
from msir.lowering.python.machine import Machine
from msir.lowering.python.origins import is_library, is_users, user_method
from msir.lowering.python.values import ATOMS, UNBOUND, Choice, Span, Template, python_type
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import not_constant

_PROCESS_STATE = {(os, "environ"), (sys, "argv")}


def read(machine: Machine, owner: Any, name: str) -> Any:
    if isinstance(owner, Choice):
        return control.distribute(machine, owner, lambda option: read(machine, option, name))
    if isinstance(owner, Number | Template | Span):
        getattr(python_type(owner), name)
        raise not_constant(f"the attribute '{name}'")
    if isinstance(owner, dict) and name == "has_key":
        return owner.__contains__
    if machine.mode.restricted:
        return sandbox.attribute(owner, name)
    if type(owner) is Tensor or type(owner) in ATOMS:
        return getattr(owner, name)
    if isinstance(owner, ModuleType):
        if is_library(owner.__name__) and (owner, name) not in _PROCESS_STATE:
            return getattr(owner, name)
        return _from_namespace(machine, owner, name)
    try:
        if method := user_method(owner, "__getattribute__"):
            return machine.call(method, owner, name)
        return machine.usable(_from_object(machine, owner, name))
    except AttributeError as error:
        fallback = user_method(owner, "__getattr__")
        if fallback is None or is_refusal(error):
            raise
    return machine.call(fallback, owner, name)


def _from_namespace(machine: Machine, owner: Any, name: str) -> Any:
    path = f"{machine.outside.name_of(owner)}.{name}"
    machine.outside.guards.expect(
        path, vars(owner).get(name, UNBOUND), "vars({}).get({}, UNBOUND)", owner, name
    )
    return machine.outside.adopt(getattr(owner, name), path)


def _from_object(machine: Machine, owner: Any, name: str) -> Any:
    instance = owner.__self__ if isinstance(owner, super) else owner  # type: ignore[attr-defined]
    kind = instance if isinstance(instance, type) else type(instance)
    if isinstance(owner, super):
        later = kind.__mro__[kind.__mro__.index(owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
        kind = next((base for base in later if name in vars(base)), kind)
    declared = class_attribute(kind, name)
    path = f"{machine.outside.name_of(instance)}.{name}"
    own = (
        UNBOUND
        if isinstance(owner, super | type)
        else getattr(owner, "__dict__", {}).get(name, UNBOUND)
    )
    if own is UNBOUND and not is_library(kind.__module__):
        machine.outside.guards.expect(
            f"{kind.__name__}.{name}", declared, "class_attribute({}, {})", kind, name
        )
        machine.outside.adopt(declared, f"{kind.__name__}.{name}")
    if instance is not kind and not isinstance(instance, type):
        if isinstance(declared, property) and declared.fget and is_users(declared.fget):
            return machine.call(declared.fget, instance)
        if isinstance(declared, cached_property) and own is UNBOUND and is_users(declared.func):
            value = machine.call(declared.func, instance)
            if not (machine.is_outside(instance) or id(instance) in machine.inputs):
                machine.touch(vars(instance))
                vars(instance)[name] = value
            return value
        if (getter := user_method(declared, "__get__")) and (
            own is UNBOUND or hasattr(declared, "__set__")
        ):
            return machine.call(getter, declared, instance, type(instance))
    is_outside = instance in machine.outside
    if is_outside and name == "__dict__" and hasattr(owner, name):
        machine.outside.guard_state(instance)
        return machine.outside.adopt(vars(owner), f"vars({machine.outside.name_of(instance)})")
    if is_outside and isinstance(declared, MemberDescriptorType) and not isinstance(instance, type):
        machine.outside.guards.expect(
            path, getattr(owner, name, UNBOUND), "getattr({}, {}, UNBOUND)", owner, name
        )
    elif (
        is_outside
        and hasattr(owner, "__dict__")
        and not isinstance(owner, Versioned | type | super)
    ):
        machine.outside.guards.expect(path, own, "vars({}).get({}, UNBOUND)", owner, name)
    value = (
        object.__getattribute__(owner, name)
        if user_method(owner, "__getattr__")
        else getattr(owner, name)
    )
    if is_outside and (value is own or isinstance(declared, MemberDescriptorType)):
        machine.outside.adopt(value, path)
    else:
        machine.own(value)
    return value


def write(machine: Machine, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Choice):
        control.distribute(machine, owner, lambda option: write(machine, option, name, value))
        return
    if machine.mode.restricted:
        sandbox.forbid("an assignment to an attribute")
    declared = class_attribute(type(owner), name)
    present = getattr(owner, "__dict__", {}).get(name)
    is_outside = machine.is_outside(owner) or id(owner) in machine.inputs
    if isinstance(declared, property) and declared.fset and is_users(declared.fset):
        machine.call(declared.fset, owner, value)
    elif (setter := user_method(declared, "__set__")) and not user_method(owner, "__setattr__"):
        machine.call(setter, declared, owner, value)
    elif isinstance(present, Parameter) and is_outside:
        machine.check(strict.parameter_assignment, owner, name, machine.frames[-1].receiver)
        _from_object(machine, owner, name).set_data(value)
    elif (
        is_outside
        or isinstance(owner, Tensor)
        or (not hasattr(owner, "__dict__") and machine.conditions)
    ):
        subject = "self" if owner is machine.frames[-1].receiver else machine.outside.name_of(owner)
        raise refusal(
            TypeError(
                f"cannot assign to {subject}.{name}: of an object from outside, a graph can update only a Parameter"
            ),
            "make it a Parameter in __init__, or return the value",
        )
    else:
        if hasattr(owner, "__dict__"):
            machine.touch(vars(owner))
            machine.changed(owner)
        if setter := user_method(owner, "__setattr__"):
            machine.call(setter, owner, name, value)
        else:
            setattr(owner, name, value)
