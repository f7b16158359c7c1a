"""Proofs that the points of loops are independent, at every size."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.loop import Linear
from msir.dialects.loop.overlap import collide
from msir.dialects.loop.queries import conflicting_pairs, indices_outside
from msir.dialects.symbolic import is_static, known_at_most

Axes = Sequence[tuple[SSAValue, SSAValue]]


def are_independent(first: loop.Loop, second: loop.Loop, depth: int) -> bool:
    """Whether the loops, which may be one, conflict only where their first `depth` variables agree."""
    axes = [*zip(first.variables, second.variables)][:depth]
    for ours, theirs in conflicting_pairs(first, second):
        shared = indices_outside(first, ours) | indices_outside(second, theirs)
        if _is_own_element(ours, theirs, axes, shared) or _are_in_slices(ours, theirs, axes):
            continue
        a, b = ours.footprint(), theirs.footprint()
        if not is_static([*a.numbers(), *b.numbers()]) or collide(a, b, axes, shared):
            return False
    return True


def _is_own_element(
    ours: loop.Access, theirs: loop.Access, axes: Axes, shared: set[SSAValue]
) -> bool:
    """Whether both reach just the element that a parallel point stores, which is that point's own."""
    store = ours if isinstance(ours, loop.Store) else theirs
    parent, offset = store.parent_op(), theirs.offset
    return (
        isinstance(parent, loop.Parallel)
        and any(variable.owner is parent.body for pair in axes for variable in pair)
        and {*offset.terms} <= {*shared, *(second for _, second in axes)}
        and ours.offset.substitute({first: Linear.of(second) for first, second in axes}) == offset
    )


def _are_in_slices(ours: loop.Access, theirs: loop.Access, axes: Axes) -> bool:
    """Whether each variable selects the same slice of some axis of the buffer for both."""

    def selects(subscript: Linear, variable: SSAValue, length: int) -> bool:
        least, greatest = subscript.substitute({variable: Linear()}).bounds(loop.extent_of)
        return (
            subscript[variable] == length
            and known_at_most(0, least)
            and known_at_most(greatest + 1, length)
        )

    return ours.buffer.type == theirs.buffer.type and all(
        any(
            selects(a, first, a[first]) and selects(b, second, a[first])
            for a, b in zip(ours.subscripts, theirs.subscripts)
        )
        for first, second in axes
    )
