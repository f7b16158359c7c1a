"""`ge-dce`"""

from collections.abc import Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import is_side_effect_free

from msir.dialects import ge
from msir.dialects.signature import functions
from msir.lowering.ge_passes.inline import is_private
from msir.lowering.rewriting import terminator

_STRUCTURE = (scf.IfOp, scf.WhileOp, scf.YieldOp, scf.ConditionOp)


class EliminateDeadCode(ModulePass):
    """Eliminate dead code: every op that no result and no side effect depends on.

    Expects `ge`. Dead results of `scf.if`, dead loop-carried values of `scf.while` and private
    functions without callers are removed too. Calls and the signatures of functions stay.

    Before:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %unused = ge.Sin(x = %x) : tensor<2xf32>
          %y = ge.Cos(x = %x) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }

    After:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = ge.Cos(x = %x) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
    """

    name = "ge-dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            live = _live(function)
            _sweep(function.body.block, live)
        while uncalled := _uncalled(op):
            for function in uncalled:
                op.body.block.erase_op(function)


def _uncalled(module: ModuleOp) -> list[func.FuncOp]:
    if not (private := [*filter(is_private, functions(module))]):
        return []
    called = {
        op.callee.string_value()
        for function in functions(module)
        for op in function.walk()
        if isinstance(op, func.CallOp) and op.callee.string_value() != function.sym_name.data
    }
    return [function for function in private if function.sym_name.data not in called]


def _has_effect(op: Operation) -> bool:
    if isinstance(op, ge.Operator):
        return not op.results or isinstance(op, ge.Collective)
    return not isinstance(op, _STRUCTURE) and not is_side_effect_free(op)


def _live(function: func.FuncOp) -> set[Operation | SSAValue]:
    live: set[Operation | SSAValue] = {function}
    pending: list[Operation | SSAValue] = [op for op in function.body.walk() if _has_effect(op)]
    while pending:
        item = pending.pop()
        if item not in live:
            live.add(item)
            needed = _needed_by_op(item) if isinstance(item, Operation) else _needed_by_value(item)
            pending += needed
    return live


def _needed_by_op(op: Operation) -> Iterator[Operation | SSAValue]:
    if parent := op.parent_op():
        yield parent
    if isinstance(op, ge.Operator):
        yield from op.operands
        return
    yield from (terminator(block) for region in op.regions for block in region.blocks)
    if isinstance(op, scf.IfOp | scf.ConditionOp):
        yield op.operands[0]
    elif not isinstance(op, _STRUCTURE):
        yield from op.operands


def _needed_by_value(value: SSAValue) -> Iterator[Operation | SSAValue]:
    assert isinstance(value, OpResult | BlockArgument)
    op = value.op if isinstance(value, OpResult) else value.block.parent_op()
    assert op is not None
    yield op
    if not op.regions:
        return
    if isinstance(op, scf.IfOp):
        yield from (terminator(region.block).operands[value.index] for region in op.regions)
    elif isinstance(op, scf.WhileOp):
        test, body = op.before_region.block, op.after_region.block
        if value.owner is test:
            yield from (op.operands[value.index], terminator(body).operands[value.index])
        else:
            forwarded = terminator(test).operands[value.index + 1]
            yield from (op.results[value.index], body.args[value.index], forwarded)


def _sweep(block: Block, live: set[Operation | SSAValue]) -> None:
    """Erase dead ops in reverse order, so that a value has no users left when it is erased."""
    for op in reversed(list(block.ops)):
        if op not in live:
            block.erase_op(op)
        elif op.regions and isinstance(op, scf.IfOp | scf.WhileOp):
            _narrow(op, live)


def _narrow(op: scf.IfOp | scf.WhileOp, live: set[Operation | SSAValue]) -> None:
    def keep(user: Operation, receivers: Sequence[SSAValue], fixed: int = 0) -> None:
        pairs = zip(user.operands[fixed:], receivers)
        kept = [value for value, receiver in pairs if receiver in live]
        user.operands = [*user.operands[:fixed], *kept]

    blocks = [block for region in op.regions for block in region.blocks]
    if isinstance(op, scf.IfOp):
        for block in blocks:
            keep(terminator(block), op.results)
    else:
        keep(op, blocks[0].args)
        keep(terminator(blocks[0]), op.results, fixed=1)
        keep(terminator(blocks[1]), blocks[0].args)
    for block in blocks:
        _sweep(block, live)
        for argument in [argument for argument in block.args if argument not in live]:
            block.erase_arg(argument)
    kept = [result for result in op.results if result in live]
    if len(kept) < len(op.results):
        assert op.parent is not None
        regions = [op.detach_region(region) for region in op.regions]
        narrow = op.create(
            operands=op.operands,
            result_types=[result.type for result in kept],
            regions=regions,
            location=op.location,
        )
        op.parent.insert_op_before(narrow, op)
        for old, new in zip(kept, narrow.results):
            old.replace_all_uses_with(new)
        op.parent.erase_op(op)
