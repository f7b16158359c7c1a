"""The three ways to run `loop` IR."""

from collections.abc import Callable, Sequence
from importlib import import_module

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Array

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""From arrays of exactly the entry function's types to fresh arrays for its results."""

NAMES = ("interp", "numpy", "native")


def load(module: ModuleOp, backend: str) -> Executable:
    executable: Executable = import_module(f"{__name__}.{backend}").load(module)
    return executable
