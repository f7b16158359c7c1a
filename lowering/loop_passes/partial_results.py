"""`loop-partial-results`"""

from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Spec, buffer_type
from msir.dialects.loop import Linear
from msir.dialects.symbolic import estimate, is_static
from msir.lowering.loop_passes.hoist import is_invariant
from msir.lowering.loop_passes.narrow import stored_bytes
from msir.lowering.loop_passes.packing import reads_windows
from msir.lowering.loop_passes.restructure import (
    inner_loops,
    insert_before,
    is_scheduled,
    prune,
    reindexed,
)
from msir.lowering.loop_passes.scheduling import split
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.loop_passes.tile import is_contraction
from msir.lowering.loop_passes.tile_costs import serves_any_rows
from msir.lowering.rewriting import replace
from msir.lowering.targets.target import Target


class PartialResults(TargetPass):
    """Reduce in two stages, where a kernel has few points, is too deep for L2, or reads by columns.

    The blocks do not depend on the number of threads, so neither does the result. Expects unscheduled
    kernels. Leaves a kernel that reduces each block, and one that combines the partial results:

        loop.parallel () in [] { %s = loop.reduce add (%k) in [160000] ... }

    becomes

        loop.parallel (%b) in [16] { %p = loop.reduce add (%k) in [10000] ... }
        loop.parallel () in [] { %s = loop.reduce add (%b) in [16] ... }
    """

    name = "loop-partial-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for kernel in loop.kernels(op):
            if is_scheduled(kernel):
                continue
            for reduction in _leading_reductions(kernel):
                rules = _threaded_block, _streamed_block, _cached_block
                if size := next(
                    filter(None, (rule(kernel, reduction, target) for rule in rules)), None
                ):
                    _in_two_stages(kernel, reduction, size)


def _leading_reductions(kernel: loop.Parallel) -> list[loop.Reduce]:
    """The reductions that come before any store."""
    storing = (loop.Store, loop.Parallel, loop.For)
    leading = takewhile(lambda op: not isinstance(op, storing), kernel.body.ops)
    return [op for op in leading if isinstance(op, loop.Reduce) and op.extents]


