"""`loop-prefetch`"""

from collections.abc import Iterator
from itertools import takewhile
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.linear import Linear, strides_of
from msir.dialects.symbolic import estimate, is_static
from msir.lowering.loop_passes.restructure import insert_before
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target


class InsertPrefetches(TargetPass):
    """Prefetch what the hardware's prefetcher would miss: panels, tiles, rows and strided lanes.

    Expects nests with their final tiles and lanes. Adds `loop.prefetch` ops to the kernels that
    have none:

        %sum = loop.reduce add (%k) in [512] : f32 {
          %b = loop.load %w[%k, %j] : f32

    becomes, in a register tile over a panel of 16 columns,

        %sum = loop.reduce add (%k) in [512] : f32 {
          loop.prefetch %w[16 * %k + %j + 128] level 1
          %b = loop.load %w[%k, %j] : f32
    """

    name = "loop-prefetch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for kernel in loop.kernels(op):
            loops = loop.loops(kernel)
            if not any(isinstance(x, loop.Prefetch) for inner in loops for x in inner.body.ops):
                for inner in loops:
                    _insert(inner, target)


def _insert(op: loop.Loop, target: Target) -> None:
    prefetches = list(_next_rows(op, target))
    if isinstance(op, loop.Reduce) and (tile := _tile_of(op)).lanes > 1:
        for load in (x for x in op.body.ops if isinstance(x, loop.Load) and not x.is_computed):
            prefetches += _next_lines(load, op, tile, target)
            if _is_large(load, target) and (prefetch := _next_tile(load, op, tile, target)):
                prefetches.append(prefetch)
        for prefetch in (*_strided_lanes(op, tile, target), *_tile_rows(op, tile, target)):
            insert_before(op, prefetch)
    if isinstance(op, loop.Reduce) and op.lanes > 1:
        for load in _row_loads(op, target):
            prefetches += _next_block(load, op, _tile_of(op), target)
    if (first := op.body.first_op) is not None:
        for prefetch in prefetches:
            insert_before(first, prefetch)


def _tile_of(op: Operation) -> loop.Parallel:
    """The innermost parallel loop around `op`."""
    parent = op.parent_op()
    assert parent is not None
    return parent if isinstance(parent, loop.Parallel) else _tile_of(parent)


def _is_large(access: loop.Access, target: Target) -> bool:
    size = estimate(spec_of(access.buffer.type).nbytes)
    return size > target.l2_resident_bytes and not access.is_computed


def _item_bytes(access: loop.Access) -> int:
    return spec_of(access.buffer.type).dtype.bits // 8


