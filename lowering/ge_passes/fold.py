"""`ge-fold-constants`"""

from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.lowering.rewriting import replace, result_specs, rewrite, terminator
from msir.runtime import dispatch, rules


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Compute operators on constants whose results are small, and decide constant branches."""

    name = "ge-fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _fold_block(op.body.block)


def _fold_block(block: Block) -> None:
    for op in list(block.ops):
        for region in op.regions:
            for inner in region.blocks:
                _fold_block(inner)
        if isinstance(op, scf.IfOp):
            _decide(op)
        elif isinstance(op, ge.Operator) and _can_fold(op):
            # An operator that fails may stand in a branch that is never taken.
            with suppress(IndexError):
                rewrite(op, dispatch.evaluate)


def _can_fold(op: ge.Operator) -> bool:
    return (
        (type(op) in rules.kernel or type(op) in rules.composite)
        and not isinstance(op, ge.Const | ge.BroadcastTo | ge.Iota)
        and all(isinstance(value.owner, ge.Const) for value in op.operands)
        and all(spec.size <= dispatch.LARGEST_FOLDED for spec in result_specs(op))
    )


def _decide(op: scf.IfOp) -> None:
    flag = op.cond.owner
    condition = ge.constant_value(flag.operands[0]) if isinstance(flag, tensor.ExtractOp) else None
    if condition is None or condition.size != 1:
        return
    region = op.true_region if condition else op.false_region
    if not region.blocks:
        return replace(op, [])
    assert op.parent is not None
    kept: list[Operation] = list(region.block.ops)[:-1]
    for inner in kept:
        inner.detach()
    op.parent.insert_ops_before(kept, op)
    replace(op, list(terminator(region.block).operands))
