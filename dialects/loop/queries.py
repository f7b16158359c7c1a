"""Finding the loops and the accesses of a nest, and the accesses that may conflict."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from msir.dialects.loop.buffers import storage_of
from msir.dialects.loop.indices import Clamp
from msir.dialects.loop.schedules import Loop, private_buffers
from msir.dialects.loop.subscripts import Access, Store

__all__ = ["accesses", "loops", "outside_nests"]


def loops(root: Operation) -> list[Loop]:
    """The loops in `root`, itself included, with each one before those inside it."""
    found = [root] if isinstance(root, Loop) else []
    for block in (block for region in root.regions for block in region.blocks):
        found += [inner for op in block.ops if op.regions for inner in loops(op)]
    return found


def outside_nests(root: Operation) -> list[Operation]:
    """As `root.walk()`, without the loops and their bodies, which hold most of the ops."""
    found = [root]
    for block in (block for region in root.regions for block in region.blocks):
        for op in block.ops:
            if not isinstance(op, Loop):
                found += outside_nests(op) if op.regions else [op]
    return found


def accesses(root: Operation) -> list[Access]:
    return [op for op in root.walk() if isinstance(op, Access)]


def conflicting_pairs(first: Loop, second: Loop) -> Iterator[tuple[Access, Access]]:
    """An access of each loop to one buffer that is not private, where at least one is a store.

    Within one loop the store comes first, and its pairs with loads come before those with stores.
    """
    private = {op.result for op in private_buffers(first)}
    by_storage: dict[SSAValue, list[Access]] = {}
    for access in sorted(accesses(second), key=lambda op: isinstance(op, Store)):
        by_storage.setdefault(storage_of(access.buffer), []).append(access)
    for ours in accesses(first):
        if (storage := storage_of(ours.buffer)) not in private:
            for theirs in by_storage.get(storage, ()):
                if isinstance(ours, Store) or (isinstance(theirs, Store) and first is not second):
                    yield ours, theirs


def indices_outside(op: Loop, *inside: Access) -> set[SSAValue]:
    """The indices that have one value for all the points of `op`."""
    used = (index for access in inside for index in access.operands[access.leading :])
    clamped = {x for x in used if isinstance(x.owner, Clamp) and not op.is_ancestor(x.owner)}
    return clamped.union(*(outer.variables for outer in op.enclosing()))
