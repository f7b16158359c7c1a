"""The graph as SVG: one picture for each Cell, in which a call of a child is a single box."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from statistics import fmean
from unicodedata import east_asian_width

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue

from msir.dialects import ge
from msir.dialects.locations import cell_path
from msir.dialects.signature import signature_of
from msir.lowering.report.cells import lineage
from msir.lowering.report.listings import origins_of
from msir.lowering.report.pictures import Tag, type_text
from msir.lowering.rewriting import block_of

_Vertex = Operation | SSAValue
_HEIGHT, _ROW, _GAP, _LETTER = 50, 74, 16, 7.3


@dataclass(eq=False)
class _Box:
    title: str
    name: str
    type: str
    attributes: str

    @property
    def width(self) -> float:
        lines = self.title, self.name, self.type
        letters = max(sum(1 + (east_asian_width(c) in "WF") for c in line) for line in lines)
        return letters * _LETTER + _GAP


class GraphPictures:
    def __init__(self, function: func.FuncOp, tag: Tag) -> None:
        self._sources, self._tag = _sources(function), tag
        slots = zip(function.args, signature_of(function).arguments)
        self._weights: dict[_Vertex, str] = {x: slot.weight for x, slot in slots if slot.weight}
        self._lineages = {
            vertex: lineage(cell_path(op.location))
            for vertex in self._sources
            if isinstance(op := _op_of(vertex), Operation)
        }

    def flat(self) -> str:
        return self._picture([("", [vertex]) for vertex in self._lineages])

    def by_cell(self) -> Iterator[tuple[str, str]]:
        """Each Cell's path and picture, after its parent's. A lone operator needs no picture."""
        pending: list[tuple[str, int, list[_Vertex]]] = [("", 1, [*self._lineages])]
        for path, depth, members in pending:
            child_of = {vertex: self._lineages[vertex][depth : depth + 1] for vertex in members}
            # A box is a run of consecutive operators, so that boxes form no cycle even if a Cell is
            # called twice, or has a backward pass.
            calls: list[tuple[str, list[_Vertex]]] = []
            for child, group in groupby(members, child_of.__getitem__):
                run = [*group]
                calls += [(child[0], run)] if child and run[1:] else [("", [v]) for v in run]
            children: dict[str, list[_Vertex]] = defaultdict(list)
            for cell, run in calls:
                children[cell] += run
            pending += [(cell, depth + 1, run) for cell, run in children.items() if cell]
            yield path, self._picture(calls)

    def _picture(self, calls: Sequence[tuple[str, list[_Vertex]]]) -> str:
        boxes: dict[_Vertex, _Box] = {}
        sources: dict[_Box, list[_Box]] = {}
        for cell, run in calls:
            box = self._call(cell, run) if cell else self._operator(run[0])
            boxes.update(dict.fromkeys(run, box))
            inputs = (source for vertex in run for source in self._sources[vertex])
            feeding = [x for x in dict.fromkeys(inputs) if not (cell and x in self._weights)]
            for source in feeding:
                if source not in boxes:
                    boxes[source] = self._given(source)
                    sources[boxes[source]] = []
            sources[box] = [*dict.fromkeys(boxes[x] for x in feeding if boxes[x] is not box)]
        return _drawn(sources)

    def _operator(self, vertex: _Vertex) -> _Box:
        op = _op_of(vertex)
        assert isinstance(op, Operation)
        title = op.name.removeprefix("ge.") if op is vertex else f"end of {op.name}"
        name, type = _result(vertex)
        return _Box(title, name or cell_path(op.location), type, self._tag(origins_of(op)))

    def _call(self, cell: str, run: Sequence[_Vertex]) -> _Box:
        attributes = f' class="cell" data-opens="{escape(cell)}" data-cell="{escape(cell)}"'
        return _Box(cell, f"{len(run)} operators", _result(run[-1])[1], attributes)

    def _given(self, vertex: _Vertex) -> _Box:
        name, type = _result(vertex)
        if vertex in self._weights:
            return _Box("weight", self._weights[vertex], type, ' class="given"')
        title = f"input {vertex.index}" if isinstance(vertex, BlockArgument) else "from outside"
        return _Box(title, name, type, ' class="given"')


def _op_of(vertex: _Vertex) -> object:
    return vertex if isinstance(vertex, Operation) else vertex.owner


def _result(vertex: _Vertex) -> tuple[str, str]:
    """The name and the type of its first result."""
    values = vertex.results if isinstance(vertex, Operation) else [vertex]
    if not values:
        return "", ""
    more = f" and {len(values) - 1} more" if len(values) > 1 else ""
    return f"%{hint}" if (hint := values[0].name_hint) else "", type_text(values[0].type) + more


def _sources(function: func.FuncOp) -> dict[_Vertex, list[_Vertex]]:
    """The predecessors of each argument and op, in topological order."""
    sources: dict[_Vertex, list[_Vertex]] = {argument: [] for argument in function.args}
    vertex_of: dict[SSAValue, _Vertex] = {argument: argument for argument in function.args}

    def visit(op: Operation) -> None:
        if isinstance(op, ge.Const):
            return
        sources[op] = [vertex_of[value] for value in op.operands if value in vertex_of]
        parent = op.parent_op()
        is_fed_inside = any(
            block_of(value) is op.parent and value in vertex_of for value in op.operands
        )
        if parent is not None and parent is not function and not is_fed_inside:
            sources[op].append(parent)
        ends: list[_Vertex] = []
        for block in (block for region in op.regions for block in region.blocks):
            vertex_of.update(dict.fromkeys(block.args, op))
            for inner in block.ops:
                visit(inner)
            ends += [block.last_op] if block.last_op else []
        if ends and op.results:
            sources[op.results[0]] = ends
        vertex_of.update(dict.fromkeys(op.results, op.results[0] if ends and op.results else op))

    for op in function.body.block.ops:
        visit(op)
    return sources


def _layout(sources: Mapping[_Box, Sequence[_Box]]) -> dict[_Box, tuple[float, int]]:
    """A column and a row for each box, below its predecessors and as close to them as fits."""
    depth: dict[_Box, int] = {}
    for box, feeding in sources.items():
        depth[box] = max((depth[source] + 1 for source in feeding), default=0)
    first_reader: dict[_Box, _Box] = {}
    for box in sorted(sources, key=depth.__getitem__):
        for source in sources[box]:
            first_reader.setdefault(source, box)
    rows: dict[int, list[_Box]] = defaultdict(list)
    for box, feeding in sources.items():
        is_leaf = not feeding and box in first_reader
        rows[depth[first_reader[box]] - 1 if is_leaf else depth[box]].append(box)
    places: dict[_Box, tuple[float, int]] = {}
    for row in sorted(rows):
        wishes = {
            box: fmean([places[s][0] for s in sources[box] if sources[s]] or [0])
            for box in rows[row]
        }
        free = 0.0
        for box in sorted(wishes, key=lambda v: (not sources[v], wishes[v])):
            places[box] = max(free, wishes[box]), row
            free = places[box][0] + 1
    return places


def _drawn(sources: Mapping[_Box, Sequence[_Box]]) -> str:
    column = max(box.width for box in sources) + _GAP
    centres = {
        box: ((across + 0.5) * column, row * _ROW + 4)
        for box, (across, row) in _layout(sources).items()
    }

    def edges() -> Iterator[str]:
        for box, feeding in sources.items():
            for source in feeding:
                (x0, y0), (x1, y1) = centres[source], centres[box]
                y0 += _HEIGHT
                # An edge that skips rows bows out, so as not to hide behind them.
                bow = column * 0.8 if y1 - y0 > _ROW else 0
                bends = f"{x0 + bow:.0f} {y0 + 14} {x1 + bow:.0f} {y1 - 14}"
                yield f'<path d="M{x0:.0f} {y0}C{bends} {x1:.0f} {y1}"/>'

    def boxes() -> Iterator[str]:
        for box, (x, y) in centres.items():
            yield (
                f'<g transform="translate({x:.0f} {y})"{box.attributes}>'
                f'<rect x="{-box.width / 2:.0f}" width="{box.width:.0f}" height="{_HEIGHT}" rx="5"/>'
                f'<text y="15">{escape(box.title)}</text> '
                f'<text class="name" y="29">{escape(box.name)}</text> '
                f'<text class="detail" y="43">{escape(box.type)}</text></g>'
            )

    right, bottom = (max(centre[axis] for centre in centres.values()) for axis in (0, 1))
    width, height = round(right + column * 0.7), bottom + _ROW
    size = f'viewBox="0 0 {width} {height}" style="--width:{width}px"'
    return f'<svg class="graph" {size}>{"".join([*edges(), *boxes()])}</svg>'
