"""Loop unswitching: a kernel that selects by one invariant flag computes only the chosen side."""

from collections.abc import Set

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.lowering.targets.target import Target


def switch_of(kernel: loop.Parallel, target: Target) -> loop.Load | None:
    """The load of such a flag, in a large kernel without inner loops."""
    reads, writes = effects_of(kernel)
    is_flat = not any(op.regions for op in kernel.body.ops)
    if (
        not is_flat
        or reads & writes
        or loop.likely_points(kernel.variables) < target.numpy.many_points
    ):
        return None
    flags = (op.operands[0].owner for op in kernel.body.ops if isinstance(op, loop.Select))
    return next((op for op in flags if isinstance(op, loop.Load) and len(op.operands) == 1), None)


def choices(flag: loop.Load, is_set: bool) -> dict[Operation, SSAValue]:
    """What each `loop.select` on `flag` gives."""
    selects = (use.operation for use in flag.result.uses if use.index == 0)
    return {op: op.operands[1 if is_set else 2] for op in selects if isinstance(op, loop.Select)}


def unneeded(kernel: loop.Parallel, chosen: dict[Operation, SSAValue]) -> Set[Operation]:
    needed: set[SSAValue] = set()
    for op in reversed(kernel.body.ops):
        if needed.issuperset(op.results):
            needed.update([chosen[op]] if op in chosen else op.operands)
    return {op for op in kernel.body.ops if not needed.issuperset(op.results)}
