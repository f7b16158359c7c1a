"""The ways to run `loop` IR: three of our own, and those of plug-ins."""

from collections.abc import Callable, Sequence
from importlib import import_module

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import plugins
from msir.dialects.dtypes import Array

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""From arrays of exactly the entry function's types to fresh arrays for its results."""

NAMES = ("interp", "numpy", "native")

ADDED: dict[str, Callable[[ModuleOp], Executable]] = {}
"""The back ends of plug-ins."""


def checked(name: str) -> str:
    """`name`, if it is that of a back end."""
    if name not in (*NAMES, *ADDED):
        plugins.load_installed()
    if name not in (*NAMES, *ADDED):
        raise ValueError(f"backend must be one of {', '.join([*NAMES, *ADDED])}, got {name!r}")
    return name


def load(module: ModuleOp, backend: str) -> Executable:
    if checked(backend) in ADDED:
        return ADDED[backend](module)
    executable: Executable = import_module(f"{__name__}.{backend}").load(module)
    return executable
