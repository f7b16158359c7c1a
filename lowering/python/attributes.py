"""Evaluation of attribute reads and writes, with the guards that they need."""

from functools import cached_property
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import control, exposure, library_state, mixed, sandbox, strict
from msir.lowering.python.guards import is_name
from msir.lowering.python.objects import (
    class_attribute,
    fields_of,
    is_immutable_class,
    is_internal,
    is_plain_tensor,
    store,
    stored,
    tensor_attributes,
)
from msir.lowering.python.origins import is_library, is_user_function, user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import ATOMS, UNBOUND, Choice, Span, Template, python_type, same
from msir.runtime.cell import CellBase
from msir.runtime.number import Number
from msir.runtime.parameter import Parameter
from msir.runtime.settings import GRAPH_MODE, settings
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant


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
    if type(owner) in ATOMS:
        return getattr(owner, name)
    if isinstance(owner, ModuleType):
        return _from_module(state, owner, name)
    if isinstance(owner, Tensor):
        _refuse_if_joined(state, owner, name)
    try:
        if method := _hook(state, owner, "__getattribute__"):
            return state.call(method, owner, name)
        return read_plainly(state, owner, name)
    except AttributeError as error:
        fallback = None if is_refusal(error) else _hook(state, owner, "__getattr__")
        if fallback is None:
            raise
    return state.call(fallback, owner, name)


def _hook(state: EvaluatorState, owner: Any, name: str) -> Any:
    return None if type(owner) is Tensor else user_method(owner, name)


def _refuse_if_joined(state: EvaluatorState, tensor: Tensor, name: str) -> None:
    """A join makes a plain Tensor, which lacks what a subclass or an attribute gave its sources."""
    for source, _ in state.aliases.of(tensor):
        if isinstance(source, Tensor) and not is_plain_tensor(source):
            declared = class_attribute(type(source), name)
            is_own = name in tensor_attributes(source) and not isinstance(source, Parameter)
            if is_own or is_user_function(getattr(declared, "fget", declared)):
                raise not_constant(f"'{name}' of a Tensor that a variable condition chose")


def _from_module(state: EvaluatorState, owner: ModuleType, name: str) -> Any:
    captured = state.captured
    if name == "__dict__":
        return _namespace(state, owner)
    if name not in vars(owner) and is_library(owner.__name__):
        # A library may load the name on first use.
        getattr(owner, name, None)
    captured.capture(owner, owner.__name__)
    value = _existing(state, owner, name)
    if value is not UNBOUND:
        return value
    if is_user_function(fallback := state.stored(owner, "__getattr__")):
        return state.call(fallback, name)
    return captured.capture(getattr(owner, name), f"{captured.name_of(owner)}.{name}")


def _namespace(state: EvaluatorState, owner: Any) -> Any:
    fields = vars(owner)
    if state.is_outside(owner):
        exposure.guard_state(state.captured, owner)
        state.captured.expose([fields])
        return state.captured.capture(fields, f"vars({state.captured.name_of(owner)})")
    state.register(fields)
    return fields


def _existing(state: EvaluatorState, owner: Any, name: str) -> Any:
    value = state.stored(owner, name)
    if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
        raise not_constant(f"whether the attribute '{name}' exists")
    return value


def _declared(state: EvaluatorState, kind: type, name: str) -> Any:
    found = state.captured.guards.look_up(kind, name)
    for base in kind.__mro__ if state.attributes else ():
        if (id(base), name) in state.attributes:
            if (value := _existing(state, base, name)) is not UNBOUND:
                return value
        elif name in vars(base):
            break
    return state.captured.capture(found, f"{kind.__name__}.{name}")


def read_plainly(state: EvaluatorState, owner: Any, name: str) -> Any:
    """Evaluate `object.__getattribute__(owner, name)`, or its like for a class or a `super`."""
    if isinstance(owner, super):
        return _from_super(state, owner, name)
    if name == "__dict__" and hasattr(owner, name):
        return _namespace(state, owner)
    if isinstance(owner, type):
        return _from_class(state, owner, name)
    kind = type(owner)
    if is_internal(owner) or (is_immutable_class(kind) and fields_of(owner) is None):
        return _natively(state, owner, name)
    declared = _declared(state, kind, name)
    is_slot = isinstance(declared, MemberDescriptorType)
    if is_slot or not hasattr(type(declared), "__set__"):
        # The guard on a whole Cell or Parameter sees a method shadowed.
        is_method = isinstance(owner, Versioned) and isinstance(declared, FunctionType)
        if not is_method or name in vars(owner) or (id(owner), name) in state.attributes:
            value = _existing(state, owner, name)
            if value is not UNBOUND:
                state.register(value)
                return value
    if declared is UNBOUND or is_slot:
        return _natively(state, owner, name)
    return _bound(state, declared, owner, kind, name)


