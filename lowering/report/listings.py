"""Listings of IR and code, with a source map from each line to the user's source."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.diagnostics import Position, source_line
from msir.dialects.locations import call_stack, location_at
from msir.dialects.text import ExactPrinter
from msir.lowering.targets.llvm import to_llvm
from msir.lowering.targets.numpy import to_python

_LONGEST_LINE = 400
_TAIL_KEPT = 57
_LINES_BRIDGED = 6
_OUTSIDE_A_KERNEL = re.compile(r"(return|def|if|while|print)\b|[pv]\d+ = ")


class Origin(NamedTuple):
    """A line of source as one Cell ran it. A Cell itself is an origin with no file."""

    file: str
    line: int
    cell: str


class Line(NamedTuple):
    text: str
    origins: tuple[Origin, ...] = ()
    number: int | None = None


def origins_of(*ops: Operation) -> tuple[Origin, ...]:
    """The line of each op, followed by those of its callers, and then by its Cell."""
    return tuple(dict.fromkeys(origin for op in ops for origin in _origins(op)))


def _origins(op: Operation) -> list[Origin]:
    cell, lines = "", []
    for frame in reversed(call_stack(op.location)):
        if isinstance(frame, str):
            cell = frame
        else:
            lines.append(Origin(frame.file, frame.line, cell))
    return [*reversed(lines), *[Origin("", 0, cell)] * bool(cell)]


def _shortened(lines: Iterable[Line]) -> list[Line]:
    return [line._replace(text=_elided(line.text)) for line in lines]


def _elided(text: str) -> str:
    """Elide the middle of a long line, since its end holds the type."""
    if len(text) <= _LONGEST_LINE:
        return text
    tail = f" … {text[-_TAIL_KEPT:]}"
    return text[: _LONGEST_LINE - len(tail)] + tail


class _TracingPrinter(ExactPrinter):
    def __init__(self, names: dict[SSAValue, str]) -> None:
        self.output = io.StringIO()
        super().__init__(self.output)
        self.starts: dict[int, Operation] = {}
        self._names, self._taken, self._counts = names, {*names.values()}, Counter[str]()

    def print_op(self, op: Operation) -> None:
        self.starts[self.output.tell()] = op
        super().print_op(op)

    def print_ssa_value(self, value: SSAValue) -> str:
        if value not in self._names:
            self._names[value] = self._unused(value.name_hint or "")
        self.print_string(f"%{self._names[value]}")
        return self._names[value]

    def _unused(self, hint: str) -> str:
        while True:
            count = self._counts[hint]
            self._counts[hint] += 1
            name = (f"{hint}_{count}" if count else hint) if hint else str(count)
            if name not in self._taken:
                self._taken.add(name)
                return name


def _defined_by(op: Operation) -> list[SSAValue]:
    return [*op.results, *(x for region in op.regions for b in region.blocks for x in b.args)]


def of_module(module: ModuleOp, names: dict[SSAValue, str]) -> list[Line]:
    """Values keep their `names` from one listing to the next, so that a diff shows real changes."""
    present = {value for op in module.walk() for value in _defined_by(op)}
    for value in names.keys() - present:
        del names[value]
    printer = _TracingPrinter(names)
    printer.print_op(module)
    lines, offset = [], 0
    for text in printer.output.getvalue().split("\n"):
        op = printer.starts.get(offset + len(text) - len(text.lstrip()))
        lines.append(Line(text, origins_of(op) if op and op is not module else ()))
        offset += len(text) + 1
    return _shortened(lines)


def of_source(origins: Iterable[Origin]) -> dict[str, list[Line]]:
    """For each file, the ranges of lines that `origins` refer to."""
    named: dict[str, dict[int, list[Origin]]] = defaultdict(dict)
    for origin in dict.fromkeys(origins):
        file, number, _ = origin
        # IR text can name any file, and the page is meant to be shared, so only source files are
        # quoted.
        if file.endswith((".py", ".mlir", ">")) and source_line(file, number):
            named[file].setdefault(number, []).append(origin)
    return {file: _shortened(_stretches(file, numbers)) for file, numbers in named.items()}


def _stretches(file: str, numbers: dict[int, list[Origin]]) -> Iterator[Line]:
    """A short gap between two lines is filled in, and a long one becomes a blank line."""
    ordered = sorted(numbers)
    for previous, number in zip([ordered[0] - 1, *ordered], ordered):
        if number - previous > _LINES_BRIDGED:
            yield Line("")
        else:
            for between in range(previous + 1, number):
                yield Line(source_line(file, between), (), between)
        yield Line(source_line(file, number), tuple(numbers[number]), number)


def of_numpy(module: ModuleOp) -> list[Line]:
    """The NumPy listing. The back end prints each kernel's location, so that is set to its number."""
    module = module.clone()
    kernels = loop.kernels(module)
    origins = [origins_of(*kernel.walk()) for kernel in kernels]
    for number, kernel in enumerate(kernels):
        kernel.location = location_at(Position("kernel", number, 1))
    lines: list[Line] = []
    current: tuple[Origin, ...] = ()
    margin = ""
    for text in to_python(module).splitlines():
        if head := re.fullmatch(r"( +)# kernel:(\d+)", text):
            margin, current = head[1], origins[int(head[2])]
            text = f"{margin}# kernel {head[2]}"
        elif not text.startswith(margin) or _OUTSIDE_A_KERNEL.match(text, len(margin)):
            current = ()
        lines.append(Line(text, current))
    return _shortened(lines)


def of_llvm(module: ModuleOp) -> list[Line]:
    """The LLVM listing. Kernels are called in the order of the IR, and equal ones share a
    definition.
    """
    try:
        texts = to_llvm(module).splitlines()
    except NotImplementedError as error:
        return [Line(f"; {error}")]
    symbol = re.compile(r"@kernel\d+\b")
    calls = {
        at: found[0]
        for at, text in enumerate(texts)
        if text.startswith(" ") and (found := symbol.search(text))
    }
    # A kernel whose work is only known at run time is called on threads, or else directly.
    direct = {at for at in calls if texts[at - 1].startswith("else") and at - 3 in calls}
    origins = (origins_of(*kernel.walk()) for kernel in loop.kernels(module))
    called = dict(zip((at for at in calls if at not in direct), origins, strict=True))
    called |= {at: called[at - 3] for at in direct}
    shared: dict[str, tuple[Origin, ...]] = defaultdict(tuple)
    for at, name in calls.items():
        shared[name] = tuple(dict.fromkeys(shared[name] + called[at]))
    lines: list[Line] = []
    current: tuple[Origin, ...] = ()
    for at, text in enumerate(texts):
        if not text or text.startswith("define"):
            current = shared[found[0]] if (found := symbol.search(text)) else ()
        lines.append(Line(text, called.get(at, current)))
    return _shortened(lines)
