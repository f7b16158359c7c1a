"""`loop-split-sums`"""

from math import ceil, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f64
from xdsl.ir import Attribute, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import F32
from msir.dialects.loop import Linear
from msir.lowering.loop_passes.restructure import insert_before, reindexed, split
from msir.lowering.loop_passes.target_pass import TargetPass


class SplitSums(TargetPass):
    """Turn long float32 sums into sums of sums, since rounding error grows with a chain's length.

    Expects nests with their tiles and lanes. Leaves no float32 accumulator with a long chain of
    additions:

        %s = loop.reduce add (%k) in [1024] : f32 { ... }

    becomes

        %s = loop.reduce add (%b) in [4] : f32 {
          %p = loop.reduce add (%k) in [256] : f32 { ... }
          loop.yield %p
        }
    """

    name = "loop-split-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tuning = self.target.reductions
        for inner in [inner for inner in loop.loops(op) if isinstance(inner, loop.Reduce)][::-1]:
            if inner.combine != "add" or loop.dtype_of(inner.result) is not F32:
                continue
            if any(max(outer.unroll, default=1) > 1 for outer in inner.enclosing()):
                _shorten(inner, tuning.longest_tiled_chain)
            elif inner.lanes > 1 and prod(_iteration_counts(inner)) > tuning.longest_lane_chain:
                _total_runs_in_float64(inner, tuning.run)
            else:
                _shorten(inner, tuning.longest_chain)


def _iteration_counts(op: loop.Reduce) -> list[int]:
    return [ceil(extent / step) for extent, step in zip(op.extents, op.steps)]


def _shorten(op: loop.Reduce, limit: int) -> None:
    if prod(_iteration_counts(op)) > limit:
        for part in _peeled(_in_blocks(op, limit), op.result.type):
            _shorten(part, limit)


def _total_runs_in_float64(op: loop.Reduce, run: int) -> None:
    """Each run is reduced to one scalar, so totalling the runs in float64 costs very little."""
    while prod(_iteration_counts(op)) > run:
        _, op = _peeled(_in_blocks(op, run), f64)


def _in_blocks(op: loop.Reduce, limit: int) -> loop.Reduce:
    """Split the first variable of `op` into blocks of up to `limit` iterations, if several fit."""
    if (block := limit // prod(_iteration_counts(op)[1:]) * op.steps[0]) > 1:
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
