"""`ge-fold-constants`"""

from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import Array, spec_of_array
from msir.dialects.flags import condition_of
from msir.dialects.ge.unknowns import is_fixed
from msir.lowering.ge_passes.known import KnownValues, can_compute, reads_only_a_known_shape
from msir.lowering.rewriting import before, replace, result_specs, terminator
from msir.runtime.tensor import dispatch
from msir.runtime.tensor.graph import Graph

_MOST_AXES = 64
"""The highest rank of a NumPy array."""


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Fold operators on constants if their results are small, and branches on constant conditions.

    Expects `ge`. An operator that would fail is left to fail at run time. BroadcastTo and Iota
    stay, since they take no memory. Leaves the unused constants for `ge-dce`.

    Before:

        func.func @main() -> tensor<2xi32> {
          %a = ge.Const() {value = dense<[1, 2]> : tensor<2xi32>} : tensor<2xi32>
          %y = ge.Add(x1 = %a, x2 = %a) : tensor<2xi32>
          func.return %y : tensor<2xi32>
        }

    After, with dead code removed:

        func.func @main() -> tensor<2xi32> {
          %y = ge.Const() {value = dense<[2, 4]> : tensor<2xi32>} : tensor<2xi32>
          func.return %y : tensor<2xi32>
        }
    """

    name = "ge-fold-constants"

    largest: int = dispatch.LARGEST_FOLDED
    """The most elements that a result may have."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self._fold_block(op.body.block, KnownValues())

    def _fold_block(self, block: Block, known: KnownValues) -> None:
        for op in list(block.ops):
            for region in op.regions:
                for inner in region.blocks:
                    self._fold_block(inner, known)
            if op.regions and isinstance(op, scf.IfOp):
                _fold_branch(op)
            elif isinstance(op, ge.Operator) and self._can_fold(op):
                # An operator that fails may be in a branch that is never taken.
                with suppress(IndexError):
                    _fold(op, known)

    def _can_fold(self, op: ge.Operator) -> bool:
        return (
            not isinstance(op, ge.Const | ge.BroadcastTo | ge.Iota | ge.Collective)
            and (all(map(_is_literal, op.operands)) or reads_only_a_known_shape(op))
            and bool(op.results)
            and can_compute(op)
            and all(is_fixed(spec) and spec.size <= self.largest for spec in result_specs(op))
        )


def _is_literal(value: SSAValue) -> bool:
    return isinstance(value.owner, ge.Const)


def _fold(op: ge.Operator, known: KnownValues) -> None:
    with before(op) as graph:
        arrays = [array for result in op.results if (array := known[result]) is not None]
        if list(map(spec_of_array, arrays)) != result_specs(op):
            return
        replace(op, [_constant(graph, array) for array in arrays])


def _constant(graph: Graph, array: Array) -> SSAValue:
    """A short integer tensor may be a shape or axes, so it stays a Const even if it is a splat."""
    if array.dtype.kind == "i" and array.size <= _MOST_AXES:
        return graph.literal(array)
    return graph.constant(array)


def _fold_branch(op: scf.IfOp) -> None:
    tested = condition_of(op.cond)
    condition = None if tested is None else ge.constant_value(tested)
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
