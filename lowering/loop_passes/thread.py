"""`loop-thread`"""

from dataclasses import dataclass
from math import ceil

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.lowering.loop_passes.costs import work

_ENOUGH_TRIPS = 128
_FEWEST_TRIPS = 16
"""Only with fewer than this is the innermost variable shared too, which slows its loop."""


@dataclass(frozen=True)
class Thread(ModulePass):
    """Share out the outer variables of each kernel with at least `least_work` scalar operations."""

    name = "loop-thread"

    least_work: int = 150_000

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if kernel.threads or work(kernel) < self.least_work:
                continue
            trips, shared = 1, 0
            for count, (extent, step) in enumerate(zip(kernel.extents, kernel.steps), 1):
                wanted = _ENOUGH_TRIPS if count < len(kernel.extents) else _FEWEST_TRIPS
                if extent > step and trips < wanted:
                    trips, shared = trips * ceil(extent / step), count
            if shared:
                kernel.schedule(threads=shared)
