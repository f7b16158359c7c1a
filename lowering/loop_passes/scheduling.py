"""The checked transformations of one loop. A call that is refused leaves the IR as it was."""

import operator
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from msir.dialects import loop
from msir.lowering.loop_passes.dependence import are_independent
from msir.lowering.loop_passes.restructure import AnyLoop, insert_before, reindexed

Axis = SSAValue | int
"""A variable of a loop, or its position."""


def check_live(call: str, op: Any) -> None:
    if not isinstance(op, loop.Loop):
        raise TypeError(f"{call} takes a loop, got {type(op).__name__}")
    if op.parent is None:
        raise ValueError(f"{call} got a loop that an earlier call replaced; use that call's result")


def whole_number(call: str, what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{call} needs an integer for {what}, got {type(value).__name__}") from None


def _position(call: str, op: loop.Loop, axis: Axis) -> int:
    rank = len(op.extents)
    if isinstance(axis, SSAValue):
        if axis not in op.variables:
            raise ValueError(f"{call} got a variable of another loop, or of one that was replaced")
        return op.variables.index(axis)
    if not -rank <= (at := whole_number(call, "an axis", axis)) < rank:
        raise ValueError(f"{call} got the axis {at} of a loop with {rank} variable(s)")
    return at % rank


def _keep_order(call: str, op: loop.Loop) -> None:
    if isinstance(op, loop.For) and not are_independent(op, op, len(op.extents)):
        raise ValueError(f"{call} would change the order of points that may depend on each other")


def _carry(op: loop.Loop, counts: Sequence[int], threads: int) -> None:
    if max(counts) > 1:
        op.schedule(unroll=counts)
    if threads:
        op.schedule(threads=threads)


def _set(call: str, op: AnyLoop, **entries: int | Sequence[int]) -> AnyLoop:
    before = dict(op.attributes)
    op.schedule(**entries)
    try:
        for inner in loop.loops(op):
            inner.check_schedule()
    except VerifyException as error:
        op.attributes = before
        raise ValueError(f"{call}: {error}") from None
    return op


def split(op: AnyLoop, axis: Axis, size: int) -> tuple[AnyLoop, AnyLoop | None]:
    """Replace a variable by two: the block, and the point in a block of `size`.

    Returns the new loop, and a loop of the old rank for the remainder, if there may be one.
    """
    check_live("split", op)
    at, size = _position("split", op, axis), whole_number("split", "the size", size)
    if size < 1:
        raise ValueError(f"split needs a positive size, got {size}")
    extents, counts, threads = list(op.extents), op.unroll, op.threads
    if op.dot > 1 and at == len(extents) - 1:
        raise ValueError("split cannot divide the variable of a dot instruction")
    size = max(loop.at_most(size, extents[at]), 1)
    blocks, rest = divmod(extents[at], size)
    tail = None
    if rest:
        if at:
            _keep_order("split", op)
        copy = insert_before(op, op.clone())
        extents[at] = rest
        tail = reindexed(
            copy, extents, lambda new: [*new[:at], new[at] + blocks * size, *new[at + 1 :]]
        )
        _carry(tail, counts, threads)
    extents[at : at + 1] = blocks, size
    whole = reindexed(
        op, extents, lambda new: [*new[:at], new[at] * size + new[at + 1], *new[at + 2 :]]
    )
    _carry(whole, [*counts[:at], 1, *counts[at:]], threads + (at < threads))
    if tail is not None:
        _join(whole, tail)
    return whole, tail


def _join(whole: loop.Loop, tail: loop.Loop) -> None:
    """A sequential remainder must run last, and that of a reduction counts towards its result."""
    assert whole.parent is not None
    if isinstance(whole, loop.For):
        whole.parent.insert_op_after(whole.parent.detach_op(tail), whole)
    elif isinstance(whole, loop.Reduce):
        total = loop.ARITHMETIC[whole.combine].of([tail.result, tail.result], whole.result.type)
        total.location = whole.location
        whole.parent.insert_op_after(total, whole)
        whole.result.replace_all_uses_with(total.result)
        total.operands[0] = whole.result


def reorder(op: AnyLoop, order: Sequence[Axis]) -> AnyLoop:
    """Put the variables in `order`, from the outermost. Each keeps its unroll count."""
    check_live("reorder", op)
    positions, old = [_position("reorder", op, axis) for axis in order], range(len(op.extents))
    if sorted(positions) != [*old]:
        raise ValueError(f"reorder needs each of the {len(old)} variable(s) once, got {positions}")
    if positions == [*old]:
        return op
    if max(op.lanes, op.dot) > 1 and positions[-1] != old[-1]:
        raise ValueError("reorder must leave the vectorised variable last")
    _keep_order("reorder", op)
    counts, threads = [op.unroll[at] for at in positions], op.threads
    extents = [op.extents[at] for at in positions]
    op = reindexed(op, extents, lambda new: [new[positions.index(at)] for at in old])
    _carry(op, counts, threads)
    return op


def unroll(op: AnyLoop, counts: Sequence[int]) -> AnyLoop:
    """Unroll and jam: run that many points of each variable together, through inner loops too."""
    check_live("unroll", op)
    if not isinstance(counts, Sequence) or len(counts) != len(op.extents):
        raise ValueError(f"unroll needs a count for each of the {len(op.extents)} variable(s)")
    numbers = [whole_number("unroll", "a count", count) for count in counts]
    # Tails were balanced for the old counts.
    stale = {"tails": ()} if any(op.tails) else {}
    return _set("unroll", op, unroll=numbers, **stale)


def vectorize(op: AnyLoop, lanes: int) -> AnyLoop:
    """Run `lanes` points of the last variable together, in as many registers as they need."""
    check_live("vectorize", op)
    return _set("vectorize", op, lanes=whole_number("vectorize", "the lanes", lanes))


def parallel(op: AnyLoop, count: int = 1) -> AnyLoop:
    """Distribute the first `count` variables of a kernel over the thread pool."""
    check_live("parallel", op)
    count = whole_number("parallel", "the count of variables", count)
    tails = [0 if axis < count else tail for axis, tail in enumerate(op.tails)]
    return _set("parallel", op, threads=count, **({"tails": tails} if any(op.tails) else {}))
