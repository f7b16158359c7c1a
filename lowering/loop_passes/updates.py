"""`loop-order-updates`, and what it shares with `loop-donate`."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import Effects, effects_of
from msir.dialects.signature import (
    callee_of,
    callers,
    entry_function,
    functions,
    is_leaf,
    signature_of,
)
from msir.dialects.symbolic import estimate
from msir.lowering.loop_passes.in_place import as_type, copied
from msir.lowering.loop_passes.restructure import insert_before, statements_of
from msir.lowering.rewriting import replace
from msir.lowering.targets.target import Fusion

_INFALLIBLE = (
    loop.Parallel, loop.Streams, loop.Once, loop.Copy, loop.Scatter, loop.Scan,
    loop.Load, loop.Alloc, loop.View, loop.Data, scf.YieldOp, func.ReturnOp,
)  # fmt: skip


@dataclass(frozen=True)
class OrderUpdates(ModulePass):
    """Prepare for `loop-donate` each result of `least_bytes` or more that updates an argument.

    Expects unscheduled kernels. Leaves the writes to such results after every check that does not
    depend on them, and a `loop.copy` for a kernel that copies the argument to the result:

        loop.parallel (%i) in [8192] { ... loop.load %cache[%i] ... loop.store %x, %next[%i] }
        loop.scatter %keys, %rows, %next {combine = "set"}
        loop.assert %is_in_range

    becomes

        loop.assert %is_in_range
        loop.copy %cache, %next
        loop.scatter %keys, %rows, %next {combine = "set"}
    """

    name = "loop-order-updates"

    least_bytes: int = Fusion.least_donated_bytes

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not functions(op) or not (updates := updates_of(entry_function(op), self.least_bytes)):
            return
        main = entry_function(op)
        _copy_whole_buffers(main, updates)
        for callee, calls in callers(op).items():
            # In the function of a layer, what matters is the buffers that the calls pass.
            passed = dict(zip(map(loop.storage_of, calls[-1].operands), callee.args))
            _copy_whole_buffers(
                callee, {passed[y]: passed[x] for y, x in updates.items() if {x, y} <= {*passed}}
            )
        _check_first(main.body.block, {*updates})


def _copy_whole_buffers(function: func.FuncOp, updates: Mapping[SSAValue, SSAValue]) -> None:
    for kernel in loop.kernels(function):
        if (pair := copied(kernel)) and updates.get(pair[1]) is pair[0]:
            source, target = pair
            insert_before(kernel, loop.Copy.of([source, as_type(target, source.type, kernel)]))
            replace(kernel, [])


def updates_of(function: func.FuncOp, least_bytes: int) -> dict[SSAValue, SSAValue]:
    """For each result of that size that is the next value of an argument, that argument."""
    arguments, results = signature_of(function)
    weights = {slot.weight: at for at, slot in enumerate(arguments) if slot.weight is not None}
    found: dict[SSAValue, SSAValue] = {}
    for result, slot in zip(function.args[len(arguments) :], results):
        at = slot.updates if slot.weight is None else weights.get(slot.weight)
        if (
            at in range(len(arguments))
            and at is not None
            and arguments[at].spec == slot.spec
            and estimate(spec_of(result.type).nbytes) >= least_bytes
        ):
            found[result] = function.args[at]
    return found


def may_fail(op: Operation) -> bool:
    """Whether a call can end in `op`: at a check, in a callback, by Ctrl-C, or for want of memory."""
    if isinstance(op, scf.IfOp):
        return any(may_fail(inner) for region in op.regions for inner in region.ops)
    if isinstance(op, func.CallOp):
        callee = callee_of(op)
        return callee is None or not is_leaf(callee) or any(map(may_fail, callee.body.ops))
    return not isinstance(op, _INFALLIBLE)


def _check_first(block: Block, results: set[SSAValue]) -> None:
    """From the first write to a result on, move what no check needs behind the last check."""
    statements = statements_of(block)
    while statements and not may_fail(statements[-1]):
        statements.pop()
    effects = {op: effects_of(op) for op in statements}
    first = next((at for at, op in enumerate(statements) if effects[op].writes & results), None)
    if first is None:
        return
    needed, flags, delayed = Effects(set(), set()), set[SSAValue](), []
    for op in reversed(statements[first:]):
        if may_fail(op) or needed.conflicts(effects[op]) or flags.intersection(op.results):
            needed.reads.update(effects[op].reads)
            needed.writes.update(effects[op].writes)
            flags.update(x for inner in op.walk() for x in inner.operands)
        else:
            delayed.append(op)
    for op in delayed:
        block.insert_op_after(block.detach_op(op), statements[-1])
