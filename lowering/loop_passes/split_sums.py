"""`loop-split-sums`"""

from math import ceil, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import F32
from msir.dialects.loop import Linear
from msir.lowering.loop_passes.restructure import insert_before, reindexed, split

_LONGEST_CHAIN = 256
_LONGEST_TILED_CHAIN = 4096
"""Closing a register tile is dear, and products of mixed signs drift less than plain sums."""
_LONGEST_LANE_CHAIN = 64
_RUN = 16
"""NumPy's chains along a row are this long, and it joins them pairwise, which hardly drifts."""


class SplitSums(ModulePass):
    """Turn long float32 sums into sums of sums, as the error grows with the length of a chain."""

    name = "loop-split-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in [inner for inner in op.walk() if isinstance(inner, loop.Reduce)][::-1]:
            if inner.combine != "add" or loop.dtype_of(inner.result) is not F32:
                continue
            if any(max(outer.unroll, default=1) > 1 for outer in inner.enclosing()):
                _shorten(inner, _LONGEST_TILED_CHAIN)
            elif inner.lanes > 1 and prod(_trips(inner)) > _LONGEST_LANE_CHAIN:
                _total_runs_in_float64(inner)
            else:
                _shorten(inner, _LONGEST_CHAIN)


def _trips(op: loop.Reduce) -> list[int]:
    return [ceil(extent / step) for extent, step in zip(op.extents, op.steps)]


def _shorten(op: loop.Reduce, limit: int) -> None:
    if prod(_trips(op)) > limit:
        for part in _peeled(_in_blocks(op, limit), op.result.type):
            _shorten(part, limit)


def _total_runs_in_float64(op: loop.Reduce) -> None:
    """A run's lanes end in one scalar, so a wider total costs next to nothing."""
    while prod(_trips(op)) > _RUN:
        _, op = _peeled(_in_blocks(op, _RUN), f64)


def _in_blocks(op: loop.Reduce, limit: int) -> loop.Reduce:
    """`op` with a first variable over blocks of up to `limit` trips, where several steps fit one."""
    if (block := limit // prod(_trips(op)[1:]) * op.steps[0]) > 1:
        op, tail = split(op, 0, block)
        if tail is not None:
            total = loop.ARITHMETIC["add"].of([tail.result, tail.result], op.result.type)
            assert op.next_op is not None
            insert_before(op.next_op, total).location = op.location
            op.result.replace_all_uses_with(total.result)
            total.operands[0] = op.result
    return op


def _peeled(op: loop.Reduce, type: Attribute) -> tuple[loop.Reduce, loop.Reduce]:
    """A reduction in `type` over the first variable, and inside it one over the rest."""
    outer = insert_before(
        op, loop.Reduce.over(op.extents[:1], type, combine=op.attributes["combine"])
    )
    op.result.replace_all_uses_with(_cast_before(op, outer.result, op.result.type))
    Operation.detach(op)
    end = loop.Yield.of(op.results)
    end.location = op.location
    outer.body.add_ops([op, end])
    end.operands[0] = _cast_before(end, op.result, type)
    return outer, reindexed(op, op.extents[1:], lambda new: [Linear.of(outer.variables[0]), *new])


def _cast_before(anchor: Operation, value: SSAValue, type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    return insert_before(anchor, loop.Cast.of([value], type)).result
