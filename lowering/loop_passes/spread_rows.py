"""`loop-spread-rows`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import is_static
from msir.lowering.loop_passes.restructure import is_final
from msir.lowering.loop_passes.scheduling import reorder, split, unroll
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target


class SpreadRows(TargetPass):
    """Take the rows of a matrix-vector product's tile from equal sections of the matrix.

    Adjacent rows are short streams, which end before the hardware's prefetcher has caught up. Rows
    from separate sections each continue in the next tile, so a few long streams keep memory busy.
    Expects tiles of dot products without threads. Leaves the sections as the unrolled variable:

        loop.parallel (%i) in [1024] unroll [8] { ... loop.load %w[%i, %k] ... }

    becomes

        loop.parallel (%i, %s) in [128, 8] unroll [1, 8] { ... loop.load %w[128 * %s + %i, %k] ... }
    """

    name = "loop-spread-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for kernel in loop.kernels(op):
            if (axis := _streamed_axis(kernel, target)) is not None:
                _spread(kernel, axis, min(kernel.unroll[axis], target.prefetching.most_streams))


def _streamed_axis(kernel: loop.Parallel, target: Target) -> int | None:
    """The unrolled variable that selects the rows of a large matrix, each of which is read once."""
    if kernel.lanes > 1 or kernel.threads or any(kernel.tails) or is_final(kernel):
        return None
    if not is_static(kernel.extents):
        return None
    loads = [
        load
        for inner in loop.loops(kernel)
        if isinstance(inner, loop.Reduce) and inner.lanes > 1
        for load in inner.body.ops
        if isinstance(load, loop.Load) and not load.is_computed
    ]
    for load in loads:
        offset, spec = load.offset.estimated(), spec_of(load.buffer.type)
        moving = [v.index for v in kernel.variables if offset[v]]
        others = [at for at in range(len(kernel.extents)) if at not in moving]
        if len(moving) == 1 and all(kernel.extents[at] <= kernel.unroll[at] for at in others):
            (axis,), size = moving, loop.likely_points(offset.terms) * spec.dtype.bits // 8
            sections = kernel.unroll[axis]
            is_long = size >= sections * target.prefetching.least_stream_bytes
            if is_long and sections > 1 and sections**2 <= kernel.extents[axis]:
                return axis
    return None


def _spread(kernel: loop.Parallel, axis: int, sections: int) -> None:
    before, extent = kernel.unroll, kernel.extents[axis]
    whole, rest = split(kernel, axis, extent // sections)
    unroll(whole, (*before[:axis], sections, 1, *before[axis + 1 :]))
    row = whole.variables[axis + 1]
    reorder(whole, sorted(whole.variables, key=lambda variable: variable is not row))
    if rest is not None:
        unroll(rest, [*map(min, before, rest.extents)])
