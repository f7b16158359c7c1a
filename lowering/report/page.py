"""Assembling the HTML page. Every string that a user chose passes through `escape`."""

import json
import os
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePath
from string import Template

from pygments.lexer import Lexer
from pygments.lexers.python import PythonLexer
from pygments.token import STANDARD_TYPES
from xdsl.dialects.builtin import ModuleOp

from msir.dialects.signature import functions
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes, placement
from msir.lowering.driver.variants import with_hints
from msir.lowering.loop_passes.outline import Outline
from msir.lowering.python.local_passes import covered_by
from msir.lowering.report import listings, pictures, profile, timing
from msir.lowering.report.cells import lineage
from msir.lowering.report.graphs import GraphPictures
from msir.lowering.report.listings import Line, Origin
from msir.lowering.report.recording import Change, Recording
from msir.lowering.report.syntax import IRLexer
from msir.runtime.files import write_whole

_LINES_IN_A_CHUNK = 100
_SHOWN_PANES = ("Source", "ge", "loop")
_IR_FILES = (".mlir", "<stdin>", "<text>")
_NOT_TIMED = "<p>Nothing was run. Add <code>--run</code>, or <code>timed=True</code>, to time the kernels.</p>"


@dataclass(frozen=True)
class Report:
    """A page, which a notebook displays."""

    html: str = field(repr=False)

    @classmethod
    def of(
        cls,
        recording: Recording,
        module: ModuleOp,
        title: str,
        timed_on: str | None,
        placed: Sequence[placement.Placed] = (),
    ) -> "Report":
        """Lower `module` the rest of the way, in place. `timed_on` names a back end."""
        with compiling():
            placement.run([passes.ToLoop()], module, placement.only(placed, ["loop"]), recording)
            unscheduled = recording.unscheduled or module
            if not any(change.step == "loop-plan-memory" for change in recording.changes):
                late = placement.only(placed, ["scheduled"])
                placement.run([passes.ToNative()], module, late, recording)
            code = {"NumPy": listings.of_numpy(unscheduled), "LLVM": listings.of_llvm(module)}
            timings = []
            if timed_on:
                timed = module if timed_on == "native" else unscheduled
                if timed is module and len(functions(module)) > len(functions(unscheduled)):
                    timed = _without_outlining(unscheduled, placed)
                timings = list(timing.measure(timed, timed_on))
            return cls(_Page().html(title, recording, code, module, timings, timed_on))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        style = "width:100%;height:640px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def _without_outlining(module: ModuleOp, placed: Sequence[placement.Placed]) -> ModuleOp:
    """A scheduled copy in which each layer of a stack has its own kernels, under its own path."""
    module = with_hints(module, {})
    steps = placement.interleaved(
        [passes.ToNative()], module, placement.only(placed, ["scheduled"])
    )
    return passes.run((step for step in steps if not isinstance(step, Outline)), module)


def report_on(
    module: ModuleOp,
    title: str,
    placed: Sequence[placement.Placed] = (),
    timed_on: str | None = None,
) -> Report:
    """Compile `module` in place, with the user's passes, and describe that."""
    with compiling(), covered_by(placed):
        recording = Recording(module)
        placement.run([passes.ToGe()], module, placed, recording)
        return Report.of(recording, module, title, timed_on, placed)


