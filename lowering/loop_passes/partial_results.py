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
from msir.lowering.loop_passes.restructure import (
    inner_loops,
    insert_before,
    is_scheduled,
    prune,
    reindexed,
    split,
)
from msir.runtime.backends.native.program import work

_MOST_POINTS = 256
_LEAST_WORK = 1 << 20
_BLOCKS = 16


class PartialResults(ModulePass):
    """Reduce blocks first, if a kernel has much work but too few points to share among threads.

    The blocks do not depend on the number of threads, so neither does the result.
    """

    name = "loop-partial-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if prod(kernel.extents) <= _MOST_POINTS and not is_scheduled(kernel):
                for inner in takewhile(
                    lambda inner: not isinstance(inner, loop.Store | loop.Parallel | loop.For),
                    list(kernel.body.ops),
                ):
                    if (
                        isinstance(inner, loop.Reduce)
                        and not inner_loops(inner)
                        and _is_long(kernel, inner)
                    ):
                        _in_two_stages(kernel, inner)


def _is_long(kernel: loop.Parallel, op: loop.Reduce) -> bool:
    terms, points = prod(op.extents), prod(kernel.extents)
    return (
        terms >= 16 * _BLOCKS * 16
        and op.extents[0] >= _BLOCKS // 2
        and points * work(op) >= _LEAST_WORK
    )


def _in_two_stages(kernel: loop.Parallel, op: loop.Reduce) -> None:
    op, tail = split(op, 0, -(-op.extents[0] // _BLOCKS))
    blocks, type = op.extents[0], op.result.type
    spec = Spec((blocks, *kernel.extents), loop.dtype_of(op.result))
    partial = insert_before(kernel, loop.Alloc.of((), buffer_type(spec))).result
    first = insert_before(kernel, loop.Parallel.over(spec.shape))
    mapping: dict[SSAValue, SSAValue] = dict(zip(kernel.variables, first.variables[1:]))
    first.body.add_ops(
        [
            inner.clone(mapping)
            for inner in (*takewhile(lambda inner: inner is not op, kernel.body.ops), op)
        ]
    )
    block = first.body.last_op
    assert isinstance(block, loop.Reduce)
    block = reindexed(block, block.extents[1:], lambda new: [Linear.of(first.variables[0]), *new])
    store = loop.Store.at(
        [partial, block.result], [Linear.of(variable) for variable in first.variables]
    )
    first.body.add_op(store)
    prune(first)

    total = insert_before(op, loop.Reduce.over([blocks], type, combine=op.attributes["combine"]))
    load = loop.Load.at(
        [partial], [Linear.of(variable) for variable in (*total.variables, *kernel.variables)], type
    )
    total.body.add_ops([load, end := loop.Yield.of(load.results)])
    store.location = load.location = end.location = op.location
    result = (
        total.result
        if tail is None
        else insert_before(
            op, loop.ARITHMETIC[op.combine].of([total.result, tail.result], type)
        ).result
    )
    op.result.replace_all_uses_with(result)
    kernel.body.erase_op(op)
