"""Which memory an op reads and writes."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects.loop import buffers
from msir.dialects.loop.buffers import View, storage_of
from msir.dialects.loop.collectives import Collective
from msir.dialects.loop.nests import Yield
from msir.dialects.loop.prefetch import Prefetch
from msir.dialects.loop.scalars import Scalar
from msir.dialects.loop.schedules import Loop
from msir.dialects.loop.subscripts import Access, Index, Store
from msir.dialects.signature import callee_of, result_positions

_WRITTEN: dict[type, slice] = {
    buffers.Copy: slice(1, 2),
    buffers.Scatter: slice(2, 3),
    buffers.Scan: slice(-1, None),
    buffers.Sort: slice(1, 2),
    buffers.Push: slice(2, 3),
    buffers.Pop: slice(1, 4),
}
_READ: dict[type, slice] = dict.fromkeys((buffers.Copy, buffers.Scan, buffers.Sort), slice(0, 1))
"""Any other op counts as reading all its buffers."""
_WITHOUT_EFFECTS = (Loop, Index, Yield, View, scf.IfOp, scf.ConditionOp)


class Effects(NamedTuple):
    reads: set[SSAValue]
    writes: set[SSAValue]

    @property
    def touched(self) -> set[SSAValue]:
        return self.reads | self.writes

    def conflicts(self, other: "Effects") -> set[SSAValue]:
        """The buffers that make the order of the two matter."""
        return (self.writes & other.touched) | (other.writes & self.reads)


BranchEffects = dict[Operation, Effects]
"""The effects of each `scf.if`, kept by a pass that would compute them at every level of a nest."""


def effects_of(root: Operation | Block, known: BranchEffects | None = None) -> Effects:
    """What `root` reads and writes, other than the private buffers that it defines."""
    known = {} if known is None else known
    if isinstance(root, scf.IfOp) and root in known:
        return known[root]
    found, private = Effects(set(), set()), set[SSAValue]()
    pending = list(root.ops) if isinstance(root, Block) else [root]
    for op in pending:
        # Most ops are inside nests, and `isinstance` is slow for the classes of xDSL.
        if isinstance(op, Scalar):
            continue
        if isinstance(op, Access):
            (found.writes if type(op) is Store else found.reads).add(storage_of(op.buffer))
            continue
        if type(op) is scf.IfOp and op is not root:
            reads, writes = effects_of(op, known)
            found.reads.update(reads)
            found.writes.update(writes)
            continue
        for region in op.regions:
            pending += region.ops
        if type(op) is buffers.Alloc and op.is_private:
            private.add(op.result)
        elif not isinstance(op, _WITHOUT_EFFECTS):
            operands = op.operands[:1] if isinstance(op, Prefetch) else op.operands
            used = [*map(storage_of, operands)]
            found.writes.update(_written(op, used))
            read = op.source_count if isinstance(op, Collective) else None
            found.reads.update(used[_READ.get(type(op), slice(read))])
    if private:
        found = Effects(found.reads - private, found.writes - private)
    if isinstance(root, scf.IfOp):
        known[root] = found
    return found


def _written(op: Operation, buffers: list[SSAValue]) -> list[SSAValue]:
    if isinstance(op, func.CallOp):
        return _written_by_call(op, buffers)
    if isinstance(op, Collective):
        return buffers[op.source_count :]
    return buffers[_WRITTEN.get(type(op), slice(0))]


def _written_by_call(call: func.CallOp, buffers: list[SSAValue]) -> list[SSAValue]:
    """Only the entry function must mark its results, so one without marks may write any buffer."""
    callee = callee_of(call)
    positions = result_positions(callee) if callee else []
    return [buffers[at] for at in positions] or buffers


def users(buffer: SSAValue) -> Iterator[Operation]:
    """The ops that use `buffer` or a view of it."""
    for use in buffer.uses:
        if isinstance(use.operation, View):
            yield from users(use.operation.result)
        else:
            yield use.operation


def statement_of(op: Operation) -> Operation:
    """The kernel that `op` is in, or else `op`."""
    parent = op.parent_op()
    return statement_of(parent) if isinstance(parent, Loop) else op
