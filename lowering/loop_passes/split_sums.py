"""`loop-split-sums`"""

from math import ceil, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import F32
from msir.dialects.loop import Linear
from msir.lowering.loop_passes.restructure import insert_before, reindexed, split

_LONGEST_CHAIN = 256
_LONGEST_TILED_CHAIN = 4096
"""Closing a register tile is dear, and products of mixed signs drift less than plain sums."""


class SplitSums(ModulePass):
    """Turn long float32 sums into sums of sums, as the error grows with the length of a chain."""

    name = "loop-split-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in [inner for inner in op.walk() if isinstance(inner, loop.Reduce)][::-1]:
            if inner.combine == "add" and loop.dtype_of(inner.result) is F32:
                tiled = any(max(outer.unroll, default=1) > 1 for outer in inner.enclosing())
                _shorten(inner, _LONGEST_TILED_CHAIN if tiled else _LONGEST_CHAIN)


def _shorten(op: loop.Reduce, limit: int) -> None:
    trips = [ceil(extent / step) for extent, step in zip(op.extents, op.steps)]
    if prod(trips) <= limit:
        return
    if (block := limit // prod(trips[1:]) * op.steps[0]) > 1:
        op, tail = split(op, 0, block)
        if tail is not None:
            total = loop.ARITHMETIC["add"].of([tail.result, tail.result], op.result.type)
            assert op.next_op is not None
            insert_before(op.next_op, total).location = op.location
            op.result.replace_all_uses_with(total.result)
            total.operands[0] = op.result
    for part in _peeled(op):
        _shorten(part, limit)


def _peeled(op: loop.Reduce) -> tuple[loop.Reduce, loop.Reduce]:
    """A reduction over the first variable, and inside it one over the rest."""
    outer = insert_before(
        op, loop.Reduce.over(op.extents[:1], op.result.type, combine=op.attributes["combine"])
    )
    op.result.replace_all_uses_with(outer.result)
    Operation.detach(op)
    end = loop.Yield.of(op.results)
    end.location = op.location
    outer.body.add_ops([op, end])
    return outer, reindexed(op, op.extents[1:], lambda new: [Linear.of(outer.variables[0]), *new])
