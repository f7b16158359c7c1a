"""What `ms-opt` reads: IR text, or a function of a Python file."""

import runpy
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.common.api import CompiledFunction
from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array
from msir.dialects.text import parse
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


def read_text(path: str | None) -> Source:
    data = sys.stdin.buffer.read() if path is None else Path(path).read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path or 'standard input'} is not UTF-8 text") from None
    return Source(parse(text.replace("\r\n", "\n"), path or "<stdin>"))


def read_python(path: str, entry: str | None, arguments: Sequence[str], strict: bool) -> Source:
    if entry is None:
        raise ValueError("a Python input needs --entry NAME: a function, a Cell, or a Cell class")
    values = tuple(map(parse_argument, arguments))
    alias.install()
    sys.path.insert(0, str(Path(path).resolve().parent))
    sys.argv = [path]
    # Standard output is for the IR.
    with redirect_stdout(sys.stderr):
        namespace = runpy.run_path(path, run_name=f"{Path(path).stem}_")
        if entry not in namespace:
            raise unknown_name(path, entry, namespace)
        program = Program(_function(namespace[entry], entry), values, strict=strict)
    return Source(program.to_pyfront(spell_imports=True), program)


def _function(value: Any, name: str) -> Any:
    value = value() if isinstance(value, type) and issubclass(value, CellBase) else value
    value = value.construct if isinstance(value, CellBase) else value
    if not callable(value) or isinstance(value, type):
        raise TypeError(f"'{name}' is not a function, a Cell or a Cell class")
    return value._function if isinstance(value, CompiledFunction) else value
