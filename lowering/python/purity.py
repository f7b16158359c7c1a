"""What is known about library code. Whatever these tables leave out is not trusted."""

import contextvars
import inspect
import os
import sys
import weakref
from types import FunctionType
from typing import Any

from msir.lowering.python.objects import class_attribute, receiver_of
from msir.lowering.python.origins import is_generated, is_library, is_user_function, module_of
from msir.runtime.functions import random

_PURE_PACKAGES = frozenset({
    "abc", "array", "ast", "base64", "binascii", "bisect", "blake2", "cmath", "codecs", "collections",
    "colorsys", "contextlib", "copy", "copyreg", "csv", "dataclasses", "datetime", "decimal", "difflib", "encodings",
    "enum", "fnmatch", "fractions", "functools", "graphlib", "hashlib", "heapq", "importlib", "inspect",
    "itertools", "json", "keyword", "math", "ml_dtypes", "numbers", "numpy", "operator", "pickle", "re", "reprlib",
    "sre", "statistics", "string", "struct", "textwrap", "types", "typing", "unicodedata", "warnings", "zlib",
})  # fmt: skip
"""Packages whose functions depend on their arguments alone. Each includes its C accelerator."""

_PURE_BUILTINS = frozenset({
    "abs", "all", "any", "ascii", "bin", "callable", "chr", "dir", "divmod", "format", "getattr", "hasattr",
    "hash", "hex", "isinstance", "issubclass", "iter", "len", "max", "min", "next", "oct", "ord", "pow",
    "repr", "round", "sorted", "sum", "vars",
})  # fmt: skip

_INTROSPECTION = frozenset({
    "__build_class__", "__import__", "compile", "delattr", "eval", "exec", "globals", "id", "locals", "setattr",
})  # fmt: skip
"""Built-ins that a library may use on its own objects. Compiled code has no frame to give them."""

_HOUSEKEEPING = frozenset({"_thread", "_weakref", "_contextvars", "_imp", "gc", "sys"})
"""Modules with which a library takes locks, keeps caches and finds its caller."""

_OPERATOR_MODULES = (
    "msir.common", "msir.dialects", "msir.lowering", "msir.mint", "msir.nn", "msir.numpy", "msir.onnx._exporting",
    "msir.ops", "msir.passes._operators", "msir.runtime", "msir._checkparam", "xdsl",
)  # fmt: skip
"""The parts of msir that compute on Tensors, and keep their state in Parameters and Cells."""

_STATEFUL_MODULES = ("msir.mint.distributed._group", "msir.nn.metrics")
"""The exceptions among those, which keep state in plain Python objects."""

_READERS = (
    contextvars.ContextVar.get, weakref.ref.__call__, os.getcwd, os.getpid, os.cpu_count, os.stat, os.lstat,
    os.listdir, sys.getrecursionlimit,
)  # fmt: skip
"""C functions that read state and change none, so that a guard can repeat them."""


def _unbound(function: Any) -> Any:
    receiver = receiver_of(function)
    if receiver is None or isinstance(receiver, type):
        return function
    return getattr(type(receiver), function.__name__, function)


def is_operator_module(module: str) -> bool:
    return module.startswith(_OPERATOR_MODULES) and not module.startswith(_STATEFUL_MODULES)


def is_operator(function: Any) -> bool:
    """Whether `function` is msir's, and reaches state only through Tensors and Cells."""
    return is_operator_module(module_of(function)) and function is not random.get_seed


def is_pure_module(module: str) -> bool:
    package = module.partition(".")[0].lstrip("_")
    is_listed = package in _PURE_PACKAGES or package in ("builtins", "collections_abc")
    return is_listed and is_library(module) and not module.startswith("numpy.random")


def is_pure(function: Any) -> bool:
    """Whether a call reads and writes nothing but what its arguments hold."""
    if isinstance(function, type):
        return issubclass(function, BaseException) or _has_pure_construction(function)
    if isinstance(function, FunctionType) and is_generated(function):
        return True
    if _is_getter(function):
        return False
    module, name = module_of(function), getattr(function, "__name__", "")
    receiver = receiver_of(function)
    if module == "builtins" and receiver is None and not hasattr(function, "__objclass__"):
        return name in _PURE_BUILTINS
    if module.lstrip("_") == "datetime" and isinstance(receiver, type):
        # The other class methods read the clock.
        return name.startswith("from") or name in ("__new__", "combine", "strptime")
    if module.startswith("numpy") and name.endswith("file"):
        # These open their file in C, where no observer sees it.
        return False
    return is_pure_module(module) or type(function).__module__ == "numpy"


def _is_getter(function: Any) -> bool:
    """Without parameters, a function of a pure package can only report that package's settings."""
    return (
        isinstance(function, FunctionType)
        and is_pure_module(module_of(function))
        and not function.__closure__
        and not inspect.signature(function).parameters
    )


def _has_pure_construction(kind: type) -> bool:
    steps = (class_attribute(kind, name) for name in ("__new__", "__init__"))
    functions = (getattr(step, "__func__", step) for step in steps)
    return all(is_user_function(step) or is_operator(step) or is_pure(step) for step in functions)


def is_reader(function: Any) -> bool:
    if isinstance(function, weakref.ref) or _is_getter(function):
        return True
    unbound = _unbound(function)
    return any(unbound is reader for reader in _READERS)


def sets_context(function: Any) -> bool:
    unbound = _unbound(function)
    return unbound is contextvars.ContextVar.set or unbound is contextvars.ContextVar.reset


def is_harmless_inside_a_library(function: Any) -> bool:
    """Whether a library may call the C function `function` while it runs at compile time."""
    module = module_of(function)
    return (
        is_pure(function)
        or function is os.fspath
        or module in _HOUSEKEEPING
        or (module == "builtins" and function.__name__ in _INTROSPECTION)
    )
