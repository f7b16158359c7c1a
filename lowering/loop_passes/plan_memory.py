"""`loop-plan-memory`"""

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.liveness import lifetimes, offsets_of
from msir.dialects.signature import functions
from msir.lowering.targets.preparation import preparation_of
from msir.runtime.execution.memory import ALIGNMENT


class PlanMemory(ModulePass):
    """Give each buffer an offset in one arena, overlapping those that are never live together.

    Runs last, since moving a kernel invalidates the plan. A kernel's private buffers get offsets in
    a thread's scratch memory instead:

        %a = loop.alloc : memref<16xf32>
        %b = loop.alloc : memref<16xf32>

    becomes, if both are live at once,

        %a = loop.alloc {offset = 0 : i64} : memref<16xf32>
        %b = loop.alloc {offset = 64 : i64} : memref<16xf32>
    """

    name = "loop-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            once = preparation_of(function, loop.steady_weights(function))
            # These live in packs, which outlast the arena.
            prepared = effects_of(once).writes if once else set()
            spans = {a: span for a, span in lifetimes(function).items() if a.result not in prepared}
            offsets = offsets_of(spans, ALIGNMENT)
            for kernel in loop.kernels(function):
                if private := loop.private_buffers(kernel):
                    offsets |= offsets_of(dict.fromkeys(private, (0, 0)), ALIGNMENT)
            for alloc, offset in offsets.items():
                alloc.attributes["offset"] = IntegerAttr(offset, i64)
