"""`loop-balance-tails`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.lowering.loop_passes.restructure import inner_loops


class BalanceTails(ModulePass):
    """Merge a short remainder tile with the last full tile, and split the two evenly.

    A short tile is load-bound, so 6+2 rows become 4+4. Expects tiled nests after `loop-thread`,
    because a variable that threads share keeps its remainder. Leaves a `tails` entry:

        loop.parallel (%i, %j) in [20, 64] unroll [6, 1] lanes 64

    becomes

        loop.parallel (%i, %j) in [20, 64] unroll [6, 1] tails [4, 0] lanes 64
    """

    name = "loop-balance-tails"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for tile in loop.loops(op):
            tails = [_balanced_tail(tile, axis) for axis in range(len(tile.extents))]
            if any(tails) and inner_loops(tile):
                tile.schedule(tails=tails)


def _balanced_tail(tile: loop.Loop, axis: int) -> int:
    extent, rows = tile.extents[axis], tile.unroll[axis]
    if type(extent) is not int:
        return 0
    rest = extent % rows
    is_short = 0 < 2 * rest < rows < extent
    return (rows + rest) // 2 if is_short and (rows + rest) % 2 == 0 and axis >= tile.threads else 0
