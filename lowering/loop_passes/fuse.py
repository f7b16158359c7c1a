"""`loop-fuse`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.loop.effects import BranchEffects, Effects, effects_of
from msir.lowering.loop_passes.merging import fuse
from msir.lowering.loop_passes.restructure import (
    is_scheduled,
    kernel_blocks,
    statements_of,
)
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target


class Fuse(TargetPass):
    """Merge elementwise kernels over the same points, so that shared data is read once.

    Expects unscheduled kernels. Leaves one kernel, in which stored values are forwarded to their
    loads and unread buffers are gone:

        loop.parallel (%i) in [64] { ... loop.store %a, %t[%i] }
        loop.parallel (%i) in [64] { %b = loop.load %t[%i] : f32  %c = loop.neg %b : f32 ... }

    becomes

        loop.parallel (%i) in [64] { ... %c = loop.neg %a : f32 ... }
    """

    name = "loop-fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        known: BranchEffects = {}
        for block in kernel_blocks(op):
            _fuse_block(block, target, known)


def _is_elementwise(op: Operation) -> bool:
    return (
        isinstance(op, loop.Parallel)
        and not any(isinstance(inner, loop.Loop | loop.Clamp) for inner in op.body.ops)
        and not is_scheduled(op)
    )


def _fuse_block(block: Block, target: Target, known: BranchEffects) -> None:
    earlier: list[tuple[Operation, Effects]] = []
    for op in statements_of(block):
        effects = effects_of(op, known)
        reach = min(len(earlier), target.fusion.look_back) if _is_elementwise(op) else 0
        for back in range(1, reach + 1):
            other, theirs = earlier[-back]
            # The earlier kernel moves down, since the buffers of the later one may not exist yet.
            if any(theirs.conflicts(passed) for _, passed in earlier[len(earlier) - back + 1 :]):
                continue
            if (
                isinstance(other, loop.Parallel)
                and isinstance(op, loop.Parallel)
                and _can_fuse(other, op, theirs, effects, target)
            ):
                fuse(other, op)
                effects = effects_of(op)
                del earlier[-back]
                break
        earlier.append((op, effects))


def _place(access: loop.Access, kernel: loop.Loop) -> tuple[int, ...]:
    offset = access.offset
    return offset.constant, *(offset[variable] for variable in kernel.variables)


def _can_fuse(
    first: loop.Parallel, second: loop.Parallel, theirs: Effects, ours: Effects, target: Target
) -> bool:
    if (
        first.extents != second.extents
        or not _is_elementwise(first)
        or len(first.body.ops) + len(second.body.ops) > target.fusion.most_ops
    ):
        return False
    shared = theirs.touched & ours.touched
    places: dict[SSAValue, set[tuple[int, ...]]] = {buffer: set() for buffer in shared}
    for kernel in (first, second):
        for access in loop.accesses(kernel):
            places.get(loop.storage_of(access.buffer), set()).add(_place(access, kernel))
    own_element = {
        buffer for buffer, found in places.items() if len(found) == 1 and all(next(iter(found))[1:])
    }
    return theirs.conflicts(ours) <= own_element and bool(own_element or not first.extents)
