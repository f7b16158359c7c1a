"""What a register tile should fetch ahead. A prefetch cannot fault, so it may run past the end."""

from math import prod
from typing import NamedTuple

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.linear import Linear, strides_of

_LEAST_BYTES = 512 << 10
_LINE_ELEMENTS = 16


class Plan(NamedTuple):
    """Fetch the element at `start + (position >> shift)`."""

    start: Linear
    position: Linear
    shift: int = 0


def scattered_accesses(reduction: loop.Reduce, kernel: loop.Loop) -> list[loop.Access]:
    """What follows a tile's reduction and takes a cache line for each lane.

    The hardware does not follow so many streams, so they are fetched while the tile is summed.
    """
    if reduction.parent_op() is not kernel or kernel.lanes == 1 or max(kernel.unroll) == 1:
        return []
    return [
        op
        for op in kernel.body.ops
        if isinstance(op, loop.Access)
        and reduction.is_before_in_block(op)
        and not op.is_computed
        and abs(op.offset[kernel.variables[-1]]) >= _LINE_ELEMENTS
        and spec_of(op.buffer.type).nbytes > _LEAST_BYTES
    ]


def plan(load: loop.Load, kernel: loop.Loop) -> Plan | None:
    if kernel.lanes == 1 or load.is_computed or spec_of(load.buffer.type).nbytes <= _LEAST_BYTES:
        return None
    offset = load.offset
    within = Linear({v: c for v, c in offset.terms.items() if v not in kernel.variables})
    start = offset + within * -1
    span = within.bounds(loop.extent_of)[1] + min(within.terms.values(), default=0)
    *outer, across = kernel.variables
    steps = dict(zip(outer, kernel.unroll))
    moving = [variable for variable in outer if offset[variable]]
    if not moving or offset[moving[-1]] != span or min(within.terms.values(), default=0) <= 0:
        return None
    if not offset[across]:
        # The hardware sees the rows of a tile as many short streams; together they are one block.
        rows = steps[moving[-1]]
        return Plan(start + span * rows, within * rows) if rows > 1 else None
    # The next panel is spread over all the tiles that use this one.
    sharing = outer[outer.index(moving[-1]) + 1 :]
    counts = [-(-loop.extent_of(variable) // steps[variable]) for variable in sharing]
    tile = Linear({v: span * stride // steps[v] for v, stride in zip(sharing, strides_of(counts))})
    tiles = prod(counts)
    return Plan(start + span, tile + within, tiles.bit_length() - 1) if tiles > 1 else None
