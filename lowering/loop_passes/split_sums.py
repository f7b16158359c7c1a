"""`loop-split-sums`"""

from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import F32
from msir.dialects.loop import Linear
from msir.dialects.symbolic import ceil_div, is_static, known_at_most
from msir.lowering.loop_passes.restructure import insert_before, reindexed
from msir.lowering.loop_passes.scheduling import split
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
                _shorten(inner, tuning.longest_tiled_chain, f32)
            elif inner.lanes > 1 and _may_exceed(inner, tuning.longest_lane_chain):
                _total_runs_in_float64(inner, tuning.run)
            else:
                _shorten(inner, tuning.longest_chain, f64)


def _iteration_counts(op: loop.Reduce) -> list[int]:
    return [*map(ceil_div, op.extents, op.steps)]


def _may_exceed(op: loop.Reduce, limit: int) -> bool:
    """This does not go by the hints, on which accuracy may not depend."""
    return not known_at_most(prod(_iteration_counts(op)), limit)


def _shorten(op: loop.Reduce, limit: int, unbounded: Attribute) -> None:
    """A symbolic number of blocks is totalled in the type `unbounded`, and not split again."""
    if _may_exceed(op, limit):
        is_symbolic = not is_static(op.extents[:1])
        outer, inner = _peeled(_in_blocks(op, limit), unbounded if is_symbolic else op.result.type)
        for part in [inner] if is_symbolic else [outer, inner]:
            _shorten(part, limit, unbounded)


def _total_runs_in_float64(op: loop.Reduce, run: int) -> None:
    """Each run is reduced to one scalar, so totalling the runs in float64 costs very little."""
    while _may_exceed(op, run):
        _, op = _peeled(_in_blocks(op, run), f64)


def _in_blocks(op: loop.Reduce, limit: int) -> loop.Reduce:
    """Split the first variable of `op` into blocks of up to `limit` iterations, if several fit."""
    inner = _iteration_counts(op)[1:]
    if is_static(inner) and (block := limit // prod(inner) * op.steps[0]) > 1:
        op, _ = split(op, 0, block)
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
