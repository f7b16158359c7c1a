"""`--reduce`: test-case reduction, to a small module on which a command fails in the same way."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.diagnostics import hint
from msir.dialects.text import to_text
from msir.runtime.platform import kill_group
from msir.tools import terminal
from msir.tools.shrinking import shrink

_SHELL_CANNOT_RUN = (126, 127)


class Failure(NamedTuple):
    status: int
    message: str
    """The first `error:` message, without the numbers, names and types that reduction changes."""


def reduce(module: ModuleOp, command: str) -> ModuleOp:
    with tempfile.TemporaryDirectory(prefix="ms-opt-reduce-") as name:
        folder, start = Path(name), time.monotonic()
        original = _run(command, to_text(module), folder, None)
        if original is None or original.status == 0:
            raise hint(
                ValueError("the command succeeds on the input, so there is nothing to reduce"),
                "it must exit with a status other than 0",
            )
        if original.status in _SHELL_CANNOT_RUN:
            raise ValueError(f"the shell cannot run the command {command!r}")
        # An edit can make a loop endless.
        limit = 10 * (time.monotonic() - start) + 5
        small = shrink(module, lambda text: _run(command, text, folder, limit) == original)
        if _run(command, "builtin.module {}\n", folder, limit) == original:
            raise hint(
                ValueError("the command fails in the same way on an empty module"),
                f"it says: {original.message or 'nothing'}",
            )
    before, after = (sum(1 for _ in one.walk()) - 1 for one in (module, small))
    terminal.complain(f"note: reduced from {before} ops to {after}")
    return small


def _run(command: str, text: str, folder: Path, limit: float | None) -> Failure | None:
    """`{}` in the command stands for a file that holds `text`, which is also its standard input."""
    path = folder / "candidate.mlir"
    path.write_text(text, encoding="utf-8")
    with (
        path.open("rb") as source,
        subprocess.Popen(
            command.replace("{}", shlex.quote(str(path))),
            shell=True,
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            # Reproducers of the candidates go away with the folder.
            env=os.environ | {"TMPDIR": str(folder), "NO_COLOR": "1"},
            start_new_session=True,
        ) as process,
    ):
        try:
            stderr = process.communicate(timeout=limit)[1].decode(errors="replace")
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            kill_group(process)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return None
    line = re.search(r"error:.*", stderr, re.IGNORECASE)
    return Failure(process.returncode, _normalised(line[0]) if line else "")


def _normalised(line: str) -> str:
    if changed := re.match(r".* changes result\b", line):
        return changed[0]
    return re.sub(r"%\w+|(?:tensor|memref)<[^>]*>|[-\d][-+\d.e, ]*", "_", line)
