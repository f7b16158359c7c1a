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
from msir.lowering.driver.placement import PassLike, Placed, instances
from msir.runtime.execution.model import Executable
from msir.runtime.settings import settings

Part = TypeVar("Part", bound=type[ModulePass] | Placed | Dialect)
Loader = TypeVar("Loader", bound=Callable[[ModuleOp], Executable])


def register(part: Part) -> Part:
    """Register a pass or a dialect under its name. This also works as a decorator.

    What `at` gives also becomes part of every compilation.
    """
    if isinstance(part, Placed):
        for step in part.steps:
            register(type(step))
        settings.plugin_passes = tuple(dict.fromkeys((*settings.plugin_passes, part)))
    elif isinstance(part, Dialect):
        if any(part.name == dialect.name for dialect in text.new_context().loaded_dialects):
            raise ValueError(f"there is a dialect '{part.name}' already")
        plugins.DIALECTS[part.name] = part
    elif isinstance(part, type) and issubclass(part, ModulePass):
        if not re.fullmatch(r"[A-Za-z][\w-]*", part.name, re.ASCII):
            raise ValueError(
                f"the name of a pass is made of letters, digits and hyphens, got {part.name!r}"
            )
        if passes.PASSES.get(part.name) in (passes.Canonicalize, passes.Cse):
            # These are xDSL's names too, so a program may register that pass or its own.
            passes.PASSES[part.name] = part
        if passes.PASSES.setdefault(part.name, part) is not part:
            raise ValueError(f"there is a pass '{part.name}' already")
    else:
        raise TypeError(f"register takes a pass class, a Dialect or what `at` gives, got {part!r}")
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


def run(module: ModuleOp, *steps: PassLike) -> ModuleOp:
    """Run passes on `module` in place, and verify it after each. A string is read as `-p` reads it."""
    plugins.load_installed()
    chosen = [step for item in steps for step in instances(item)]
    return passes.run(chosen, module, text.new_context(), after=lambda _, changed: verify(changed))