def _threaded_block(kernel: loop.Parallel, op: loop.Reduce, target: Target) -> int | None:
    """The size of a block along the first variable, if the kernel has too few points for threads."""
    points, tuning = loop.likely_points(kernel.variables), target.reductions
    is_long = _terms(op) >= tuning.least_terms and estimate(op.extents[0]) >= tuning.blocks // 2
    if is_long and points <= tuning.most_points and points * target.work(op) >= tuning.least_work:
        return -(-estimate(op.extents[0]) // tuning.blocks)
    return None


def _terms(op: loop.Loop) -> int:
    return loop.likely_points(op.variables) * max(map(_terms, inner_loops(op)), default=1)


def _streamed_block(kernel: loop.Parallel, op: loop.Reduce, target: Target) -> int | None:
    """A few rows of a large matrix, if a sum over all of them would walk down its columns.

    Each row of a block is then read from end to end, which the hardware prefetches.
    """
    rows, loads = target.reductions.streamed_rows, loop.accesses(op)
    is_plain = len(loop.loops(kernel)) == 2 and loop.dtype_of(op.result).is_float
    if not is_plain or len(op.extents) > 1 or estimate(op.extents[0]) < 4 * rows:
        return None
    return rows if any(_is_read_by_columns(load, kernel, op, target) for load in loads) else None


def _is_read_by_columns(
    load: loop.Access, kernel: loop.Parallel, op: loop.Reduce, target: Target
) -> bool:
    """Whether `load` takes strips of a matrix in main memory, too seldom to repay packing it."""
    offset, tuning = load.offset.estimated(), target.reductions
    item_bytes = loop.dtype_of(load.result).bits // 8
    # A weight shares the last cache with the rest of its model.
    cached = target.l2_bytes if is_invariant(load.buffer, kernel) else target.last_cache_bytes
    return (
        not load.is_computed
        and not serves_any_rows(load, kernel)
        and any(
            offset[v] == 1 and loop.likely_extent(v) * item_bytes >= tuning.least_streamed_bytes
            for v in kernel.variables
        )
        and abs(offset[op.variables[0]]) * item_bytes >= tuning.least_streamed_bytes
        and loop.likely_points(offset.terms) * item_bytes > cached
        and loop.likely_points(v for v in kernel.variables if not offset[v])
        <= tuning.most_streamed_reuse
    )


def _cached_block(kernel: loop.Parallel, op: loop.Reduce, target: Target) -> int | None:
    """The size of a block along the first variable, if a product's panel is too deep for L2."""
    depth, points = (loop.likely_points(inner.variables) for inner in (op, kernel))
    tuning = target.reductions
    if depth <= target.panel_depth or not is_contraction(kernel):
        return None
    sizes = [stored_bytes(load, kernel, target) for load in loop.accesses(op)]
    if (depth := int(depth * min(*sizes, 4) / 4)) <= target.panel_depth:
        return None
    for load in loop.accesses(op):
        reuse = loop.likely_points(v for v in kernel.variables if not load.offset[v])
        if serves_any_rows(load, kernel):
            points = tuning.typical_rows * loop.likely_points(
                v for v in kernel.variables if load.offset[v]
            )
        elif reuse < tuning.least_reuse:
            return None
    least = -(-depth // target.panel_depth)
    most = tuning.most_partial_sums
    if any(map(reads_windows, loop.accesses(op))):
        most = tuning.most_partial_convolutions
    if type(op.extents[0]) is not int:
        fits = least * points <= most
        return max(estimate(op.extents[0]) // least, 1) if fits else None
    least = min(least, op.extents[0])
    for blocks in range(max(least, 2), min(2 * least, most // points) + 1):
        if op.extents[0] % blocks == 0:
            return op.extents[0] // blocks
    return None


def _in_two_stages(kernel: loop.Parallel, op: loop.Reduce, size: int) -> None:
    op, tail = split(op, 0, size)
    partial, type = _reduce_blocks(kernel, op), op.result.type
    total = insert_before(
        op, loop.Reduce.over(op.extents[:1], type, combine=op.attributes["combine"])
    )
    load = loop.Load.at([partial], [*map(Linear.of, (*total.variables, *kernel.variables))], type)
    end = loop.Yield.of(load.results)
    load.location = end.location = op.location
    total.body.add_ops([load, end])
    if tail is not None and not is_static(tail.extents):
        _reduce_ahead(kernel, tail)
    replace(op, [total.result])


def _reduce_ahead(kernel: loop.Parallel, op: loop.Reduce) -> None:
    """Move a symbolic remainder, which may be nearly a whole block, to a kernel of its own."""
    op = reindexed(op, [1, *op.extents], lambda new: new[1:])
    place = [Linear(), *map(Linear.of, kernel.variables)]
    load = insert_before(op, loop.Load.at([_reduce_blocks(kernel, op)], place, op.result.type))
    replace(op, [load.result])


def _reduce_blocks(kernel: loop.Parallel, op: loop.Reduce) -> SSAValue:
    """A buffer, filled ahead of `kernel`, with the result of `op` for each value of its first variable."""
    spec = Spec((op.extents[0], *kernel.extents), loop.dtype_of(op.result))
    partial = insert_before(kernel, loop.Alloc.of((), buffer_type(spec))).result
    first = insert_before(kernel, loop.Parallel.over(spec.shape))
    mapping = dict[SSAValue, SSAValue](zip(kernel.variables, first.variables[1:]))
    earlier = takewhile(lambda inner: inner is not op, kernel.body.ops)
    first.body.add_ops([inner.clone(mapping) for inner in earlier])
    first.body.add_op(block := op.clone(mapping))
    block = reindexed(block, block.extents[1:], lambda new: [Linear.of(first.variables[0]), *new])
    store = loop.Store.at([partial, block.result], [*map(Linear.of, first.variables)])
    store.location = op.location
    first.body.add_op(store)
    prune(first)
    return partial
