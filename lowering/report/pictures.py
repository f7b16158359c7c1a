"""The graph and the memory plan, as SVG."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from html import escape
from statistics import fmean

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.liveness import lifetimes
from msir.dialects.signature import signature_of
from msir.dialects.symbolic import estimate, is_static, upper_bound
from msir.lowering.report.listings import Origin, origins_of
from msir.lowering.rewriting import block_of

Tag = Callable[[Iterable[Origin]], str]
"""Gives the HTML attributes that tie an element to lines of source."""

_Vertex = Operation | SSAValue
_WIDTH, _HEIGHT, _COLUMN, _ROW = 150, 36, 166, 60
_THINNEST_SHARE = 0.004


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"


def _type_text(type: Attribute) -> str:
    """`2x3xf32` for `tensor<2x3xf32>`, and `[b, 3] f32` for a type with symbols."""
    if not isinstance(type, TensorType | MemRefType):
        return str(type)
    shape, dtype = spec_of(type)
    return str(type).partition("<")[2][:-1] if is_static(shape) else f"{list(shape)} {dtype.mlir}"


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


def _layout(sources: dict[_Vertex, list[_Vertex]]) -> dict[_Vertex, tuple[float, int]]:
    """A column and a row for each vertex, below its predecessors and as close to them as fits."""
    depth: dict[_Vertex, int] = {}
    for vertex, feeding in sources.items():
        depth[vertex] = max((depth[source] + 1 for source in feeding), default=0)
    first_reader: dict[_Vertex, _Vertex] = {}
    for vertex in sorted(sources, key=depth.__getitem__):
        for source in sources[vertex]:
            first_reader.setdefault(source, vertex)
    rows: dict[int, list[_Vertex]] = defaultdict(list)
    for vertex, feeding in sources.items():
        is_leaf = not feeding and vertex in first_reader
        rows[depth[first_reader[vertex]] - 1 if is_leaf else depth[vertex]].append(vertex)
    places: dict[_Vertex, tuple[float, int]] = {}
    for row in sorted(rows):
        wishes = {
            vertex: fmean([places[s][0] for s in sources[vertex] if sources[s]] or [0])
            for vertex in rows[row]
        }
        free = 0.0
        for vertex in sorted(wishes, key=lambda v: (not sources[v], wishes[v])):
            places[vertex] = max(free, wishes[vertex]), row
            free = places[vertex][0] + 1
    return places


def graph(function: func.FuncOp, tag: Tag) -> str:
    sources = _sources(function)
    places = {
        vertex: (column * _COLUMN + 4, row * _ROW + 4)
        for vertex, (column, row) in _layout(sources).items()
    }
    names: dict[_Vertex, str] = {
        argument: slot.weight or f"input {argument.index}"
        for argument, slot in zip(function.args, signature_of(function).arguments)
    }

    def edges() -> Iterator[str]:
        for vertex, feeding in sources.items():
            for source in dict.fromkeys(feeding):
                (x0, y0), (x1, y1) = places[source], places[vertex]
                x0, y0, x1 = x0 + _WIDTH / 2, y0 + _HEIGHT, x1 + _WIDTH / 2
                # An edge that skips rows bows out, so as not to hide behind them.
                bow = _COLUMN * 0.8 if y1 - y0 > _ROW else 0
                bends = f"{x0 + bow:.0f} {y0 + 14} {x1 + bow:.0f} {y1 - 14}"
                yield f'<path d="M{x0:.0f} {y0}C{bends} {x1:.0f} {y1}"/>'

    def box(vertex: _Vertex) -> str:
        op = vertex if isinstance(vertex, Operation) else vertex.owner
        types = vertex.result_types if isinstance(vertex, Operation) else [vertex.type]
        detail = ", ".join(map(_type_text, types))
        if isinstance(op, Operation):
            name = op.name.removeprefix("ge.") if op is vertex else f"end of {op.name}"
            attributes = tag(origins_of(op))
        else:
            name, attributes = names[vertex], ' class="given"'
        x, y = places[vertex]
        return (
            f'<g transform="translate({x:.0f} {y})"{attributes}>'
            f"<title>{escape(name)}: {escape(detail)}</title>"
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="5"/>'
            f'<text x="{_WIDTH / 2}" y="15">{escape(name[-20:])}</text>'
            f'<text class="detail" x="{_WIDTH / 2}" y="29">{escape(detail[:22])}</text></g>'
        )

    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    size = f'width="{width + 2 * _COLUMN:.0f}" height="{height + _ROW}"'
    return f'<svg class="graph" {size}>{"".join([*edges(), *map(box, sources)])}</svg>'


def memory(function: func.FuncOp, tag: Tag) -> str:
    spans = {alloc: span for alloc, span in lifetimes(function).items() if alloc.offset is not None}
    sizes = {alloc: estimate(upper_bound(spec_of(alloc.result.type).nbytes)) for alloc in spans}
    arena = max(((alloc.offset or 0) + sizes[alloc] for alloc in spans), default=0)
    if not arena:
        return "<p>Nothing is stored between its inputs and its results.</p>"
    # Only the order of events matters, so they are spaced evenly.
    moments = sorted({moment for first, last in spans.values() for moment in (first, last + 1)})
    shares = {moment: rank / (len(moments) - 1) for rank, moment in enumerate(moments)}
    boxes = []
    for alloc, (first, last) in spans.items():
        start, end = shares[first], shares[last + 1]
        offset = alloc.offset or 0
        top, height = offset / arena, max(sizes[alloc] / arena, _THINNEST_SHARE)
        place = f'x="{start:.3%}" width="{end - start:.3%}" y="{top:.3%}" height="{height:.3%}"'
        title = f"{escape(str(alloc.result.type))}: {size_text(sizes[alloc])} at offset {offset}"
        label = (
            f'<text class="detail" x="50%" y="13">{escape(_type_text(alloc.result.type))}</text>'
        )
        boxes.append(
            f"<g{tag(origins_of(alloc))}><title>{title}</title><rect {place}/><svg {place}>{label}</svg></g>"
        )
    is_fixed = all(is_static(spec_of(alloc.result.type).shape) for alloc in spans)
    return (
        f"<p>{'' if is_fixed else 'At the hints of the symbols, '}{len(spans)} buffers of {size_text(sum(sizes.values()))} in all "
        f"share an arena of {size_text(arena)}. Time runs to the right, and addresses run down.</p>"
        f'<svg class="memory">{"".join(boxes)}</svg>'
    )
