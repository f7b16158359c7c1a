"""`loop-tile`: register tiles for matrix products, convolutions and all that is like them.

Such a kernel is a reduction in which some load ignores some parallel variable. Unrolling that
variable lets one load serve many accumulators.
"""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import DType
from msir.dialects.loop import at_most, extent_of, likely_points
from msir.dialects.symbolic import known_at_most
from msir.lowering.loop_passes.coalesce import coalesce
from msir.lowering.loop_passes.groups import sum_by_groups
from msir.lowering.loop_passes.narrow import (
    packed_fields,
    prepare_dot,
    reduction_of,
)
from msir.lowering.loop_passes.packing import Conversions, move_last_axis_first, pack
from msir.lowering.loop_passes.restructure import inner_loops, is_scheduled
from msir.lowering.loop_passes.scheduling import reorder, split, unroll, vectorize
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.loop_passes.tile_costs import Candidate, Candidates
from msir.lowering.targets.target import Target

_LEAST_SEARCH = 32


class Tile(TargetPass):
    """Give each contraction a register tile, and pack the operands that it reads as vectors.

    Expects unscheduled kernels. Leaves the cheapest tile as `unroll` and `lanes`, after a kernel that
    packs any strided operand into panels:

        loop.parallel (%i, %j) in [600, 96] { ... loop.load %b[%j, %k] ... }

    becomes

        loop.parallel (%p, %k, %j) in [6, 512, 16] { ... loop.store %x, %panels[%p, %k, %j] }
        loop.parallel (%i, %p, %j) in [600, 6, 16] unroll [6, 1, 1] lanes 16 {
          ... loop.load %panels[%p, %k, %j] ...
        }
    """

    name = "loop-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, conversions = self.target, Conversions()
        for kernel in loop.kernels(op):
            if is_scheduled(kernel) or not is_contraction(kernel):
                continue
            if options := list(Candidates(kernel, target)):
                _apply(kernel, min(options, key=lambda option: option.cost), target, conversions)
        conversions.discard_originals()


def is_contraction(kernel: loop.Parallel) -> bool:
    nested = inner_loops(kernel)
    if len(nested) != 1 or not isinstance(nested[0], loop.Reduce) or inner_loops(nested[0]):
        return False
    loads = loop.accesses(nested[0])
    # The search of a pooling window has too few terms to repay a tile.
    is_window = nested[0].combine != "add" and likely_points(nested[0].variables) < _LEAST_SEARCH
    return (
        not is_window
        and 0 not in (*kernel.extents, *nested[0].extents)
        and len(loads) > 1
        and not any(load.is_computed for load in loads)
        and any(not load.offset[variable] for load in loads for variable in kernel.variables)
    )


def _apply(
    kernel: loop.Parallel, tiling: Candidate, target: Target, conversions: Conversions
) -> None:
    if tiling.dot:
        prepare_dot(kernel, tiling.dot, conversions)
    for number, load in enumerate(() if tiling.dot else loop.accesses(reduction_of(kernel))):
        if number not in tiling.packed and (dtype := tiling.widened[number]):
            conversions.convert(load, dtype)
    reduction = reduction_of(kernel)
    counts = [tiling.unroll.get(variable, 1) for variable in kernel.variables]
    if tiling.vector_axis in reduction.variables:
        order = sorted(reduction.variables, key=lambda variable: variable is tiling.vector_axis)
        reduction = reorder(reduction, order)
        vectorize(reduction, tiling.lanes)
        if len(order) == 1:
            sum_by_groups(reduction)
        unroll(kernel, counts)
        return
    for number, load in enumerate(loop.accesses(reduction)):
        if number not in tiling.packed and _crosses_planes(load, kernel, tiling, target):
            move_last_axis_first(load)
    unpacked = [
        load.offset.estimated()
        for n, load in enumerate(loop.accesses(reduction))
        if n not in tiling.packed
    ]
    last = reduction.variables[-1] if tiling.dot else packed_fields(reduction)
    order = sorted(
        reduction.variables, key=lambda v: [v is last, *(-abs(offset[v]) for offset in unpacked)]
    )
    reduction = reorder(reduction, order)
    if last is not None:
        reduction.schedule(dot=reduction.extents[-1])
    axis = kernel.variables.index(tiling.vector_axis)
    if known_at_most(kernel.extents[axis], tiling.lanes):
        return _finish(kernel, axis, None, counts, tiling, target)
    whole, tail = split(kernel, axis, tiling.lanes)
    _finish(whole, axis + 1, axis, [*counts[:axis], 1, *counts[axis:]], tiling, target)
    if tail is not None:
        _finish(tail, axis, None, counts, tiling, target)


