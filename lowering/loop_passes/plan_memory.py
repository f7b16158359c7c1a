"""`loop-plan-memory`"""

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop.effects import effects_of
from msir.dialects.signature import functions
from msir.lowering.loop_passes.arena import lifetimes, offsets_of
from msir.lowering.targets.preparation import preparation_of


class PlanMemory(ModulePass):
    """Give each buffer an offset in one arena, where those that never live together overlap."""

    name = "loop-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            once = preparation_of(function, loop.steady_weights(function))
            # These live in packs, which outlast the arena.
            prepared = effects_of(once).writes if once else set()
            spans = {a: span for a, span in lifetimes(function).items() if a.result not in prepared}
            for alloc, offset in offsets_of(spans).items():
                alloc.attributes["offset"] = IntegerAttr(offset, i64)