def _from_class(state: EvaluatorState, kind: type, name: str) -> Any:
    declared, of_metaclass = _declared(state, kind, name), _declared(state, type(kind), name)
    if declared is not UNBOUND and not hasattr(type(of_metaclass), "__set__"):
        return _bound(state, declared, None, kind, name)
    if of_metaclass is not UNBOUND:
        return _bound(state, of_metaclass, kind, type(kind), name)
    return _natively(state, kind, name)


def _from_super(state: EvaluatorState, proxy: Any, name: str) -> Any:
    instance, kind = proxy.__self__, proxy.__self_class__
    for base in kind.__mro__[kind.__mro__.index(proxy.__thisclass__) + 1 :]:
        if not is_immutable_class(base):
            state.captured.capture(base, base.__name__)
        if (declared := _existing(state, base, name)) is not UNBOUND:
            return _bound(state, declared, None if instance is kind else instance, kind, name)
    return getattr(proxy, name)


def _bound(state: EvaluatorState, declared: Any, instance: Any, kind: type, name: str) -> Any:
    """Apply the descriptor protocol to what a class holds. `instance` is None for the class."""
    if not hasattr(type(declared), "__get__"):
        return state.require_valid(declared)
    if getter := user_method(declared, "__get__"):
        return state.call(getter, declared, instance, kind)
    if instance is not None and isinstance(declared, property) and declared.fget:
        if is_user_function(declared.fget) or _is_library_state(state, instance):
            return state.call(declared.fget, instance)
    elif instance is not None and isinstance(declared, cached_property):
        value = state.call(declared.func, instance)
        write_plainly(state, instance, name, value)
        return value
    value = type(declared).__get__(declared, instance, kind)
    if hasattr(type(declared), "__set__") and not isinstance(declared, property):
        return _guarded(state, instance, name, value)
    state.register(value)
    return value


def _is_library_state(state: EvaluatorState, owner: Any) -> bool:
    return owner in state.captured and not isinstance(owner, Tensor | Versioned | type)


def _natively(state: EvaluatorState, owner: Any, name: str) -> Any:
    """Read an attribute that C code provides, or raise Python's own AttributeError."""
    has_fallback = _hook(state, owner, "__getattr__") or _hook(state, owner, "__getattribute__")
    if not has_fallback:
        try:
            return _guarded(state, owner, name, getattr(owner, name))
        except AttributeError:
            if _is_library_state(state, owner) and is_immutable_class(type(owner)):
                subject = f"{state.captured.name_of(owner)}.{name}"
                state.captured.guards.require(subject, "not hasattr({}, {})", owner, name)
            raise
    lookup = type.__getattribute__ if isinstance(owner, type) else object.__getattribute__
    return lookup(owner, name)


def _guarded(state: EvaluatorState, owner: Any, name: str, value: Any) -> Any:
    """Guard an attribute that C code provides by reading it again, if that gives the same."""
    is_contents_guarded = isinstance(owner, (*ATOMS, list, dict, set, tuple, np.ndarray))
    if _is_library_state(state, owner) and not (is_contents_guarded or is_internal(owner)):
        path = f"{state.captured.name_of(owner)}.{name}"
        is_own_method = getattr(value, "__self__", None) is owner
        if not is_own_method and is_name(name) and same(value, getattr(owner, name)):
            state.captured.guards.expect(path, value, f"{{}}.{name}", owner)
            return state.captured.capture(value, path)
    state.register(value)
    return value


def write(state: EvaluatorState, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Choice):
        control.distribute(state, owner, lambda option: write(state, option, name, value))
        return
    if state.mode.restricted:
        sandbox.forbid("an assignment to an attribute")
    setter = state.captured.guards.look_up(type(owner), "__setattr__")
    if is_user_function(setter) or (
        isinstance(setter, FunctionType) and not isinstance(owner, Versioned)
    ):
        state.call(setter, owner, name, value)
    else:
        write_plainly(state, owner, name, value)


