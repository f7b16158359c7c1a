"""`loop-plan-memory`"""

from itertools import count

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.signature import functions
from msir.lowering.loop_passes.effects import effects_of, users
from msir.runtime.backends.native.program import aligned


class PlanMemory(ModulePass):
    """Give each buffer an offset in one arena, where those that never live together overlap."""

    name = "loop-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _place(lifetimes(function))


def lifetimes(function: func.FuncOp) -> dict[loop.Alloc, tuple[int, int]]:
    """When each buffer is first and last used. A use in a nested region counts for all of it."""
    spans: dict[loop.Alloc, tuple[int, int]] = {}
    clock = count()

    def visit(block: Block) -> set[loop.Alloc]:
        outer = set()
        for op in block.ops:
            start = next(clock)
            parts = (
                op.walk()
                if isinstance(op, loop.Loop)
                else []
                if isinstance(op, loop.View)
                else [op]
            )
            used = {
                owner
                for user in parts
                for value in user.operands
                if isinstance(owner := loop.storage_of(value).owner, loop.Alloc)
            }
            if not isinstance(op, loop.Loop):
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
            if isinstance(buffer.owner, loop.Alloc) and not all(
                map(once.is_ancestor, users(buffer))
            ):
                spans[buffer.owner] = 0, next(clock)
    return {op: spans.get(op, (0, 0)) for op in function.walk() if isinstance(op, loop.Alloc)}


def _place(spans: dict[loop.Alloc, tuple[int, int]]) -> None:
    """The largest first, each into the lowest gap that holds it."""
    allocs = sorted(spans, key=lambda alloc: -spec_of(alloc.result.type).nbytes)
    starts, ends = np.array([spans[alloc] for alloc in allocs]).reshape(-1, 2).T
    places: list[tuple[int, int]] = []
    for number, alloc in enumerate(allocs):
        size, offset = aligned(spec_of(alloc.result.type).nbytes), 0
        rivals = np.flatnonzero(
            (starts[:number] <= ends[number]) & (ends[:number] >= starts[number])
        )
        for begin, end in sorted(places[rival] for rival in rivals):
            if begin - offset >= size:
                break
            offset = max(offset, end)
        places.append((offset, offset + size))
        alloc.attributes["offset"] = IntegerAttr(offset, i64)
