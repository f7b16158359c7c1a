"""What `ms-opt` reads: IR text, or a function of a Python file."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.common.api import CompiledFunction
from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array
from msir.lowering.frontend.conversion import Program, parse_argument
from msir.runtime.cell import CellBase
from msir.tools import alias


class Source(NamedTuple):
    module: ModuleOp
    program: Program | None = None

    @property
    def weights(self) -> dict[str, Array]:
        """Those of a Python input, once it is converted to `ge`."""
        interface = self.program.interface if self.program else None
        return (
            {weight.name: weight.tensor._array() for weight in interface.weights}
            if interface
            else {}
        )


class Text(NamedTuple):
    """All or part of an input. Blank lines stand for what comes before it, so positions hold."""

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
    data = sys.stdin.buffer.read() if path is None else Path(path).read_bytes()
    try:
        text = decode_source(data) if (path or "").endswith(".py") else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path or 'standard input'} is not UTF-8 text") from None
    return Text(path or "<stdin>", text.replace("\r\n", "\n"))


def from_python(text: Text, entry: str | None, arguments: Sequence[str], strict: bool) -> Source:
    if entry is None:
        raise ValueError("a Python input needs --entry NAME: a function, a Cell, or a Cell class")
    values = tuple(map(parse_argument, arguments))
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
        program = Program(_function(vars(module)[entry], entry), values, strict=strict)
    return Source(program.to_pyfront(spell_imports=True), program)


def _function(value: Any, name: str) -> Any:
    value = value() if isinstance(value, type) and issubclass(value, CellBase) else value
    value = value.construct if isinstance(value, CellBase) else value
    if not callable(value) or isinstance(value, type):
        raise TypeError(f"'{name}' is not a function, a Cell or a Cell class")
    return value._function if isinstance(value, CompiledFunction) else value
