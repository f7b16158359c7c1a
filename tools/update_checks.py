"""Write or refresh the CHECK lines of lit tests: `python -m msir.tools.update_checks FILE ...`"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from msir.runtime.files import write_whole
from msir.tools.inputs import read_text
from msir.tools.reporting import run_command

_RUN = re.compile(r"(?://|#)\s*RUN:(.*)")
_FUNCTION = re.compile(r'\s*func\.func (?:\w+ )?(@(?:[\w.$]+|"[^"]*"))\(')
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|%[\w.$]+|[^"%]+|.')
_FRAME = ("builtin.module {", "}", "// -----", "")


def _commands(text: str) -> Iterator[tuple[str, str]]:
    """The prefix of each RUN line that ends in FileCheck, and the command that feeds it."""
    joined = "\n".join(found[1].strip() for found in _RUN.finditer(text)).replace("\\\n", " ")
    for line in joined.splitlines():
        if parts := re.fullmatch(r"(.*)\|\s*filecheck\b([^|]*)", line, re.IGNORECASE):
            if "--check-prefixes" in parts[2]:
                raise ValueError(
                    "checks that several RUN lines share cannot be written; use --check-prefix"
                )
            prefix = re.search(r"--check-prefix[= ]\s*([\w-]+)", parts[2])
            yield prefix[1] if prefix else "CHECK", parts[1]


def _output(command: str, path: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        values = {"%s": path.resolve(), "%S": path.resolve().parent, "%t": Path(folder) / "scratch"}
        command = re.sub(r"%[sSt%]", lambda key: shlex.quote(str(values.get(key[0], "%"))), command)
        search_path = sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", "")
        run = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f'not() {{ ! "$@"; }}; {command}'],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PATH": search_path, "NO_COLOR": "1"},
        )
    if run.returncode or not run.stdout.strip():
        fault = "failed" if run.returncode else "printed nothing"
        raise ValueError(f"{path}: `{command.strip()}` {fault}\n{run.stderr}".rstrip())
    return run.stdout


def _literal(text: str) -> str:
    return re.sub(
        r"\[\[+|\{\{+", lambda found: "{{" + "".join(f"\\{sign}" for sign in found[0]) + "}}", text
    )


def _stem(value: str, line: str) -> str:
    """What to call a value that first appears in `line`."""
    if value[1].isalpha():
        return value[1:]
    maker = re.match(r'\s*%[^=(]*= "?\w+\.(\w+)', line)
    if maker and line.index(value) < line.index("="):
        return maker[1]
    return "ARG" if _FUNCTION.match(line) else "I"


def _patterns(lines: Sequence[str]) -> Iterator[str]:
    """Values become variables, named for what makes them, so that renumbering changes nothing."""
    variables: dict[str, str] = {}
    taken: set[str] = set()
    for line in lines:
        pieces = []
        for piece in _PIECE.findall(line):
            if not re.fullmatch(r"%[\w.$]+", piece):
                pieces.append(_literal(piece))
            elif piece in variables:
                pieces.append(f"%[[{variables[piece]}]]")
            else:
                stem = re.sub(r"[^A-Z0-9]", "_", _stem(piece, line).upper())
                names = chain([stem], (f"{stem}_{number}" for number in count(1)))
                name = next(name for name in names if name not in taken)
                taken.add(name)
                variables[piece] = name
                pieces.append(f"%[[{name}:.*]]")
        yield "".join(pieces)


def _groups(output: str, prefix: str) -> Iterator[tuple[str | None, list[str]]]:
    """The checks of each function under its name, and those of other output under None."""
    parts: list[list[str]] = [[]]
    for line in output.splitlines():
        if _FUNCTION.match(line) or line in _FRAME:
            parts.append([])
        if line not in _FRAME:
            parts[-1].append(line.removeprefix("  ") if "builtin.module" in output else line)
    for part in filter(None, parts):
        first, *rest = _patterns(part)
        following = [f"{prefix}-NEXT: {line}" for line in rest]
        if function := _FUNCTION.match(part[0]):
            # A label cannot hold variables, so the arguments follow on a line of their own.
            label, arguments = function[0], first[function.end() :]
            yield (
                function[1],
                [f"{prefix}-LABEL: {label}", f"{prefix}-SAME: {arguments}", *following],
            )
        else:
            yield None, [f"{prefix}: {first}", *following]


def updated(path: Path) -> str:
    text = read_text(str(path)).content
    comment = "#" if path.suffix == ".py" else "//"
    commands: dict[str, str] = {}
    for prefix, command in _commands(text):
        commands.setdefault(prefix, command)
    if not commands:
        raise ValueError(f"{path} has no RUN line that ends in `| filecheck %s`")
    old = re.compile(
        rf"\s*{comment}\s*(?:{'|'.join(map(re.escape, commands))})(?:-[A-Z]+(?:-\d+)?)?(?:\{{LITERAL\}})?:"
    )
    lines = [line for line in text.split("\n") if not old.match(line)]
    while lines and not lines[-1].strip():
        lines.pop()
    places: dict[int, list[str]] = {}
    for prefix, command in commands.items():
        at = -1
        for name, checks in _groups(_output(command, path), prefix):
            defining = (
                n
                for n in range(at + 1, len(lines))
                if (found := _FUNCTION.match(lines[n])) and found[1] == name
            )
            at = next(defining, len(lines))
            places.setdefault(at, []).extend(f"{comment} {check}" for check in checks)
    if len(lines) in places:
        places[len(lines)].insert(0, "")
    return "\n".join(
        line for at, kept in enumerate([*lines, ""]) for line in (*places.get(at, ()), kept)
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m msir.tools.update_checks",
        description="Write or refresh the CHECK lines of lit tests.",
    )
    parser.add_argument("files", nargs="+", type=Path)
    paths = parser.parse_args(argv).files

    def command() -> None:
        for path in paths:
            ending = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
            write_whole(path, updated(path).replace("\n", ending).encode())

    return run_command(command)


if __name__ == "__main__":
    sys.exit(main())