def _next_lines(
    load: loop.Load, reduction: loop.Reduce, tile: loop.Parallel, target: Target
) -> Iterator[loop.Prefetch]:
    """Fetch the lines that a later step reads from a panel that is too long for L1."""
    stepping = reduction.variables[: -1 if reduction.dot > 1 else None]
    if max(tile.unroll) == 1 or not stepping:
        return
    offset, size = load.offset, _item_bytes(load)
    is_shared = not any(offset[v] for v, count in zip(tile.variables, tile.unroll) if count > 1)
    is_long = loop.likely_points(reduction.variables) * tile.lanes * size > target.l1_resident_bytes
    group = reduction.dot if offset[reduction.variables[-1]] else 1
    if offset[tile.variables[-1]] == group and is_shared and is_long and offset[stepping[-1]]:
        tuning, rows = target.prefetching, zip(tile.variables, tile.steps)
        is_read_once = all(offset[v] or loop.likely_extent(v) <= step for v, step in rows)
        is_cold = is_read_once and _is_large(load, target)
        steps = tuning.steps_ahead_of_memory if is_cold else tuning.steps_ahead
        start = steps * offset[stepping[-1]]
        for distance in range(0, tile.lanes * group, target.line_bytes // size):
            yield loop.Prefetch.into(1, load.buffer, [offset + (start + distance)])


def _next_tile(
    load: loop.Load, reduction: loop.Reduce, tile: loop.Parallel, target: Target
) -> loop.Prefetch | None:
    """Fetch the next tile's part of a large operand, a little on each step of the reduction."""
    offset, fixed = load.offset, {v for op in (tile, *tile.enclosing()) for v in op.variables}
    fixed.update(reduction.variables[-1:] if reduction.dot > 1 else ())
    within = Linear({v: c for v, c in offset.terms.items() if v not in fixed})
    start = offset + within * -1
    least_step = min(within.terms.values(), key=estimate, default=0)
    span = within.bounds(loop.extent_of)[1] + least_step
    *outer, vector_axis = tile.variables
    steps = dict(zip(outer, tile.unroll))
    moving = [variable for variable in outer if offset[variable]]
    if not moving or estimate(least_step) <= 0:
        return None
    row, rows = moving[-1], steps[moving[-1]]
    if offset[row] != span:
        return None if offset[vector_axis] else _next_windows(load, reduction, row, rows)
    if not offset[vector_axis]:
        # The hardware sees the rows of a tile as many short streams, though they are one block.
        position = [start + span * rows, within * rows]
        return loop.Prefetch.into(2, load.buffer, position) if rows > 1 else None
    # Fetching the next panel is spread over all the tiles that use this one.
    sharing = outer[outer.index(row) + 1 :]
    counts = [-(-loop.likely_extent(variable) // steps[variable]) for variable in sharing]
    if not 1 < prod(counts) <= target.prefetching.most_tiles:
        return None
    done = Linear({v: span * stride // steps[v] for v, stride in zip(sharing, strides_of(counts))})
    shift = prod(counts).bit_length() - 1
    return loop.Prefetch.into(2, load.buffer, [start + span, done + within], shift=shift)


def _next_block(
    load: loop.Load, reduction: loop.Reduce, tile: loop.Parallel, target: Target
) -> Iterator[loop.Prefetch]:
    """Fetch the adjacent rows that the next tile of dot products reads, in the order of memory.

    The hardware sees as many short streams as the tile has rows, and follows none of them in time.
    """
    offset, fixed = load.offset, {v for op in (tile, *tile.enclosing()) for v in op.variables}
    row = next((v for v in tile.variables[::-1] if offset[v]), None)
    if row is None or (rows := tile.unroll[row.index]) == 1 or not is_static([offset[row]]):
        return
    within = Linear({v: c for v, c in offset.terms.items() if v not in fixed})
    length = estimate(within.bounds(loop.extent_of)[1]) + 1
    if not length <= offset[row] < 2 * length:
        return
    # Short rows are read faster than memory answers, so the fetch runs several tiles ahead.
    tiles = -(-target.prefetching.least_bytes_ahead // (rows * offset[row] * _item_bytes(load)))
    ahead = offset + within * (rows - 1) + tiles * rows * offset[row]
    for distance in range(0, rows * reduction.lanes, target.line_bytes // _item_bytes(load)):
        yield loop.Prefetch.into(2, load.buffer, [ahead + distance])


def _next_windows(
    load: loop.Load, reduction: loop.Reduce, row: SSAValue, rows: int
) -> loop.Prefetch | None:
    """If the rows of a tile overlap, as in a convolution, fetch what only the next tile reads."""
    offset, step = load.offset, load.offset[row]
    along = next((variable for variable in reduction.variables[-1:] if offset[variable] == 1), None)
    if rows == 1 or along is None or not is_static((step, window := loop.extent_of(along))):
        return None
    if not 0 < step <= window:
        return None
    start = offset.substitute({along: Linear()}) + ((rows - 1) * step + window)
    return loop.Prefetch.into(2, load.buffer, [start, Linear.of(along) * -(-rows * step // window)])


def _strided_lanes(
    reduction: loop.Reduce, tile: loop.Parallel, target: Target
) -> Iterator[loop.Prefetch]:
    """Fetch for the accesses after a tile's reduction that take one cache line for each lane.

    The hardware does not follow so many streams, so the lines are fetched while the tile is summed.
    """
    if reduction.parent_op() is not tile or max(tile.unroll) == 1:
        return
    op = reduction.next_op
    while op is not None:
        if isinstance(op, loop.Access) and _is_large(op, target):
            stride = abs(estimate(op.offset[tile.variables[-1]])) * _item_bytes(op)
            if stride >= target.line_bytes:
                yield loop.Prefetch.into(2, op.buffer, [op.offset], cover="lanes")
        op = op.next_op


def _tile_rows(
    reduction: loop.Reduce, tile: loop.Parallel, target: Target
) -> Iterator[loop.Prefetch]:
    """Fetch the rows of the large buffers that a tile of dot instructions reads and writes last.

    Its sum is so short that the next tile would not hide their cache misses.
    """
    rows = next((v for v in tile.variables if tile.unroll[v.index] > 1), None)
    if reduction.dot == 1 or reduction.parent_op() is not tile or rows is None:
        return
    for op in tile.body.ops:
        if isinstance(op, loop.Access) and _is_large(op, target) and op.offset[rows]:
            offset = op.offset
            for row in range(tile.unroll[rows.index]) if offset[tile.variables[-1]] == 1 else ():
                yield loop.Prefetch.into(2, op.buffer, [offset + row * offset[rows]], cover="lines")


def _next_rows(op: loop.Loop, target: Target) -> Iterator[loop.Prefetch]:
    """Fetch the next row during the second pass over this one, while memory would be idle."""
    whole = _outermost_reduction(op)
    rows = whole.parent_op()
    if op.lanes == 1 or not isinstance(rows, loop.Parallel) or prod(rows.steps) > 1:
        return
    if not (loads := _row_loads(op, target)):
        return
    earlier = [
        _row_segment(load, inner)
        for other in takewhile(lambda other: other is not whole, rows.body.ops)
        for inner in loop.loops(other)
        if _outermost_reduction(inner) is other
        for load in _row_loads(inner, target)
    ]
    for load in loads:
        distance = next((load.offset[v] for v in rows.variables[::-1] if load.offset[v]), 0)
        row, points = _row_segment(load, op)
        is_short = len(points) * _item_bytes(load) <= target.prefetched_row_bytes
        visits = sum(row == other and points.start in passed for other, passed in earlier)
        if distance and is_short and visits == 1:
            yield loop.Prefetch.into(2, load.buffer, [load.offset + distance], cover="lines")


def _outermost_reduction(op: loop.Loop) -> loop.Loop:
    """The whole sum that `op` is a part of after `loop-split-sums`, or else `op`."""
    return [op, *takewhile(lambda outer: isinstance(outer, loop.Reduce), op.enclosing())][-1]


def _row_loads(op: loop.Loop, target: Target) -> list[loop.Load]:
    """The loads with which `op` walks along a row of a large buffer."""
    loads = [x for x in op.body.ops if isinstance(x, loop.Load) and _is_large(x, target)]
    return [load for load in loads if any(load.offset[v] == 1 for v in op.variables[-1:])]


def _row_segment(load: loop.Load, op: loop.Loop) -> tuple[tuple[SSAValue, Linear], range]:
    """The row that `load` walks along, and the elements of it that it reads."""
    along = [v for inner in loop.loops(_outermost_reduction(op)) for v in inner.variables]
    start = load.offset.substitute(dict.fromkeys(along, Linear()))
    first, length = estimate(start.constant), loop.likely_points(v for v in along if load.offset[v])
    return (load.buffer, Linear(start.terms)), range(first, first + length)
