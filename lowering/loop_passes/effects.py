"""Which memory an op reads and writes, and which of it stays the same."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop

_WRITTEN: dict[type, slice] = {
    loop.Store: slice(0, 1),
    loop.Copy: slice(1, 2),
    loop.Scatter: slice(2, 3),
    loop.Scan: slice(0, 1),
    loop.Sort: slice(1, 2),
    loop.Push: slice(2, 3),
    loop.Pop: slice(1, 4),
    func.CallOp: slice(None),
}


class Effects(NamedTuple):
    reads: set[SSAValue]
    writes: set[SSAValue]

    @property
    def touched(self) -> set[SSAValue]:
        return self.reads | self.writes


def effects_of(root: Operation) -> Effects:
    found = Effects(set(), set())
    for op in root.walk():
        if not isinstance(
            op, loop.Scalar | loop.Index | loop.Yield | loop.View | scf.IfOp | scf.ConditionOp
        ):
            buffers = [
                loop.storage_of(value)
                for value in (op.operands[:1] if isinstance(op, loop.Access) else op.operands)
            ]
            found.writes.update(buffers[_WRITTEN.get(type(op), slice(0))])
            found.reads.update(
                buffers[:1]
                if isinstance(op, loop.Copy)
                else ()
                if isinstance(op, loop.Store)
                else buffers
            )
    return found


def users(buffer: SSAValue) -> Iterator[Operation]:
    """The ops that use `buffer` or a view of it."""
    for use in buffer.uses:
        yield from (
            users(use.operation.results[0])
            if isinstance(use.operation, loop.View)
            else [use.operation]
        )


def statement_of(op: Operation) -> Operation:
    """The kernel that `op` is in, or else `op`."""
    parent = op.parent_op()
    return statement_of(parent) if isinstance(parent, loop.Loop) else op


def is_steady(buffer: SSAValue, kernel: Operation) -> bool:
    """Whether `loop-hoist` would move a copy of `buffer` away from `kernel`, to run less often."""
    storage, parent = loop.storage_of(buffer), kernel.parent_op()
    writers = [statement_of(op) for op in users(storage) if storage in effects_of(op).writes]
    if isinstance(parent, scf.WhileOp):
        return not any(map(parent.is_ancestor, writers))
    if not isinstance(parent, func.FuncOp):
        return False
    if isinstance(storage.owner, loop.Alloc | loop.Data):
        return all(isinstance(writer.parent_op(), loop.Once) for writer in writers)
    return storage in loop.steady_weights(parent)
