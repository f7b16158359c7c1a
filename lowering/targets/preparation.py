"""The part of a function that depends on its weights alone, and can run ahead of any call."""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Spec
from msir.dialects.loop.effects import effects_of, statement_of, users
from msir.dialects.signature import calls_in
from msir.dialects.symbols import symbols_in
from msir.runtime.execution.memory import Layout


def layout_of(spec: Spec) -> Layout:
    return Layout(spec.shape, spec.dtype.numpy)


def preparation_of(function: func.FuncOp, weights: set[SSAValue]) -> loop.Once | None:
    """The `loop.once` that can be taken out of `function`. Any other runs where it stands."""
    onces = [op for op in function.body.ops if isinstance(op, loop.Once)]
    module = function.parent_op()
    calls = calls_in(module) if module and onces else ()
    # A call passes its own buffers for the weights.
    if any(call.callee.string_value() == function.sym_name.data for call in calls):
        return None
    return next((once for once in onces if _can_prepare(once, weights)), None)


def prepared_buffers(once: loop.Once) -> set[SSAValue]:
    """What `once` leaves for the rest of its function. All else that it writes is temporary."""
    written = effects_of(once).writes
    return {buffer for buffer in written if not all(map(once.is_ancestor, users(buffer)))}


def _can_prepare(once: loop.Once, weights: set[SSAValue]) -> bool:
    """Whether its kernels fill buffers of their own from `weights`."""
    reads, writes = effects_of(once)
    others: set[Operation] = {statement_of(user) for buffer in writes for user in users(buffer)}
    return (
        all(isinstance(inner, loop.Parallel | loop.View | loop.Alloc) for inner in once.body.ops)
        and all(isinstance(buffer.owner, loop.Alloc) for buffer in writes)
        and not symbols_in(once)
        and all(isinstance(buffer.owner, loop.Data) for buffer in reads - writes - weights)
        and all(writes.isdisjoint(effects_of(op).writes) for op in others - {*once.body.ops})
    )
