"""Classification of code by its origin, which decides whether it is inlined or called directly."""

import array
import os
import sys
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from traceback import walk_tb
from types import FrameType, FunctionType
from typing import Any, cast

import numpy as np

from msir.lowering.python.objects import (
    CONTAINERS,
    VIEWS,
    class_attribute,
    has_instance_state,
    is_immutable_class,
    is_internal,
)
from msir.lowering.python.values import ATOMS, Closure
from msir.runtime.state import Versioned
from msir.runtime.tensor.graph import current_graph

_STANDARD = os.path.dirname(os.__file__)
_RAISES_FOR_THE_PROGRAM = "msir.lowering.python.exceptions"


def module_of(value: Any) -> str:
    if isinstance(value, FunctionType):
        module = value.__globals__.get("__name__")
    elif not isinstance(value, type) and str(type(value).__module__).startswith("msir."):
        # A compiled function has taken over the `__module__` of the function that it wraps.
        module = type(value).__module__
    else:
        module = getattr(value, "__module__", None)
    if isinstance(module, str):
        return module
    if isinstance(definer := getattr(value, "__objclass__", None), type):
        return definer.__module__
    owner = getattr(value, "__self__", None)
    if owner is None:
        return type(value).__module__
    # A built-in method belongs to the class that defines it, which may be a base.
    bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
    name = getattr(value, "__name__", "")
    definers = (
        base for base in bases if name in vars(base) and not is_user_function(vars(base)[name])
    )
    return next(definers, type(owner)).__module__


def is_library(module: str) -> bool:
    """Whether a module is msir's, NumPy's or Python's own, whose code is called directly."""
    package = module.partition(".")[0]
    if package in ("msir", "xdsl", "numpy", "ml_dtypes"):
        return True
    if package not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD
    return file.startswith(_STANDARD)


def is_generated(function: FunctionType) -> bool:
    """Whether `function` is a method that `dataclass` or `namedtuple` generated."""
    return (
        function.__code__.co_filename == "<string>"
        and function.__name__.startswith("__")
        and "." in function.__qualname__
    )


def is_user_function(function: Any) -> bool:
    if isinstance(function, FunctionType):
        return not is_library(module_of(function)) and not is_generated(function)
    return isinstance(function, Closure)


def is_user_frame(frame: FrameType) -> bool:
    """Whether `frame` runs a function that the evaluator would have inlined."""
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    was_generated = code.co_filename == "<string>" and (
        code.co_name.startswith("__") or module.startswith("namedtuple_")
    )
    is_call = bool(code.co_flags & CO_OPTIMIZED) and code.co_name != "__del__"
    return is_call and not (was_generated or is_library(module))


def user_method(value: Any, name: str) -> Any:
    """Return the special method `name` of `value` if the evaluator must make the call, or None.

    It must call the user's methods, and those with which a library's object reads captured state.
    """
    kind, state = type(value), cast(Any, current_graph())
    captured = getattr(state, "captured", None)
    if is_internal(value) or isinstance(value, ATOMS) and is_immutable_class(kind):
        return None
    if captured is None:
        method = class_attribute(kind, name)
    else:
        method = captured.guards.look_up(kind, name)
    if is_user_function(method):
        return method
    is_state = captured is not None and value in captured and _is_opaque(value)
    is_hook = name in ("__call__", "__get__", "__set__", "__getattribute__", "__setattr__")
    is_own = callable(method) and method is not getattr(object, name, None)
    return method if is_state and is_own and not is_hook else None


def _is_opaque(value: Any) -> bool:
    """Whether capturing `value` leaves its contents unguarded."""
    transparent = (*CONTAINERS, *VIEWS, tuple, frozenset, slice, bytearray, array.array, np.ndarray)
    return has_instance_state(value) and not isinstance(value, (*transparent, Versioned, Iterator))


def is_failed_invariant(error: Exception) -> bool:
    """Whether `error` comes from an `assert` in the compiler, which is a bug of ours."""
    if not isinstance(error, AssertionError):
        return False
    frame, _ = list(walk_tb(error.__traceback__))[-1]
    module = str(frame.f_globals.get("__name__"))
    return module.startswith("msir.lowering.") and module != _RAISES_FOR_THE_PROGRAM
