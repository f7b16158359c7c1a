"""Which memory an op reads and writes."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects.dtypes import spec_of
from msir.dialects.loop import buffers
from msir.dialects.loop.buffers import View, storage_of
from msir.dialects.loop.linear import Linear
from msir.dialects.loop.nests import Access, Index, Loop, Store, Yield
from msir.dialects.loop.scalars import Scalar

_WRITTEN: dict[type, slice] = {
    Store: slice(0, 1),
    buffers.Copy: slice(1, 2),
    buffers.Scatter: slice(2, 3),
    buffers.Scan: slice(0, 1),
    buffers.Sort: slice(1, 2),
    buffers.Push: slice(2, 3),
    buffers.Pop: slice(1, 4),
    func.CallOp: slice(None),
}
_READ: dict[type, slice] = {Store: slice(0), buffers.Copy: slice(0, 1)}
"""Any other op counts as reading all its buffers."""
_WITHOUT_EFFECTS = (Scalar, Index, Yield, View, scf.IfOp, scf.ConditionOp)


class Effects(NamedTuple):
    reads: set[SSAValue]
    writes: set[SSAValue]

    @property
    def touched(self) -> set[SSAValue]:
        return self.reads | self.writes

    def conflicts(self, other: "Effects") -> set[SSAValue]:
        """The buffers that make the order of the two matter."""
        return (self.writes & other.touched) | (other.writes & self.reads)


def effects_of(root: Operation | Block) -> Effects:
    found = Effects(set(), set())
    for op in root.walk():
        if not isinstance(op, _WITHOUT_EFFECTS):
            used = [*map(storage_of, op.operands[:1] if isinstance(op, Access) else op.operands)]
            found.writes.update(used[_WRITTEN.get(type(op), slice(0))])
            found.reads.update(used[_READ.get(type(op), slice(None))])
    return found


def users(buffer: SSAValue) -> Iterator[Operation]:
    """The ops that use `buffer` or a view of it."""
    for use in buffer.uses:
        if isinstance(use.operation, View):
            yield from users(use.operation.result)
        else:
            yield use.operation


def is_scratch(buffer: SSAValue, kernel: Loop) -> bool:
    """Whether each point of `kernel` has a slice of `buffer` that nothing else ever touches."""
    own = [*map(Linear.of, kernel.variables)]
    return (
        isinstance(buffer.owner, buffers.Alloc)
        and buffer.owner.parent is kernel.parent
        and spec_of(buffer.type).shape[: len(own)] == kernel.extents
        and all(
            isinstance(user := use.operation, Access)
            and kernel.is_ancestor(user)
            and user.subscripts[: len(own)] == own
            for use in buffer.uses
        )
    )


def statement_of(op: Operation) -> Operation:
    """The kernel that `op` is in, or else `op`."""
    parent = op.parent_op()
    return statement_of(parent) if isinstance(parent, Loop) else op
