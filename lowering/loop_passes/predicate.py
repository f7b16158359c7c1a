"""`loop-predicate-updates`"""

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import BOOL, Spec, buffer_type
from msir.lowering.loop_passes.restructure import insert_before


class PredicateUpdates(ModulePass):
    """Skip a kernel that, unless an invariant condition holds, only stores what is there already.

    A write to a Tensor that may alias another is such an update of the other, and would cost the
    whole Tensor. Expects updates in place. Leaves the kernel under an `scf.if`:

        loop.parallel (%j) in [400] {
          %same = loop.load %flag[] : i1
          ...
          %next = loop.select %same, %new, %old : f32
          loop.store %next, %row[%j]
        }

    becomes

        loop.parallel () in [] { ... loop.store %same, %condition[] }
        %needed = loop.load %condition[] : i1
        scf.if %needed { loop.parallel (%j) in [400] { ... } }
    """

    name = "loop-predicate-updates"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            # Only a loop's body repeats an update often enough to repay a branch.
            if _is_repeated(kernel) and (condition := _condition_of(kernel)):
                _predicate(kernel, condition)


def _is_repeated(kernel: loop.Parallel) -> bool:
    parent = kernel.parent_op()
    is_alone = kernel.prev_op is None and isinstance(kernel.next_op, scf.YieldOp)
    if is_alone and isinstance(parent, scf.IfOp):
        # This is what the pass leaves, and it may run again.
        return False
    while isinstance(parent, scf.IfOp):
        parent = parent.parent_op()
    return isinstance(parent, scf.WhileOp) and loop.likely_points(kernel.variables) > 1


def _condition_of(kernel: loop.Parallel) -> list[Operation] | None:
    """The ops that compute the condition, in order, if the kernel is a conditional update."""
    stores = [access for access in loop.accesses(kernel) if isinstance(access, loop.Store)]
    if len(stores) != 1 or (store := stores[0]).parent is not kernel.body:
        return None
    select = store.operands[1].owner
    if not isinstance(select, loop.Select):
        return None
    condition, _, otherwise = select.operands
    old, target = otherwise.owner, loop.storage_of(store.buffer)
    if not isinstance(old, loop.Load) or loop.storage_of(old.buffer) is not target:
        return None
    needed: set[Operation] = set()
    if old.offset != store.offset or not _is_invariant(condition, kernel, target, needed):
        return None
    return [op for op in kernel.body.ops if op in needed]


def _is_invariant(
    value: SSAValue, kernel: loop.Parallel, written: SSAValue, needed: set[Operation]
) -> bool:
    """Whether `value` is the same at every point. Adds the ops that compute it to `needed`."""
    op = value.owner
    if not isinstance(op, Operation) or op.parent is not kernel.body or op.regions:
        return False
    if op in needed:
        return True
    needed.add(op)
    if isinstance(op, loop.Load):
        return len(op.operands) == 1 and loop.storage_of(op.buffer) is not written
    return all(_is_invariant(operand, kernel, written, needed) for operand in op.operands)


def _predicate(kernel: loop.Parallel, condition: list[Operation]) -> None:
    flag = insert_before(kernel, loop.Alloc.of((), buffer_type(Spec((), BOOL)))).result
    test = insert_before(kernel, loop.Parallel.over(()))
    values: dict[SSAValue, SSAValue] = {}
    test.body.add_ops([op.clone(values) for op in condition])
    store = loop.Store.at([flag, values[condition[-1].results[0]]], [])
    store.location = kernel.location
    test.body.add_op(store)
    needed = insert_before(kernel, loop.Load.at([flag], [], BOOL.mlir))
    arms = [Block([scf.YieldOp()]) for _ in range(2)]
    insert_before(kernel, scf.IfOp(needed.result, [], Region(arms[0]), Region(arms[1])))
    assert kernel.parent is not None and arms[0].first_op is not None
    arms[0].insert_op_before(kernel.parent.detach_op(kernel), arms[0].first_op)
