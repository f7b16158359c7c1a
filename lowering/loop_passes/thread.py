"""`loop-thread`"""

from dataclasses import dataclass
from math import ceil

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.symbolic import estimate, known_at_most
from msir.lowering.loop_passes.scheduling import parallel
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Threading


@dataclass(frozen=True)
class Thread(TargetPass):
    """Distribute the outer variables of each kernel with `least_work` scalar operations over threads.

    Expects kernels with their tiles and lanes. Leaves a `threads` entry that covers enough iterations
    to balance the load. Where the work is symbolic, each call decides whether to use threads:

        loop.parallel (%i, %j) in [512, 512] lanes 16

    becomes

        loop.parallel (%i, %j) in [512, 512] lanes 16 threads 1
    """

    name = "loop-thread"

    least_work: int = Threading.least_work

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        tuning = target.threading
        for kernel in loop.kernels(op):
            work = target.exact_work(kernel)
            headroom = 1 if type(work) is int else tuning.symbolic_headroom
            if kernel.threads or kernel.is_manual or estimate(work) * headroom < self.least_work:
                continue
            iterations, shared = 1, 0
            for count, (extent, step) in enumerate(zip(kernel.extents, kernel.steps), 1):
                is_innermost = count == len(kernel.extents)
                wanted = tuning.fewest_iterations if is_innermost else tuning.enough_iterations
                if not known_at_most(extent, step) and iterations < wanted:
                    # Another call may have a shorter axis.
                    likely = extent if type(extent) is int else estimate(extent) / 2
                    iterations, shared = iterations * ceil(likely / step), count
            if shared:
                parallel(kernel, shared)
