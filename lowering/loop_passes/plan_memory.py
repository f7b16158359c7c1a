"""`loop-plan-memory`"""

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from msir.dialects.signature import functions
from msir.lowering.loop_passes.arena import lifetimes, offsets_of


class PlanMemory(ModulePass):
    """Give each buffer an offset in one arena, where those that never live together overlap."""

    name = "loop-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for alloc, offset in offsets_of(lifetimes(function)).items():
                alloc.attributes["offset"] = IntegerAttr(offset, i64)
