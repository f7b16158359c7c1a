"""`ge-hoist-invariants`"""

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import estimate
from msir.dialects.symbols import symbols_in
from msir.lowering.ge_passes.peephole import POINTWISE
from msir.lowering.rewriting import block_of, is_concrete, is_pure

_FREE = {
    *("Const", "Dims", "Iota", "BroadcastTo", "Reshape", "Transpose"),
    *("Windows", "StridedSlice", "Slice", "PadV3"),
}
"""Operators that fusion turns into index arithmetic. Hoisting one alone would materialise it."""


class HoistInvariants(ModulePass):
    """Loop-invariant code motion: move invariant operators out of each `scf.while`.

    Expects `ge`. The loop may run for zero iterations, so an operator that can fail or has a side
    effect stays inside. So does one that is cheaper to recompute than to store.

    Before:

        func.func @main(%go: i1, %x: tensor<2xf32>) {
          scf.while () : () -> () {
            scf.condition(%go)
          } do {
            %sine = ge.Sin(x = %x) : tensor<2xf32>
            ge.Print(x = [%sine]) {format = "{0}"}
            scf.yield
          }
          func.return
        }

    After:

        func.func @main(%go: i1, %x: tensor<2xf32>) {
          %sine = ge.Sin(x = %x) : tensor<2xf32>
          scf.while () : () -> () {
            scf.condition(%go)
          } do {
            ge.Print(x = [%sine]) {format = "{0}"}
            scf.yield
          }
          func.return
        }
    """

    name = "ge-hoist-invariants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        loops = [inner for inner in op.walk() if isinstance(inner, scf.WhileOp)]
        for loop in reversed(loops):
            for region in loop.regions:
                _hoist(region.block, loop)


def _hoist(block: Block, loop: scf.WhileOp) -> None:
    invariant: dict[Operation, ge.Operator] = {}
    bound = {name for op in loop.walk() if isinstance(op, ge.BindExtent) for name in symbols_in(op)}
    for op in block.ops:
        if (
            isinstance(op, ge.Operator)
            and all(block_of(x) is not block or x.owner in invariant for x in op.operands)
            and _is_speculatable(op)
            and not (bound and bound & symbols_in(op))
        ):
            invariant[op] = op
    wanted: set[Operation | Block] = set()
    for op in reversed(invariant.values()):
        if op in wanted or _is_profitable(op):
            wanted.update([op, *(x.owner for x in op.operands)])
    assert loop.parent is not None
    for op in invariant:
        if op in wanted:
            op.detach()
            loop.parent.insert_op_before(op, loop)


def _is_speculatable(op: ge.Operator) -> bool:
    takes_indices = type(op).__name__ not in POINTWISE and any(
        not port.static and port.dtypes <= t.INTEGER and values for port, values in op.ports()
    )
    return (
        is_pure(op)
        and bool(op.results)
        and is_concrete(op)
        and not takes_indices
        and op.header is None
        and not isinstance(op, ge.Gradient)
        and not any(spec_of(value.type).dtype.item for value in (*op.operands, *op.results))
    )


def _is_profitable(op: ge.Operator) -> bool:
    name = type(op).__name__
    if name in POINTWISE:
        # A result larger than its operands, such as an outer sum, is cheaper to recompute than to
        # load.
        return _size(op.results[0]) <= max(map(_stored_size, op.operands))
    return name not in _FREE


def _size(value: SSAValue) -> int:
    return estimate(spec_of(value.type).size)


def _stored_size(value: SSAValue) -> int:
    op = value.owner
    return _size(op.operands[0] if isinstance(op, ge.BroadcastTo | ge.Windows) else value)
