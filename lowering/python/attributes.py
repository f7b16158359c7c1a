"""Evaluation of attribute reads and writes, with the guards that they need."""

import os
import sys
from functools import cached_property
from types import MemberDescriptorType, ModuleType
from typing import Any

from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import control, mixed, sandbox, strict
from msir.lowering.python.guards import class_attribute
from msir.lowering.python.origins import is_library, is_user_function, user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import ATOMS, UNBOUND, Choice, Span, Template, python_type
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant

_PROCESS_STATE = {(os, "environ"), (sys, "argv")}


def read(state: EvaluatorState, owner: Any, name: str) -> Any:
    if isinstance(owner, Choice) and name in ("shape", "ndim", "size"):
        owner = mixed.shape_owner(owner)
    if isinstance(owner, Choice):
        return control.distribute(state, owner, lambda option: read(state, option, name))
    if isinstance(owner, Number | Template | Span):
        getattr(python_type(owner), name)
        raise not_constant(f"the attribute '{name}'")
    if isinstance(owner, dict) and name == "has_key":
        return owner.__contains__
    if state.mode.restricted:
        return sandbox.attribute(owner, name)
    if type(owner) is Tensor or type(owner) in ATOMS:
        return getattr(owner, name)
    if isinstance(owner, ModuleType):
        if is_library(owner.__name__) and (owner, name) not in _PROCESS_STATE:
            return getattr(owner, name)
        return _from_namespace(state, owner, name)
    try:
        if method := user_method(owner, "__getattribute__"):
            return state.call(method, owner, name)
        return state.require_valid(_from_object(state, owner, name))
    except AttributeError as error:
        fallback = user_method(owner, "__getattr__")
        if fallback is None or is_refusal(error):
            raise
    return state.call(fallback, owner, name)


def _from_namespace(state: EvaluatorState, owner: Any, name: str) -> Any:
    path = f"{state.captured.name_of(owner)}.{name}"
    state.captured.guards.expect(
        path, vars(owner).get(name, UNBOUND), "vars({}).get({}, UNBOUND)", owner, name
    )
    return state.captured.capture(getattr(owner, name), path)


def _from_object(state: EvaluatorState, owner: Any, name: str) -> Any:
    instance = owner.__self__ if isinstance(owner, super) else owner  # type: ignore[attr-defined]
    kind = instance if isinstance(instance, type) else type(instance)
    if isinstance(owner, super):
        later = kind.__mro__[kind.__mro__.index(owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
        kind = next((base for base in later if name in vars(base)), kind)
    declared = class_attribute(kind, name)
    path = f"{state.captured.name_of(instance)}.{name}"
    instance_value = (
        UNBOUND
        if isinstance(owner, super | type)
        else getattr(owner, "__dict__", {}).get(name, UNBOUND)
    )
    if instance_value is UNBOUND and not is_library(kind.__module__):
        state.captured.guards.expect(
            f"{kind.__name__}.{name}", declared, "class_attribute({}, {})", kind, name
        )
        state.captured.capture(declared, f"{kind.__name__}.{name}")
    if instance is not kind and not isinstance(instance, type):
        if isinstance(declared, property) and declared.fget and is_user_function(declared.fget):
            return state.call(declared.fget, instance)
        if (
            isinstance(declared, cached_property)
            and instance_value is UNBOUND
            and is_user_function(declared.func)
        ):
            value = state.call(declared.func, instance)
            if not (state.is_captured(instance) or id(instance) in state.inputs):
                state.before_write(vars(instance))
                vars(instance)[name] = value
            return value
        if (getter := user_method(declared, "__get__")) and (
            instance_value is UNBOUND or hasattr(declared, "__set__")
        ):
            return state.call(getter, declared, instance, type(instance))
    is_captured = instance in state.captured
    if is_captured and name == "__dict__" and hasattr(owner, name):
        state.captured.guard_state(instance)
        return state.captured.capture(vars(owner), f"vars({state.captured.name_of(instance)})")
    if (
        is_captured
        and isinstance(declared, MemberDescriptorType)
        and not isinstance(instance, type)
    ):
        state.captured.guards.expect(
            path, getattr(owner, name, UNBOUND), "getattr({}, {}, UNBOUND)", owner, name
        )
    elif (
        is_captured
        and hasattr(owner, "__dict__")
        and not isinstance(owner, Versioned | type | super)
    ):
        state.captured.guards.expect(path, instance_value, "vars({}).get({}, UNBOUND)", owner, name)
    value = (
        object.__getattribute__(owner, name)
        if user_method(owner, "__getattr__")
        else getattr(owner, name)
    )
    if is_captured and (value is instance_value or isinstance(declared, MemberDescriptorType)):
        state.captured.capture(value, path)
    else:
        state.register(value)
    return value


def write(state: EvaluatorState, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Choice):
        control.distribute(state, owner, lambda option: write(state, option, name, value))
        return
    if state.mode.restricted:
        sandbox.forbid("an assignment to an attribute")
    declared = class_attribute(type(owner), name)
    present = getattr(owner, "__dict__", {}).get(name)
    is_captured = state.is_captured(owner) or id(owner) in state.inputs
    if isinstance(declared, property) and declared.fset and is_user_function(declared.fset):
        state.call(declared.fset, owner, value)
    elif (setter := user_method(declared, "__set__")) and not user_method(owner, "__setattr__"):
        state.call(setter, declared, owner, value)
    elif isinstance(present, Parameter) and is_captured:
        state.check(strict.parameter_assignment, owner, name, state.frames[-1].receiver)
        _from_object(state, owner, name).set_data(value)
    elif (
        is_captured
        or isinstance(owner, Tensor)
        or (not hasattr(owner, "__dict__") and state.conditions)
    ):
        subject = "self" if owner is state.frames[-1].receiver else state.captured.name_of(owner)
        raise refusal(
            TypeError(
                f"cannot assign to {subject}.{name}: of an object from outside, a graph can update only a Parameter"
            ),
            "make it a Parameter in __init__, or return the value",
        )
    else:
        if hasattr(owner, "__dict__"):
            state.before_write(vars(owner))
            state.invalidate_aliases(owner)
        if setter := user_method(owner, "__setattr__"):
            state.call(setter, owner, name, value)
        else:
            setattr(owner, name, value)
