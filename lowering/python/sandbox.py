"""The sandbox for `pyfront` parsed from text, which may compute but has no other access."""

import builtins
from importlib import import_module
from types import BuiltinMethodType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.lowering.python.origins import module_of
from msir.runtime.tensor import Tensor

_BUILTINS = """abs all any bool dict divmod enumerate filter float int isinstance len list map max min pow print range
reversed round set slice sorted str sum tuple zip AssertionError IndexError KeyError RuntimeError TypeError ValueError
ZeroDivisionError"""
_PURE_BUILTINS = SimpleNamespace(**{name: getattr(builtins, name) for name in _BUILTINS.split()})
_MODULES = ("msir", "msir.ops")
_PURE_MODULES = (
    "msir.ops.",
    "msir.runtime.functions.",
    "msir.runtime.tensor",
    "msir.common._autodiff",
)


def namespace(imports: list[str]) -> dict[str, Any]:
    """Build a program's globals from entries such as "ops=msir.ops" and "Tensor=msir:Tensor"."""
    found: dict[str, Any] = {"__builtins__": _PURE_BUILTINS}
    for entry in imports:
        name, _, target = entry.partition("=")
        module, _, member = target.partition(":")
        if module not in _MODULES or name.startswith("__"):
            raise _forbidden(f"the import of {target}")
        found[name] = attribute(import_module(module), member) if member else import_module(module)
    return found


def spelling(value: Any) -> str | None:
    """Return the import entry by which `namespace` finds `value`, if the sandbox allows it."""
    for name in _MODULES:
        module = import_module(name)
        if value is module:
            return name
        for member in module.__all__:
            if getattr(module, member) is value and _is_allowed(value):
                return f"{name}:{member}"
    return None


def _is_allowed(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _MODULES
    return isinstance(value, DType) or module_of(value).startswith(_PURE_MODULES)


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, ModuleType):
        allowed = name in owner.__all__ and _is_allowed(getattr(owner, name))
    else:
        allowed = isinstance(
            owner, Tensor | list | dict | set | tuple | str | int | float | range
        ) and not name.startswith("_")
        value = getattr(owner, name) if allowed else None
        is_method = isinstance(value, MethodType | BuiltinMethodType)
        allowed = allowed and not (
            is_method and name in ("asnumpy", "numpy", "format", "format_map")
        )
    if not allowed:
        raise _forbidden(f"the attribute '{name}'")
    return getattr(owner, name)


def _forbidden(what: str) -> Exception:
    return refusal(
        TypeError(f"IR that is read as text cannot use {what}"), "give ms-opt the .py file instead"
    )


def forbid(what: str) -> None:
    raise _forbidden(what)
