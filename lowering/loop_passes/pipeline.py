"""The passes on `loop`, in the order in which they run."""

from xdsl.passes import ModulePass

from msir.lowering.loop_passes.balance_tails import BalanceTails
from msir.lowering.loop_passes.coalesce import Coalesce
from msir.lowering.loop_passes.donate import Donate
from msir.lowering.loop_passes.fuse import Fuse
from msir.lowering.loop_passes.fuse_blocks import FuseBlocks
from msir.lowering.loop_passes.hoist import Hoist, HoistFromCalls
from msir.lowering.loop_passes.in_place import UpdateInPlace
from msir.lowering.loop_passes.interleave import Interleave
from msir.lowering.loop_passes.keep_rows import KeepRows
from msir.lowering.loop_passes.outline import Outline
from msir.lowering.loop_passes.partial_results import PartialResults
from msir.lowering.loop_passes.plan_memory import PlanMemory
from msir.lowering.loop_passes.predicate import PredicateUpdates
from msir.lowering.loop_passes.prefetch import InsertPrefetches
from msir.lowering.loop_passes.privatize import PrivatizeScratch
from msir.lowering.loop_passes.skip_masked import SkipMasked
from msir.lowering.loop_passes.skip_zeros import SkipZeros
from msir.lowering.loop_passes.split_sums import SplitSums
from msir.lowering.loop_passes.spread_rows import SpreadRows
from msir.lowering.loop_passes.streams import FormStreams
from msir.lowering.loop_passes.swap import SwapBuffers
from msir.lowering.loop_passes.thread import Thread
from msir.lowering.loop_passes.tile import Tile
from msir.lowering.loop_passes.updates import OrderUpdates
from msir.lowering.loop_passes.vectorize import Vectorize
from msir.lowering.targets.target import Target


def simplifications() -> list[ModulePass]:
    """The passes that serve every back end."""
    return [UpdateInPlace(), KeepRows(), Hoist(), PredicateUpdates()]


def schedule(target: Target | None = None) -> list[ModulePass]:
    """The passes that prepare native code for `target`, by default the host."""
    return [
        OrderUpdates(),
        Outline.on(target),
        Coalesce(),
        Fuse.on(target),
        PartialResults.on(target),
        Tile.on(target),
        SkipZeros.on(target),
        Hoist(),
        Vectorize.on(target),
        SplitSums.on(target),
        FuseBlocks.on(target),
        PrivatizeScratch(),
        SwapBuffers(),
        SpreadRows.on(target),
        Thread.on(target),
        FormStreams.on(target),
        Interleave.on(target),
        BalanceTails(),
        SkipMasked.on(target),
        InsertPrefetches.on(target),
        HoistFromCalls(),
        Donate(),
        PlanMemory(),
    ]
