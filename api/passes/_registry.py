"""Registering passes, dialects and back ends, and running passes from Python."""

import re
from collections.abc import Callable
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from msir.dialects import plugins, text
from msir.dialects.verifier import verify
from msir.lowering.compiling import compiling
from msir.lowering.driver import backends, passes
from msir.runtime.execution.model import Executable

Part = TypeVar("Part", bound=type[ModulePass] | Dialect)
Loader = TypeVar("Loader", bound=Callable[[ModuleOp], Executable])


def register(part: Part) -> Part:
    """Register a pass or a dialect under its name. This also works as a decorator."""
    if isinstance(part, Dialect):
        if any(part.name == dialect.name for dialect in text.new_context().loaded_dialects):
            raise ValueError(f"there is a dialect '{part.name}' already")
        plugins.DIALECTS[part.name] = part
    elif isinstance(part, type) and issubclass(part, ModulePass):
        if not re.fullmatch(r"[A-Za-z][\w-]*", part.name, re.ASCII):
            raise ValueError(
                f"the name of a pass is made of letters, digits and hyphens, got {part.name!r}"
            )
        if passes.PASSES.setdefault(part.name, part) is not part:
            raise ValueError(f"there is a pass '{part.name}' already")
    else:
        raise TypeError(f"register takes a pass class or a Dialect, got {part!r}")
    return part


def register_backend(name: str) -> Callable[[Loader], Loader]:
    """Decorate a function that turns a module of unscheduled `loop` IR into an Executable."""

    def decorate(load: Loader) -> Loader:
        if name in backends.NAMES or backends.ADDED.setdefault(name, load) is not load:
            raise ValueError(f"there is a back end '{name}' already")
        return load

    return decorate


def parse(source: str, file: str = "<text>") -> ModuleOp:
    """Read and verify IR, in msir's dialects and those of plug-ins."""
    plugins.load_installed()
    with compiling():
        return text.parse(source, file)


def run(module: ModuleOp, *steps: ModulePass | type[ModulePass] | str) -> ModuleOp:
    """Run passes on `module` in place, and verify it after each. A string is read as `-p` reads it."""
    plugins.load_installed()
    chosen: list[ModulePass] = []
    for step in steps:
        if isinstance(step, str):
            chosen += passes.parse_passes(step)
        else:
            chosen.append(step() if isinstance(step, type) else step)
    return passes.run(chosen, module, text.new_context(), after=lambda _, changed: verify(changed))