def write_plainly(state: EvaluatorState, owner: Any, name: str, value: Any) -> None:
    """Evaluate an assignment for which the class has no `__setattr__` of the user's."""
    declared = _declared(state, type(owner), name)
    is_outside = state.is_outside(owner) or id(owner) in state.inputs
    is_slot = isinstance(declared, MemberDescriptorType)
    state.register(value)
    if isinstance(declared, property) and declared.fset:
        state.call(declared.fset, owner, value)
    elif setter := user_method(declared, "__set__"):
        state.call(setter, declared, owner, value)
    elif (
        is_outside
        and isinstance(stored(owner, name), Parameter)
        and not isinstance(value, Parameter | None)
    ):
        state.check(strict.parameter_assignment, owner, name, state.frames[-1].receiver)
        state.stored(owner, name).set_data(value)
    elif is_outside and (state.mode.strict or _is_fixed_by_graph_mode(state, owner, name)):
        subject = "self" if owner is state.frames[-1].receiver else state.captured.name_of(owner)
        raise refusal(
            TypeError(
                f"cannot assign to {subject}.{name}: of an object from outside, a graph can update only a Parameter"
            ),
            "make it a Parameter in __init__, or return the value, or use jit in PYNATIVE_MODE and LAX",
        )
    elif not is_slot and (hasattr(type(declared), "__set__") or not hasattr(owner, "__dict__")):
        if state.conditions or (is_outside and declared is not UNBOUND):
            raise refusal(TypeError(f"a graph cannot set '{name}' of a {type(owner).__name__}"))
        setattr(owner, name, value)
    else:
        _store(state, owner, name, value, is_slot)


def _is_fixed_by_graph_mode(state: EvaluatorState, owner: Any, name: str) -> bool:
    """In graph mode, `__init__` settles which attributes a Cell has, and the numbers in them."""
    if not isinstance(owner, CellBase) or hasattr(type(owner), name):
        return False
    present = stored(owner, name)
    if present is not UNBOUND and type(present) not in (int, float):
        return False
    state.captured.guards.expect("the mode", settings.mode, "{}.mode", settings)
    return settings.mode == GRAPH_MODE


def _store(state: EvaluatorState, owner: Any, name: str, value: Any, is_slot: bool) -> None:
    captured, fields = state.captured, None if is_slot else fields_of(owner)
    is_outside = state.is_outside(owner)
    if isinstance(owner, Versioned) and (
        not is_outside
        or isinstance(owner, Parameter)
        or any(library_state.is_read_by_msir(owner, name, v) for v in (value, stored(owner, name)))
    ):
        # msir's own `__setattr__` has rules for these, and reports the write.
        base = next(
            base
            for base in type(owner).__mro__
            if is_library(base.__module__) and issubclass(base, Versioned)
        )
        base.__setattr__(owner, name, value)
        return
    is_namespace = isinstance(owner, type | ModuleType)
    is_exposed = id(owner) in captured.exposed
    if (
        fields is not None
        and is_outside
        and is_exposed
        and not is_namespace
        and not isinstance(owner, Tensor)
    ):
        exposure.guard_state(captured, owner)
    is_local = not (is_outside or id(owner) in state.inputs or isinstance(owner, Tensor))
    if fields is not None and (is_local or fields in captured):
        state.before_write(fields)
        state.invalidate_aliases(owner)
        store(owner, name, value)
        return
    if isinstance(owner, Tensor) and any(state.aliases.of(owner)):
        raise not_constant(f"setting '{name}' of a Tensor that a variable condition chose")
    is_shared = is_exposed or not is_outside
    if isinstance(owner, type):
        # The guards on lookups must record the class as it was.
        for kind in (owner, *type.__subclasses__(owner)):
            captured.guards.look_up(kind, name)
        # Python itself looks up special methods, and msir the methods of a Cell.
        is_shared |= name.startswith("__") or callable(value) or is_library(owner.__module__)
    elif is_namespace:
        captured.read_global(vars(owner), name)
        is_shared |= is_library(owner.__name__)
    place = state.attribute(owner, name, is_shared)
    if isinstance(owner, ModuleType):
        captured.global_writes[id(fields), name] = place
    state.journal.write(place, value)
