"""Classification of code by its origin, which decides whether it is inlined, called or refused."""

import os
import sys
from inspect import CO_OPTIMIZED
from traceback import walk_tb
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from msir.lowering.python.guards import class_attribute
from msir.lowering.python.values import Closure

_STANDARD = os.path.dirname(os.__file__)
_RAISES_FOR_THE_PROGRAM = "msir.lowering.python.exceptions"
_IMPURE_PACKAGES = frozenset({
    "random", "_random", "secrets", "uuid", "time", "os", "posix", "io", "_io", "sys", "logging", "subprocess",
    "socket", "_socket", "threading", "_thread", "queue", "_queue", "pathlib", "shutil", "tempfile", "tqdm", "pprint",
    "concurrent", "multiprocessing", "asyncio",
})  # fmt: skip
_IMPURE_NAMES = frozenset({
    "open", "input", "eval", "exec", "locals", "globals", "id", "breakpoint", "__import__", "delattr",
    "now", "utcnow", "today", "load", "loadtxt", "save", "savez", "savetxt", "fromfile", "tofile", "dump",
})  # fmt: skip


def module_of(value: Any) -> str:
    if isinstance(value, FunctionType):
        module = value.__globals__.get("__name__")
    else:
        module = getattr(value, "__module__", None)
    if isinstance(module, str):
        return module
    owner = getattr(value, "__self__", None)
    if isinstance(owner, type):
        return owner.__module__
    return type(value if owner is None else owner).__module__


def is_library(module: str) -> bool:
    """Whether a module is msir's, NumPy's or Python's own, whose code is called directly."""
    package = module.partition(".")[0]
    if package in ("msir", "numpy", "ml_dtypes"):
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD
    return package in sys.stdlib_module_names and file.startswith(_STANDARD)


def is_installed(function: FunctionType) -> bool:
    return _is_installed_file(function.__code__.co_filename)


def is_installed_module(module: ModuleType | None) -> bool:
    return _is_installed_file(getattr(module, "__dict__", {}).get("__file__") or "")


def _is_installed_file(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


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
    return is_call and not (
        was_generated or is_library(module) or _is_installed_file(code.co_filename)
    )


def is_user_class(kind: type) -> bool:
    """Whether `kind` is defined by the user, or is a plain namespace of attributes."""
    if kind is SimpleNamespace or kind.__module__ == "argparse":
        return True
    return not (
        is_library(kind.__module__) or is_installed_module(sys.modules.get(kind.__module__))
    )


def user_method(value: Any, name: str) -> Any:
    """Return the special method `name` of `value` if the user defined it, or else None."""
    kind = type(value)
    if is_library(kind.__module__):
        return None
    method = class_attribute(kind, name)
    return method if is_user_function(method) else None


def is_failed_invariant(error: Exception) -> bool:
    """Whether `error` comes from an `assert` in the compiler, which is a bug of ours."""
    if not isinstance(error, AssertionError):
        return False
    frame, _ = list(walk_tb(error.__traceback__))[-1]
    module = str(frame.f_globals.get("__name__"))
    return module.startswith("msir.lowering.") and module != _RAISES_FOR_THE_PROGRAM


def is_impure(function: Any) -> bool:
    """Whether calling `function` once at compile time differs from calling it on every run."""
    module = module_of(function)
    is_exception = isinstance(function, type) and issubclass(function, BaseException)
    if module.startswith("msir") or is_exception:
        return False
    named = is_library(module) and getattr(function, "__name__", "") in _IMPURE_NAMES
    return (
        named or module.partition(".")[0] in _IMPURE_PACKAGES or module.startswith("numpy.random")
    )
