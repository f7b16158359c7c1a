"""The live ranges of a function's buffers, and offsets at which live buffers do not overlap."""

from collections.abc import Mapping
from itertools import count

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of, users
from msir.dialects.symbolic import estimate


def lifetimes(function: func.FuncOp) -> dict[loop.Alloc, tuple[int, int]]:
    """When each buffer is first and last used. A use in a nested region counts for all of it."""
    spans: dict[loop.Alloc, tuple[int, int]] = {}
    clock = count()

    def visit(block: Block) -> set[loop.Alloc]:
        outer = set()
        for op in block.ops:
            if isinstance(op, loop.View):
                continue
            start = next(clock)
            is_kernel = isinstance(op, loop.Loop)
            used = {
                owner
                for user in (op.walk() if is_kernel else [op])
                for value in user.operands
                if isinstance(owner := loop.storage_of(value).owner, loop.Alloc)
            }
            if not is_kernel:
                used.update(*(visit(inner) for region in op.regions for inner in region.blocks))
            end = next(clock)
            for alloc in used:
                if alloc.parent is block:
                    spans[alloc] = spans.get(alloc, (start,))[0], end
                else:
                    outer.add(alloc)
        return outer

    visit(function.body.block)
    # What `loop.once` makes for the rest of the function must last until the next call.
    for once in (op for op in function.body.ops if isinstance(op, loop.Once)):
        for buffer in effects_of(once).writes:
            is_temporary = all(map(once.is_ancestor, users(buffer)))
            if isinstance(buffer.owner, loop.Alloc) and not is_temporary:
                spans[buffer.owner] = 0, next(clock)
    allocs = (op for op in function.walk() if isinstance(op, loop.Alloc) and not op.is_private)
    return {op: spans.get(op, (0, 0)) for op in allocs}


def offsets_of(spans: dict[loop.Alloc, tuple[int, int]], alignment: int) -> dict[loop.Alloc, int]:
    """First fit by decreasing size: each buffer takes the lowest gap that holds it."""
    allocs = sorted(spans, key=lambda alloc: -estimate(alloc.planned_bytes))
    starts, ends = np.array([spans[alloc] for alloc in allocs]).reshape(-1, 2).T
    places: list[tuple[int, int]] = []
    for number, alloc in enumerate(allocs):
        size, offset = -(-estimate(alloc.planned_bytes) // alignment) * alignment, 0
        interfering = np.flatnonzero(
            (starts[:number] <= ends[number]) & (ends[:number] >= starts[number])
        )
        for begin, end in sorted(places[other] for other in interfering):
            if begin - offset >= size:
                break
            offset = max(offset, end)
        places.append((offset, offset + size))
    return {alloc: offset for alloc, (offset, _) in zip(allocs, places)}


def stacked(
    spans: dict[loop.Alloc, tuple[int, int]], offsets: Mapping[loop.Alloc, int]
) -> dict[loop.Alloc, list[int]]:
    """The buffers in the order of `offsets`, each with the positions of those that it lies on.

    A buffer that starts at the greatest end of those overlaps no live one, whatever their sizes.
    """
    allocs = sorted(spans, key=offsets.__getitem__)
    starts, ends = np.array([spans[alloc] for alloc in allocs]).reshape(-1, 2).T
    found, beneath = dict[loop.Alloc, list[int]](), list[int]()
    for number, alloc in enumerate(allocs):
        live = np.flatnonzero((starts[:number] <= ends[number]) & (ends[:number] >= starts[number]))
        found[alloc], covered = [], 0
        # This is a transitive reduction, with a bit for each buffer.
        for other in map(int, live[::-1]):
            if not covered >> other & 1:
                found[alloc].append(other)
                covered |= beneath[other] | 1 << other
        beneath.append(covered)
    return found
