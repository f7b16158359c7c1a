"""What a kernel should fetch ahead. A prefetch cannot fault, so it may run past the end."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.linear import Linear, strides_of

_LINE_BYTES = 64
_FIRST_LEVEL_BYTES = 16 << 10
_SECOND_LEVEL_BYTES = 512 << 10
"""An operand of these sizes stays in that cache beside the rest."""
_STEPS_AHEAD = 8
_FEW_TILES = 32
"""With more tiles to a panel, waiting for it once costs less than fetching it on every step."""


class Level(IntEnum):
    """The cache to fetch into, in LLVM's numbers."""

    FIRST = 3
    SECOND = 2


class Plan(NamedTuple):
    """On each step, fetch the element at `start + (position >> shift)`."""

    start: Linear
    position: Linear
    shift: int = 0


def tile_of(op: Operation) -> loop.Parallel:
    """The innermost parallel loop round `op`."""
    parent = op.parent_op()
    assert parent is not None
    return parent if isinstance(parent, loop.Parallel) else tile_of(parent)


def _is_tiled(kernel: loop.Loop) -> bool:
    return kernel.lanes > 1 and max(kernel.unroll) > 1


def _is_large(access: loop.Access) -> bool:
    return not access.is_computed and spec_of(access.buffer.type).nbytes > _SECOND_LEVEL_BYTES


def _item_bytes(access: loop.Access) -> int:
    return spec_of(access.buffer.type).dtype.bits // 8


def lines(access: loop.Access, start: int, count: int) -> range:
    """One element of each cache line, among `count` from `start` on."""
    return range(start, start + count, _LINE_BYTES // _item_bytes(access))


def next_lines(load: loop.Load, reduction: loop.Reduce) -> Iterator[int]:
    """How far ahead of `load` lie the lines of a panel that is too long for the first-level cache."""
    kernel = tile_of(reduction)
    if not _is_tiled(kernel) or load.is_computed or not reduction.variables:
        return
    offset, size = load.offset, _item_bytes(load)
    is_shared = not any(offset[v] for v, count in zip(kernel.variables, kernel.unroll) if count > 1)
    is_long = prod(reduction.extents) * kernel.lanes * size > _FIRST_LEVEL_BYTES
    if offset[kernel.variables[-1]] == 1 and is_shared and is_long:
        start = _STEPS_AHEAD * offset[reduction.variables[-1]]
        yield from lines(load, start, kernel.lanes)


def next_tile(load: loop.Load) -> Plan | None:
    """How to fetch what a large operand gives next, a little on each step."""
    kernel = tile_of(load)
    if kernel.lanes == 1 or not _is_large(load):
        return None
    offset, fixed = load.offset, {v for op in (kernel, *kernel.enclosing()) for v in op.variables}
    within = Linear({v: c for v, c in offset.terms.items() if v not in fixed})
    start = offset + within * -1
    least_step = min(within.terms.values(), default=0)
    span = within.bounds(loop.extent_of)[1] + least_step
    *outer, across = kernel.variables
    steps = dict(zip(outer, kernel.unroll))
    moving = [variable for variable in outer if offset[variable]]
    if not moving or least_step <= 0:
        return None
    if offset[moving[-1]] != span:
        return None if offset[across] else _next_windows(load, moving[-1], steps[moving[-1]])
    if not offset[across]:
        # The hardware sees the rows of a tile as many short streams; together they are one block.
        rows = steps[moving[-1]]
        return Plan(start + span * rows, within * rows) if rows > 1 else None
    # The next panel is spread over all the tiles that use this one.
    sharing = outer[outer.index(moving[-1]) + 1 :]
    counts = [-(-loop.extent_of(variable) // steps[variable]) for variable in sharing]
    if not 1 < prod(counts) <= _FEW_TILES:
        return None
    tile = Linear({v: span * stride // steps[v] for v, stride in zip(sharing, strides_of(counts))})
    return Plan(start + span, tile + within, prod(counts).bit_length() - 1)


def _next_windows(load: loop.Load, row: SSAValue, rows: int) -> Plan | None:
    """If the rows of a tile overlap, as in a convolution, what only the next tile reads."""
    reduction = load.parent_op()
    assert isinstance(reduction, loop.Reduce)
    offset, step = load.offset, load.offset[row]
    along = next((variable for variable in reduction.variables[-1:] if offset[variable] == 1), None)
    if rows == 1 or along is None or not 0 < step <= (window := loop.extent_of(along)):
        return None
    start = offset.substitute({along: Linear()}) + ((rows - 1) * step + window)
    return Plan(start, Linear.of(along) * -(-rows * step // window))


def next_rows(op: loop.Loop) -> Iterator[tuple[loop.Access, int]]:
    """The loads of `op` that pass over a row for the second time, each with how far off the next is.

    Memory would stand idle during that pass, and the first pass over the next row wait for it.
    """
    whole = _whole(op)
    rows = whole.parent_op()
    if op.lanes == 1 or not isinstance(rows, loop.Parallel) or prod(rows.steps) > 1:
        return
    earlier = [
        _stretch_of(load, inner)
        for other in takewhile(lambda other: other is not whole, rows.body.ops)
        for inner in other.walk()
        if isinstance(inner, loop.Loop) and _whole(inner) is other
        for load in _passes(inner)
    ]
    for load in _passes(op):
        distance = next((load.offset[v] for v in rows.variables[::-1] if load.offset[v]), 0)
        row, points = _stretch_of(load, op)
        is_short = len(points) * _item_bytes(load) <= _SECOND_LEVEL_BYTES // 4
        visits = sum(row == other and points.start in passed for other, passed in earlier)
        if distance and is_short and visits == 1:
            yield load, distance


def _whole(op: loop.Loop) -> loop.Loop:
    """The outermost of the reductions that `op` may be a run of, since long sums are split."""
    return [op, *takewhile(lambda outer: isinstance(outer, loop.Reduce), op.enclosing())][-1]


def _passes(op: loop.Loop) -> list[loop.Load]:
    """The loads with which `op` walks along a large buffer."""
    loads = [inner for inner in op.body.ops if isinstance(inner, loop.Load) and _is_large(inner)]
    return [load for load in loads if any(load.offset[v] == 1 for v in op.variables[-1:])]


def _stretch_of(load: loop.Load, op: loop.Loop) -> tuple[tuple[SSAValue, Linear], range]:
    """The row that `load` walks along, and which points of it."""
    along = [
        v for inner in _whole(op).walk() if isinstance(inner, loop.Loop) for v in inner.variables
    ]
    start = load.offset.substitute(dict.fromkeys(along, Linear()))
    length = loop.points(v for v in along if load.offset[v])
    return (load.buffer, Linear(start.terms)), range(start.constant, start.constant + length)


def scattered_accesses(reduction: loop.Reduce) -> list[loop.Access]:
    """What follows a tile's reduction and takes a cache line for each lane.

    The hardware does not follow so many streams, so they are fetched while the tile is summed.
    """
    kernel = tile_of(reduction)
    if reduction.parent_op() is not kernel or not _is_tiled(kernel):
        return []
    return [
        op
        for op in kernel.body.ops
        if isinstance(op, loop.Access)
        and reduction.is_before_in_block(op)
        and _is_large(op)
        and abs(op.offset[kernel.variables[-1]]) * _item_bytes(op) >= _LINE_BYTES
    ]
