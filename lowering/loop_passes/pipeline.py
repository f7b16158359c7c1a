"""The passes on `loop`, in the order in which they run."""

from xdsl.passes import ModulePass

from msir.lowering.loop_passes.coalesce import Coalesce
from msir.lowering.loop_passes.fuse import Fuse
from msir.lowering.loop_passes.fuse_blocks import FuseBlocks
from msir.lowering.loop_passes.hoist import Hoist
from msir.lowering.loop_passes.in_place import UpdateInPlace
from msir.lowering.loop_passes.keep_rows import KeepRows
from msir.lowering.loop_passes.partial_results import PartialResults
from msir.lowering.loop_passes.plan_memory import PlanMemory
from msir.lowering.loop_passes.split_sums import SplitSums
from msir.lowering.loop_passes.streams import FormStreams
from msir.lowering.loop_passes.swap import SwapBuffers
from msir.lowering.loop_passes.thread import Thread
from msir.lowering.loop_passes.tile import Tile
from msir.lowering.loop_passes.vectorize import Vectorize


def simplifications() -> list[ModulePass]:
    """Those that serve every back end."""
    return [UpdateInPlace(), KeepRows(), Hoist()]


def schedule(bits: int | None = None, registers: int | None = None) -> list[ModulePass]:
    return [
        Coalesce(),
        Fuse(),
        PartialResults(),
        Tile(bits, registers),
        Hoist(),
        Vectorize(bits, registers),
        SplitSums(),
        FuseBlocks(),
        SwapBuffers(),
        Thread(),
        FormStreams(),
        PlanMemory(),
    ]
