"""The inputs of `ms-opt`: IR text, or a function of a Python file."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.common.api import CompiledFunction
from msir.dialects.diagnostics import register_source, unknown_name
from msir.dialects.dtypes import Array, Spec
from msir.dialects.symbolic import bind
from msir.dialects.symbols import symbols_of
from msir.lowering.driver.variants import Boundary, with_hints
from msir.lowering.ge_passes.declare_symbols import has_unknown_arguments
from msir.lowering.python.conversion import Program, parse_argument, parsed_program
from msir.runtime.cell import CellBase
from msir.runtime.tensor import Tensor, spec_of_tensor
from msir.tools import alias, decoding, files


class Source(NamedTuple):
    module: ModuleOp
    program: Program | None = None
    stored: Mapping[str, Array] = {}

    @property
    def weights(self) -> dict[str, Array]:
        """The weights of a model file, or of a Python input once it is converted to `ge`."""
        interface = self.program.interface if self.program else None
        if interface is None:
            return dict(self.stored)
        return {weight.name: weight.tensor._array() for weight in interface.weights}


class Text(NamedTuple):
    """An input or one split of it. Blank lines replace the earlier splits, to preserve line
    numbers.
    """

    file: str
    content: str

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")

    @property
    def separator(self) -> str:
        return "# -----" if self.is_python else "// -----"

    def split(self) -> list["Text"]:
        parts: list[list[str]] = [[]]
        for number, line in enumerate(self.content.split("\n"), 1):
            if line.strip() == self.separator:
                parts.append([""] * number)
            else:
                parts[-1].append(line)
        return [Text(self.file, "\n".join(lines)) for lines in parts]


def read_text(path: str | None) -> Text:
    data, name = files.read(path), path or "standard input"
    if name.endswith(".py"):
        return Text(name, decoding.python_text(data, name))
    text = Text(path or "<stdin>", decoding.ir_text(data, name))
    register_source(text.file, text.content)
    return text


def parse_spec(text: str) -> Spec:
    value = parse_argument(text)
    if not isinstance(value, Tensor):
        raise ValueError(
            f"--arg must be a type such as tensor<2x3xf32> for this input, got {text!r}"
        )
    return spec_of_tensor(value)


def from_python(text: Text, entry: str | None, arguments: Sequence[str], strict: bool) -> Source:
    if entry is None:
        raise ValueError("a Python input needs --entry NAME: a function, a Cell, or a Cell class")
    alias.install()
    sys.path.insert(0, str(Path(text.file).resolve().parent))
    sys.argv = [text.file]
    module = ModuleType(f"{Path(text.file).stem}_")
    module.__file__ = text.file
    sys.modules[module.__name__] = module
    # Standard output is for the IR.
    with redirect_stdout(sys.stderr):
        exec(compile(text.content, text.file, "exec"), vars(module))
        if entry not in vars(module):
            raise unknown_name(text.file, entry, vars(module))
        program = parsed_program(_function(vars(module)[entry], entry), arguments, strict)
    return Source(program.to_pyfront(spell_imports=True), program)


def _function(value: Any, name: str) -> Any:
    value = value() if isinstance(value, type) and issubclass(value, CellBase) else value
    value = value.construct if isinstance(value, CellBase) else value
    if not callable(value) or isinstance(value, type):
        raise TypeError(f"'{name}' is not a function, a Cell or a Cell class")
    return value._function if isinstance(value, CompiledFunction) else value


def for_inputs(module: ModuleOp, inputs: Sequence[Array]) -> ModuleOp:
    """`module`, or if it has symbols a copy whose hints are the extents of `inputs`."""
    if symbols_of(module) is None or has_unknown_arguments(module):
        return module
    env, patterns = Boundary.of(module)
    return with_hints(module, bind(env, patterns, [array.shape for array in inputs]))
