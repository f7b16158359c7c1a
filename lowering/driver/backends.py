"""The ways to run `loop` IR: three of our own, and those of plug-ins."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import plugins
from msir.dialects.signature import functions
from msir.lowering.targets import llvm, numpy
from msir.lowering.to_loop.conversion import is_on_tensors
from msir.runtime.execution import interp
from msir.runtime.execution.model import Executable

_BUILT_IN: dict[str, Callable[[ModuleOp], Executable]] = {
    "interp": interp.load,
    "numpy": numpy.load,
    "native": llvm.load,
}
NAMES = tuple(_BUILT_IN)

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
    checked(backend)
    if any(map(is_on_tensors, functions(module))):
        raise ValueError("a back end takes `loop` IR, but this is on tensors; run to-loop first")
    return (_BUILT_IN | ADDED)[backend](module)
