"""The memory plan as SVG, and the labels that it shares with the graph."""

from collections.abc import Callable, Iterable
from html import escape

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute

from msir.dialects.dtypes import spec_of
from msir.dialects.loop.liveness import lifetimes
from msir.dialects.symbolic import estimate, is_static, upper_bound
from msir.lowering.report.listings import Origin, origins_of

Tag = Callable[[Iterable[Origin]], str]
"""Gives the HTML attributes that tie an element to lines of source."""

_THINNEST_SHARE = 0.004


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"


def type_text(type: Attribute) -> str:
    """`2x3xf32` for `tensor<2x3xf32>`, and `[b, 3] f32` for a type with symbols."""
    if not isinstance(type, TensorType | MemRefType):
        return str(type)
    shape, dtype = spec_of(type)
    return str(type).partition("<")[2][:-1] if is_static(shape) else f"{list(shape)} {dtype.mlir}"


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
        name = f"%{alloc.result.name_hint} " if alloc.result.name_hint else ""
        title = (
            f"{escape(name + str(alloc.result.type))}: {size_text(sizes[alloc])} at offset {offset}"
        )
        label = f'<text class="detail" x="50%" y="13">{escape(name + type_text(alloc.result.type))}</text>'
        boxes.append(
            f"<g{tag(origins_of(alloc))}><title>{title}</title><rect {place}/><svg {place}>{label}</svg></g>"
        )
    is_fixed = all(is_static(spec_of(alloc.result.type).shape) for alloc in spans)
    return (
        f"<p>{'' if is_fixed else 'At the hints of the symbols, '}{len(spans)} buffers of {size_text(sum(sizes.values()))} in all "
        f"share an arena of {size_text(arena)}. Time runs to the right, and addresses run down.</p>"
        f'<svg class="memory">{"".join(boxes)}</svg>'
    )
