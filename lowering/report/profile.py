"""The times of the kernels as HTML: a tree of Cells, and a table of source lines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import PurePath

from msir.lowering.report import listings
from msir.lowering.report.cells import lineage
from msir.lowering.report.listings import Origin
from msir.lowering.report.pictures import Tag
from msir.lowering.report.timing import Timing

_OPEN_LEVELS = 2


def times(timings: Sequence[Timing], backend: str, tag: Tag) -> str:
    total = _seconds(timings)
    introduction = (
        f"<p>Each kernel ran alone on the {escape(backend)} back end, on random data. "
        "These are the best times of one call, with the cost of calling from Python. "
        "A kernel in a loop or a branch counts once, and one that prepares weights not at all.</p>"
    )
    tree = ""
    if any(one.cell for one in timings):
        tree = f'<h3>By Cell</h3><div class="tree">{_branches(timings, 1, total, tag)}</div>'
    groups: dict[tuple[Origin, ...], list[Timing]] = defaultdict(list)
    for one in timings:
        groups[tuple(sorted({line._replace(cell="") for line in one.lines}))].append(one)
    slowest_first = sorted(groups.items(), key=lambda item: -_seconds(item[1]))
    return (
        f"{introduction}{tree}<h3>By line</h3>"
        "<table><tr><th>Time</th><th>Share</th><th>Source</th><th>Kernels</th></tr>"
        f"{''.join(_row(lines, group, total, tag) for lines, group in slowest_first)}</table>"
    )


def _seconds(timings: Iterable[Timing]) -> float:
    return sum(one.seconds for one in timings)


def _figures(seconds: float, total: float) -> str:
    share = seconds / total
    return f'{seconds * 1e6:9.1f} µs <meter value="{share:.3f}"></meter> {share:4.0%}'


def _branches(timings: Sequence[Timing], depth: int, total: float, tag: Tag) -> str:
    """The children and the own kernels of a Cell, slowest first."""
    children: dict[str, list[Timing]] = defaultdict(list)
    entries: list[tuple[float, str]] = []
    for one in timings:
        if child := lineage(one.cell)[depth : depth + 1]:
            children[child[0]].append(one)
        else:
            text = f"{_figures(one.seconds, total)}  <span>{escape(one.kernel)}</span>"
            entries.append((one.seconds, f"<p{tag(one.origins)}>{text}</p>"))
    for cell, group in children.items():
        text = f"{_figures(_seconds(group), total)}  <span>{escape(cell)}</span>"
        html = (
            f'<details{" open" * (depth <= _OPEN_LEVELS)} style="--depth:{depth}">'
            f'<summary data-cell="{escape(cell)}">{text}</summary>'
            f"{_branches(group, depth + 1, total, tag)}</details>"
        )
        entries.append((_seconds(group), html))
    return "".join(html for _, html in sorted(entries, key=lambda entry: -entry[0]))


def _row(lines: Iterable[Origin], group: Sequence[Timing], total: float, tag: Tag) -> str:
    share = _seconds(group) / total
    source = "\n".join(
        f"{PurePath(file).name}:{line.number}  {line.text.strip()}"
        for file, shown in listings.of_source(lines).items()
        for line in shown
        if line.origins
    )
    cells = (
        f"{_seconds(group) * 1e6:.1f} µs",
        f'<meter value="{share:.3f}"></meter> {share:.0%}',
        escape(source),
        escape(
            "\n".join(f"{one.seconds * 1e6:9.1f} µs  {one.kernel}  {one.cell}" for one in group)
        ),
    )
    origins = dict.fromkeys(origin for one in group for origin in one.origins)
    return f"<tr{tag(origins)}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
