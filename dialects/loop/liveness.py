"""The live ranges of a function's buffers, and offsets at which live buffers do not overlap."""

from itertools import count

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import effects_of, users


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
    allocs = sorted(spans, key=lambda alloc: -spec_of(alloc.result.type).nbytes)
    starts, ends = np.array([spans[alloc] for alloc in allocs]).reshape(-1, 2).T
    places: list[tuple[int, int]] = []
    for number, alloc in enumerate(allocs):
        size, offset = -(-spec_of(alloc.result.type).nbytes // alignment) * alignment, 0
        interfering = np.flatnonzero(
            (starts[:number] <= ends[number]) & (ends[:number] >= starts[number])
        )
        for begin, end in sorted(places[other] for other in interfering):
            if begin - offset >= size:
                break
            offset = max(offset, end)
        places.append((offset, offset + size))
    return {alloc: offset for alloc, (offset, _) in zip(allocs, places)}
