"""`loop-privatize-scratch`"""

from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import buffer_type, spec_of
from msir.dialects.loop import Linear
from msir.dialects.symbolic import known_at_most
from msir.lowering.loop_passes.restructure import discard, insert_before


class PrivatizeScratch(ModulePass):
    """Make a buffer private to an iteration, if each iteration uses only its own slice of it.

    A thread then reuses one slice, which stays in its cache. Expects the buffers that
    `loop-fuse-blocks` leaves between its stages. Leaves their `loop.alloc` inside the kernel:

        %scores = loop.alloc : memref<40x24000xf32>
        loop.parallel (%block) in [40] { ... loop.store %s, %scores[%block, %i] ... }

    becomes

        loop.parallel (%block) in [40] {
          %scores = loop.alloc : memref<24000xf32>
          ... loop.store %s, %scores[%i] ...
        }
    """

    name = "loop-privatize-scratch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if prod(kernel.steps) == 1 and not known_at_most(prod(kernel.extents), 1):
                for buffer in dict.fromkeys(access.buffer for access in loop.accesses(kernel)):
                    if _is_sliced_by(buffer, kernel):
                        _privatize(buffer, kernel)


def _is_sliced_by(buffer: SSAValue, kernel: loop.Parallel) -> bool:
    """Whether each point of `kernel` has a slice of `buffer` that nothing else touches."""
    own = [*map(Linear.of, kernel.variables)]
    return (
        isinstance(buffer.owner, loop.Alloc)
        and buffer.owner.parent is kernel.parent
        and spec_of(buffer.type).shape[: len(own)] == kernel.extents
        and all(
            isinstance(user := use.operation, loop.Access)
            and kernel.is_ancestor(user)
            and user.subscripts[: len(own)] == own
            for use in buffer.uses
        )
    )


def _privatize(buffer: SSAValue, kernel: loop.Parallel) -> None:
    spec, rank = spec_of(buffer.type), len(kernel.extents)
    first = next(op for op in kernel.body.ops if not isinstance(op, loop.Alloc))
    private = insert_before(first, loop.Alloc.of((), buffer_type(spec.reshaped(spec.shape[rank:]))))
    for access in [use.operation for use in buffer.uses]:
        assert isinstance(access, loop.Access)
        access.operands[0] = private.result
        access.subscripts = access.subscripts[rank:]
    discard(buffer)
