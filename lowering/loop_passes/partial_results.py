"""`loop-partial-results`"""

from itertools import takewhile
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.dtypes import Spec, buffer_type
from msir.dialects.loop import Linear
from msir.lowering.loop_passes.costs import work
from msir.lowering.loop_passes.restructure import (
    inner_loops,
    insert_before,
    is_scheduled,
    prune,
    reindexed,
    split,
)
from msir.lowering.loop_passes.tile import is_contraction

_MOST_POINTS = 256
_LEAST_WORK = 1 << 18
_LEAST_TERMS = 4096
_BLOCKS = 16

_CACHED_DEPTH = 1200
"""A panel of about this many vectors' rows stays in the second-level cache."""
_MOST_PARTIAL_SUMS = 1 << 18
_LEAST_REUSE = 16


class PartialResults(ModulePass):
    """Reduce blocks first, where points are too few to share out or a product is too deep to cache.

    The blocks do not depend on the number of threads, so neither does the result.
    """

    name = "loop-partial-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if is_scheduled(kernel):
                continue
            for reduction in _leading_reductions(kernel):
                if size := _shared_block(kernel, reduction) or _cached_block(kernel, reduction):
                    _in_two_stages(kernel, reduction, size)


def _leading_reductions(kernel: loop.Parallel) -> list[loop.Reduce]:
    """The reductions that come before any store."""
    storing = (loop.Store, loop.Parallel, loop.For)
    leading = takewhile(lambda op: not isinstance(op, storing), kernel.body.ops)
    return [op for op in leading if isinstance(op, loop.Reduce) and op.extents]


def _shared_block(kernel: loop.Parallel, op: loop.Reduce) -> int | None:
    """The size of a block along the first variable, if threads need blocks to share."""
    points = prod(kernel.extents)
    is_long = _terms(op) >= _LEAST_TERMS and op.extents[0] >= _BLOCKS // 2
    if is_long and points <= _MOST_POINTS and points * work(op) >= _LEAST_WORK:
        return -(-op.extents[0] // _BLOCKS)
    return None


def _terms(op: loop.Loop) -> int:
    return prod(op.extents) * max(map(_terms, inner_loops(op)), default=1)


def _cached_block(kernel: loop.Parallel, op: loop.Reduce) -> int | None:
    """The same, if the tiles of a product would each fetch their shared panel from memory again."""
    depth, points = prod(op.extents), prod(kernel.extents)
    if depth <= _CACHED_DEPTH or not is_contraction(kernel):
        return None
    for load in loop.accesses(op):
        ignored = (variable for variable in kernel.variables if not load.offset[variable])
        if loop.points(ignored) < _LEAST_REUSE:
            return None
    least = -(-depth // _CACHED_DEPTH)
    for blocks in range(least, min(2 * least, _MOST_PARTIAL_SUMS // points) + 1):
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
    result = total.result
    if tail is not None:
        result = insert_before(
            op, loop.ARITHMETIC[op.combine].of([result, tail.result], type)
        ).result
    op.result.replace_all_uses_with(result)
    kernel.body.erase_op(op)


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
