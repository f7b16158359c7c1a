"""`loop-update-in-place`"""

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.effects import effects_of, users
from msir.dialects.symbolic import known_at_most
from msir.lowering.loop_passes.restructure import insert_before
from msir.lowering.rewriting import replace


class UpdateInPlace(ModulePass):
    """Copy elision: reuse the source buffer of a copy when it is dead after the copy.

    Writing one row of a loop-carried tensor then costs one row, also in the arms of an `scf.if`.
    Expects buffers without a memory plan. Leaves one buffer in place of the two, and no copy
    between them:

        loop.copy %state, %next
        loop.parallel (%j) in [8] { ... loop.store %x, %next[3, %j] }
        loop.copy %next, %state

    becomes

        loop.parallel (%j) in [8] { ... loop.store %x, %state[3, %j] }
    """

    name = "loop-update-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        owners = loop.outside_nests(op)
        for block in [block for owner in owners for r in owner.regions for block in r.blocks]:
            if any(isinstance(inner, loop.Alloc) for inner in block.ops):
                _Merger(block).run()


def copied(op: Operation) -> tuple[SSAValue, SSAValue] | None:
    """The source and the target, if `op` only copies elements to the same offsets."""
    if isinstance(op, loop.Copy):
        return loop.storage_of(op.operands[0]), loop.storage_of(op.operands[1])
    if not isinstance(op, loop.Parallel):
        return None
    load, store = op.body.first_op, op.body.last_op
    if isinstance(load, loop.Load) and isinstance(store, loop.Store) and load.next_op is store:
        source, target = (loop.storage_of(access.buffer) for access in (load, store))
        if load.offset == store.offset and spec_of(source.type).size == spec_of(target.type).size:
            return source, target
    return None


def _reads_where_it_writes(op: Operation, source: SSAValue, target: SSAValue) -> bool:
    if not isinstance(op, loop.Parallel):
        return False
    accesses = [
        access for access in loop.accesses(op) if loop.storage_of(access.buffer) in (source, target)
    ]
    *loads, store = accesses
    distinct = (
        isinstance(store, loop.Store)
        and store.parent is op.body
        and all(store.offset[v] for v in op.variables)
    )
    return distinct and all(
        isinstance(load, loop.Load) and load.offset == store.offset for load in loads
    )


def as_type(buffer: SSAValue, type: Attribute, anchor: Operation) -> SSAValue:
    if buffer.type == type:
        return buffer
    return insert_before(anchor, loop.View.of([buffer], type)).result


class _Merger:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._order = {op: position for position, op in enumerate(block.ops)}

    def _statements(self, buffer: SSAValue) -> list[Operation]:
        """The ops of the block in which `buffer` is used, in order."""
        found = {self._block.find_ancestor_op_in_block(op) for op in users(buffer)}
        return sorted((op for op in found if op is not None), key=self._order.__getitem__)

    def _is_local(self, buffer: SSAValue) -> bool:
        return isinstance(buffer.owner, loop.Alloc) and buffer.owner.parent is self._block

    def run(self) -> None:
        for op in list(self._block.ops):
            if op.parent is None or not (pair := copied(op)):
                continue
            source, target = pair
            if source is target or not self._is_local(source):
                continue
            if self._statements(target)[0] is op and self._can_share(source, target, None):
                # The source dies at this copy, which is the first use of the target.
                self._merge(source, target)
            elif isinstance(op, loop.Copy) and self._can_share(target, source, op):
                # The source is the next value of the target.
                self._merge(source, target)
            elif isinstance(op, loop.Copy) and (branch := self._branch_behind(op, source, target)):
                self._sink(op, branch, source, target)

    def _branch_behind(self, commit: Operation, new: SSAValue, old: SSAValue) -> scf.IfOp | None:
        """The `scf.if` that computes `new`, if its arms could do the `commit` to `old` instead."""
        branch, *readers = self._statements(new)
        if not isinstance(branch, scf.IfOp) or readers[-1] is not commit:
            return None
        start, end = self._order[branch], self._order[commit]
        is_sinkable = (
            not known_at_most(spec_of(new.type).size, 1)
            and all(region.blocks for region in branch.regions)
            and not (self._is_local(old) and self._order[old.owner] > self._order[new.owner])  # type: ignore[index]
            and not any(start < self._order[op] < end for op in self._statements(old))
            and not any(new in effects_of(op).writes for op in readers)
        )
        return branch if is_sinkable else None

    def _sink(self, commit: Operation, branch: scf.IfOp, new: SSAValue, old: SSAValue) -> None:
        """Give each arm a `new` of its own, which it copies to `old`. It may then elide that."""
        for arm in (region.block for region in branch.regions):
            first, last = arm.first_op, arm.last_op
            assert first is not None and last is not None
            outer_uses = [
                (op, at)
                for op in arm.walk()
                for at, value in enumerate(op.operands)
                if loop.storage_of(value) is new and not arm.is_ancestor(value.owner)
            ]
            own = insert_before(first, loop.Alloc.of((), new.type)).result
            for op, at in outer_uses:
                op.operands[at] = as_type(own, op.operands[at].type, first)
            insert_before(last, loop.Copy.of([own, as_type(old, new.type, last)]))
        self._merge(new, old)

    def _can_share(self, old: SSAValue, new: SSAValue, commit: Operation | None) -> bool:
        """Whether nothing needs `old` once `new` differs from it. `commit` copies `new` back."""
        statements = self._statements(new)
        if commit is not None and statements[-1] is not commit:
            return False
        if commit is None and not self._is_local(new) and new.owner is not self._block:
            return False
        first = next((op for op in statements if copied(op) != (old, new)), None)
        start, end = self._order[statements[0]], self._order[commit] if commit else len(self._order)
        for op in self._statements(old):
            if start <= self._order[op] < end:
                early = first is None or self._order[op] < self._order[first]
                is_in_time = early or (op is first and _reads_where_it_writes(op, old, new))
                if old in effects_of(op).writes or not is_in_time:
                    return False
        return True

    def _merge(self, local: SSAValue, other: SSAValue) -> None:
        """Replace `local` by `other`, and erase the copies between them."""
        if self._is_local(other) and self._order[other.owner] > self._order[local.owner]:  # type: ignore[index]
            local, other = other, local
        for op in self._statements(local):
            if copied(op) in ((local, other), (other, local)):
                self._block.erase_op(op)
        alloc = local.owner
        assert isinstance(alloc, Operation)
        if local.type != other.type:
            view = insert_before(alloc, loop.View.of([other], local.type))
            self._order[view], other = self._order[alloc], view.result
        replace(alloc, [other])