class _Page:
    def __init__(self) -> None:
        self._numbers: dict[Origin, int] = {}

    def html(
        self,
        title: str,
        recording: Recording,
        code: dict[str, list[Line]],
        module: ModuleOp,
        timings: Sequence[timing.Timing],
        timed_on: str | None,
    ) -> str:
        stages = recording.stages | code
        panes = {"Source": "".join(self._sources(stages.values()))}
        panes |= {name: self._listing(lines, name == "NumPy") for name, lines in stages.items()}
        assets = {
            name: files(__package__).joinpath(f"page.{name}").read_text("utf-8")
            for name in ("html", "css", "js")
        }
        return Template(assets["html"]).substitute(
            title=escape(title),
            style=assets["css"],
            script=assets["js"],
            script_hash=b64encode(sha256(assets["js"].encode()).digest()).decode(),
            switches="".join(map(_switch, panes)),
            panes="".join(_pane(name, body) for name, body in panes.items()),
            passes="".join(map(_change, recording.changes)),
            graph=self._graph(recording.graph),
            memory=self._memory(module),
            time=profile.times(timings, timed_on, self._tag) if timed_on else _NOT_TIMED,
            # This comes last, when every origin has its number.
            cells=escape(json.dumps([origin.cell for origin in self._numbers])),
        )

    def _sources(self, stages: Iterable[list[Line]]) -> Iterator[str]:
        origins = (origin for lines in stages for line in lines for origin in line.origins)
        for file, lines in listings.of_source(origins).items():
            yield f'<h3 title="{escape(file)}">{escape(PurePath(file).name)}</h3>'
            yield self._listing(lines, is_python=not file.endswith(_IR_FILES))

    def _graph(self, module: ModuleOp | None) -> str:
        if module is None:
            return "<p>The input holds no ge operators.</p>"
        views: dict[str, str] = defaultdict(str)
        flat = ""
        for function in functions(module):
            drawing = GraphPictures(function, self._tag)
            heading = f"<h3>@{escape(function.sym_name.data)}</h3>"
            for path, picture in drawing.by_cell():
                views[path] += heading + picture
            flat += heading + drawing.flat()
        if len(views) == 1:
            return flat
        grouped = "".join(_view(path, body) for path, body in views.items())
        return f'<div class="grouped">{grouped}</div><div class="flat" hidden>{flat}</div>'

    def _tag(self, origins: Iterable[Origin]) -> str:
        numbers = [str(self._numbers.setdefault(origin, len(self._numbers))) for origin in origins]
        return f' data-from="{" ".join(numbers)}"' if numbers else ""

    def _memory(self, module: ModuleOp) -> str:
        return "".join(
            f"<h3>@{escape(function.sym_name.data)}</h3>{pictures.memory(function, self._tag)}"
            for function in functions(module)
        )

    def _listing(self, lines: Sequence[Line], is_python: bool) -> str:
        lexer = PythonLexer() if is_python else IRLexer()
        rows = []
        for line, html in zip(lines, _highlighted(lines, lexer)):
            number = f"<i>{line.number}</i>" if line.number else ""
            rows.append(f"<div{self._tag(line.origins)}>{number}{html or ' '}</div>")
        # The browser lays out only the chunks that are in view.
        columns = max(len(line.text) for line in lines) + 6
        chunks = (
            rows[at : at + _LINES_IN_A_CHUNK] for at in range(0, len(rows), _LINES_IN_A_CHUNK)
        )
        return "".join(
            f'<div class="code" style="--lines:{len(chunk)};--columns:{columns}">{"".join(chunk)}</div>'
            for chunk in chunks
        )


def _view(path: str, body: str) -> str:
    steps = lineage(path)
    labels = ["Graph", *(step[len(outer) :].lstrip("./") for outer, step in pairwise(steps))]
    trail = " › ".join(
        f'<button data-opens="{escape(step)}">{escape(label)}</button>'
        for step, label in zip(steps, labels)
    )
    return f'<div data-view="{escape(path)}" hidden><p class="trail">{trail}</p>{body}</div>'


def _switch(name: str) -> str:
    checked = " checked" if name in _SHOWN_PANES else ""
    return f'<label><input type="checkbox" value="{name}"{checked}>{name}</label>'


def _pane(name: str, body: str) -> str:
    hidden = "" if name in _SHOWN_PANES else " hidden"
    return (
        f'<article id="{name}"{hidden}><h2>{name}</h2><div class="scrolls">{body}</div></article>'
    )


def _highlighted(lines: Sequence[Line], lexer: Lexer) -> Iterator[str]:
    pieces: list[str] = []
    for _, kind, text in lexer.get_tokens_unprocessed("".join(f"{line.text}\n" for line in lines)):
        style = STANDARD_TYPES.get(kind, "")
        for at, part in enumerate(text.split("\n")):
            if at:
                yield "".join(pieces)
                pieces.clear()
            is_plain = style in ("", "n", "o", "p", "w") or not part
            pieces.append(escape(part) if is_plain else f'<b class="{style}">{escape(part)}</b>')


def _change(change: Change) -> str:
    added, removed = (sum(line.startswith(sign) for line in change.diff) for sign in "+-")
    if not change.diff:
        return f'<p class="unchanged">{escape(change.step)}: no change</p>'
    tags = {"+": "ins", "-": "del", "@": "small", " ": "span"}
    lines = "".join(f"<{tags[line[0]]}>{escape(line)}</{tags[line[0]]}>" for line in change.diff)
    summary = f"{escape(change.step)} <ins>+{added}</ins> <del>−{removed}</del>"
    return f"<details><summary>{summary}</summary><pre>{lines}</pre></details>"
