"""The checked fusion of two parallel loops."""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from msir.dialects import loop
from msir.dialects.loop import Linear
from msir.dialects.loop.effects import effects_of, users
from msir.dialects.symbolic import same_shape
from msir.lowering.loop_passes.dependence import are_independent
from msir.lowering.loop_passes.restructure import discard, insert_before, reindexed
from msir.lowering.loop_passes.scheduling import check_live, whole_number
from msir.lowering.rewriting import replace


def fuse(first: loop.Parallel, second: loop.Parallel, depth: int | None = None) -> loop.Parallel:
    """Merge two loops over their first `depth` variables, by default all, where `second` stands.

    The other variables become inner loops. Stored values are forwarded to their loads, and a buffer
    that is then unread is removed.
    """
    for op in (first, second):
        check_live("fuse", op)
        _check_plain(op)
    if depth is None:
        depth = max(len(first.extents), len(second.extents))
    depth = whole_number("fuse", "the depth", depth)
    ours, theirs = first.extents[:depth], second.extents[:depth]
    if len(ours) != depth or not same_shape(ours, theirs):
        raise ValueError(
            f"fuse needs loops whose first {depth} extent(s) agree, "
            f"got {list(first.extents)} and {list(second.extents)}"
        )
    _check_movable(first, second)
    if not are_independent(first, second, depth):
        raise ValueError(
            "fuse cannot merge these loops: a point of one may depend on another point"
        )
    first, second = _outer(first, depth), _outer(second, depth)
    for old, new in zip(first.variables, second.variables):
        old.replace_all_uses_with(new)
    moved = [first.body.detach_op(op) for op in list(first.body.ops)]
    Rewriter.insert_op(moved, InsertPoint.at_start(second.body))
    if first.is_manual:
        second.schedule(manual=1)
    replace(first, [])
    _forward_stores(second)
    return second


def _check_plain(op: loop.Loop) -> None:
    if not isinstance(op, loop.Parallel):
        raise TypeError(f"fuse takes parallel loops, got {op.name}")
    if op.threads or max(op.steps, default=1) > 1 or loop.private_buffers(op):
        raise ValueError("fuse takes loops without unroll, lanes, threads or private buffers")


def _check_movable(first: loop.Parallel, second: loop.Parallel) -> None:
    between: list[Operation] = []
    op = first.next_op
    while op is not second:
        if op is None:
            raise ValueError("fuse needs two loops of one block, with the earlier one first")
        if not isinstance(op, loop.Alloc | loop.View | loop.Data):
            between.append(op)
        op = op.next_op
    effects = effects_of(first) if between else None
    for op in between:
        if effects and effects.conflicts(effects_of(op)):
            raise ValueError(f"fuse cannot move the first loop past a {op.name} that it depends on")


def _outer(op: loop.Parallel, depth: int) -> loop.Parallel:
    """A loop over the first `depth` variables of `op`, around one over the others."""
    if depth == len(op.extents):
        return op
    outer = insert_before(op, loop.Parallel.over(op.extents[:depth]))
    if op.attributes.pop("manual", None):
        outer.schedule(manual=1)
    Operation.detach(op)
    outer.body.add_op(op)
    reindexed(op, op.extents[depth:], lambda new: [*map(Linear.of, outer.variables), *new])
    return outer


def _forward_stores(op: loop.Parallel) -> None:
    latest: dict[SSAValue, loop.Store] = {}
    for statement in list(op.body.ops):
        if isinstance(statement, loop.Store):
            latest[loop.storage_of(statement.buffer)] = statement
        elif isinstance(statement, loop.Load | loop.Loop):
            for buffer in effects_of(statement).writes if statement.regions else ():
                latest.pop(buffer, None)
            for load in loop.accesses(statement):
                store = latest.get(loop.storage_of(load.buffer))
                if store is not None and store.offset == load.offset:
                    replace(load, [store.operands[1]])
    for buffer, store in latest.items():
        if isinstance(buffer.owner, loop.Alloc) and list(users(buffer)) == [store]:
            viewed = store.buffer
            replace(store, [])
            discard(viewed)