def _crosses_planes(
    load: loop.Access, kernel: loop.Parallel, tiling: Candidate, target: Target
) -> bool:
    """Whether a large image with channels last is summed over its cells, a few channels at a time.

    The gradient of a filter does so, and each step would take a cache line of its own.
    """
    reduced, offset = reduction_of(kernel).variables, load.offset.estimated()
    steps = [abs(offset[v]) for v in reduced if offset[v]]
    bytes_of = loop.dtype_of(load.result).bits // 8
    return (
        len(load.subscripts) > 1
        and any(load.subscripts[-1][row] for row in tiling.unroll)
        and not offset[tiling.vector_axis]
        and len(steps) > 1
        and min(steps) * bytes_of > 2 * target.line_bytes
        and likely_points(offset.terms) * bytes_of > target.l2_resident_bytes
    )


def _finish(
    kernel: loop.Parallel,
    axis: int,
    panel_axis: int | None,
    counts: Sequence[int],
    tiling: Candidate,
    target: Target,
) -> None:
    """Order the loops so that a panel of the vector operand is used up while it is in cache."""
    vector_axis = kernel.variables[axis]
    by_variable = dict(zip(kernel.variables, counts))
    vectors = [load for load in loop.accesses(reduction_of(kernel)) if load.offset[vector_axis]]
    bits = sum(
        likely_points(load.offset.terms) * loop.dtype_of(load.result).bits for load in vectors
    )
    fits = bits // 8 <= target.panel_bytes

    def place(variable: SSAValue) -> int:
        if variable is vector_axis:
            return 4
        if panel_axis is not None and variable is kernel.variables[panel_axis]:
            return 3 if fits else 1
        return 0 if all(load.offset[variable] for load in vectors) else 2

    order = sorted(kernel.variables, key=place)
    panels = None if panel_axis is None or fits else order.index(kernel.variables[panel_axis])
    counts = [by_variable[variable] for variable in order]
    kernel = reorder(kernel, order)
    vectorize(unroll(kernel, counts), at_most(tiling.lanes, kernel.extents[-1]))
    reduction = reduction_of(kernel)
    loads = loop.accesses(reduction)
    for number in tiling.packed:
        _pack(kernel, loads[number], tiling.widened[number], tiling.dot is not None)
    coalesce(reduction)
    sum_by_groups(reduction_of(kernel))
    is_shallow = likely_points(reduction_of(kernel).variables) <= target.tiling.shallow_depth
    if panels is not None and (tiling.dot or (is_shallow and len(vectors) == 1)):
        _block_panels(kernel, panels, target)


def _block_panels(kernel: loop.Parallel, axis: int, target: Target) -> None:
    """Take each tile's rows through as many panels as stay in cache.

    Writing a large result in strips of one panel would bound a shallow product, or dot instructions.
    """
    reduction, count = reduction_of(kernel), kernel.extents[axis]
    result_bytes = likely_points(kernel.variables) * loop.dtype_of(reduction.result).bits // 8
    if type(count) is not int or result_bytes <= target.l2_bytes:
        return
    (panel,) = (load for load in loop.accesses(reduction) if load.offset[kernel.variables[-1]])
    bits = likely_points(reduction.variables) * kernel.lanes * loop.dtype_of(panel.result).bits
    fitting = range(min(8 * target.panel_bytes // bits, count), 1, -1)
    if size := next((size for size in fitting if count % size == 0), None):
        counts = [*kernel.unroll, 1]
        kernel, _ = split(kernel, axis, size)
        *outer, vector_axis = kernel.variables
        within = outer.pop(axis + 1)
        unroll(reorder(kernel, [*outer, within, vector_axis]), counts)


def _pack(kernel: loop.Parallel, load: loop.Access, dtype: DType | None, is_dot: bool) -> None:
    """Copy what `load` reads into the order in which the tile reads it."""
    *outer, vector_axis = kernel.variables
    reduced = reduction_of(kernel).variables
    inner = (*reduced[:-1], vector_axis, reduced[-1]) if is_dot else (*reduced, vector_axis)
    packing = pack(load, [v for v in (*outer, *inner) if load.offset[v]], dtype)
    if is_dot:
        # Each lane's few points are then interleaved in registers, and not stored one by one.
        *rest, lanes, points = packing.variables
        counts = [*(1 for _ in rest), extent_of(points), 1]
        vectorize(unroll(reorder(packing, [*rest, points, lanes]), counts), kernel.lanes)
