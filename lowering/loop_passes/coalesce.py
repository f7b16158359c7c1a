"""`loop-coalesce`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop import Linear
from msir.dialects.loop.effects import statement_of
from msir.lowering.loop_passes.restructure import (
    flatten,
    is_scheduled,
    reindexed,
    subscripted,
)


class Coalesce(ModulePass):
    """Merge adjacent variables that every access walks contiguously, for longer vectors.

    Expects unscheduled kernels. Leaves fewer variables, and accesses through views of rank 1:

        loop.parallel (%i, %j) in [3, 4] { %v = loop.load %x[%i, %j] : f32 ... }

    becomes

        %flat = loop.view %x : memref<12xf32>
        loop.parallel (%n) in [12] { %v = loop.load %flat[%n] : f32 ... }
    """

    name = "loop-coalesce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if not is_scheduled(kernel):
                loops = loop.loops(kernel)
                for inner in reversed(loops):
                    coalesce(inner)


def coalesce(op: loop.Loop) -> None:
    if len(op.extents) < 2 or 0 in op.extents:
        return
    users = subscripted(op)
    offsets = [
        user.offset if isinstance(user, loop.Access) else user.subscripts[0] for user in users
    ]
    variables, extents = op.variables, op.extents
    absorbed = [
        axis
        for axis in range(len(extents) - 1 - (op.dot > 1))
        if all(
            offset[variables[axis]] == offset[variables[axis + 1]] * extents[axis + 1]
            for offset in offsets
        )
    ]
    if not absorbed:
        return
    for user, offset in zip(users, offsets):
        if isinstance(user, loop.Access) and any(offset[variables[axis]] for axis in absorbed):
            flatten(user, statement_of(op))
    kept = [axis for axis in range(len(extents)) if axis not in absorbed]
    merged = list(extents)
    for axis in absorbed:
        merged[axis + 1] *= merged[axis]
    # The innermost variable of a run takes over its whole range, and the others stay at 0.
    reindexed(
        op,
        [merged[axis] for axis in kept],
        lambda new: [
            new[kept.index(axis)] if axis in kept else Linear() for axis in range(len(extents))
        ],
    )
