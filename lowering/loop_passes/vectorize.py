"""`loop-vectorize`. Costs are estimates in cycles."""

from math import ceil

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop import at_most, likely_extent, likely_points
from msir.dialects.loop.indices import extent_of, points_inside
from msir.lowering.loop_passes.interleave import interleave_count
from msir.lowering.loop_passes.restructure import inner_loops, is_scheduled
from msir.lowering.loop_passes.scheduling import reorder, unroll, vectorize
from msir.lowering.loop_passes.target_pass import TargetPass
from msir.lowering.targets.target import Target

Choice = list[tuple[loop.Loop, SSAValue]]


class Vectorize(TargetPass):
    """Vectorise each kernel along the variables where its accesses are most nearly contiguous.

    Expects `loop-tile` to have taken the contractions, and skips scheduled kernels. Leaves each
    vectorised axis last in its loop, with `lanes`:

        loop.parallel (%j, %i) in [200, 100] { ... loop.load %x[%i, %j] ... }

    becomes

        loop.parallel (%i, %j) in [100, 200] lanes 16 { ... loop.load %x[%i, %j] ... }
    """

    name = "loop-vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = self.target
        for kernel in loop.kernels(op):
            if not is_scheduled(kernel):
                for chosen, vector_axis in _best(kernel, target)[1]:
                    _give_lanes(chosen, vector_axis, target)


def _give_lanes(op: loop.Loop, vector_axis: SSAValue, target: Target) -> None:
    registers = max(
        _accumulators(op, target), _registers_of_a_gathered_row(op, vector_axis, target)
    )
    lanes = at_most(target.register_lanes(op) * registers, extent_of(vector_axis))
    order = [*(v for v in op.variables if v is not vector_axis), vector_axis]
    along = _transposed_with(op, vector_axis, lanes, target)
    counts = [lanes if variable is along else 1 for variable in order]
    if along is None and _is_long(op, vector_axis, target):
        wide = target.register_lanes(op) * interleave_count(op, target)
        lanes = max(lanes, at_most(wide, extent_of(vector_axis)))
    op = vectorize(reorder(op, order), lanes)
    if along is not None:
        unroll(op, counts)


def _is_long(op: loop.Loop, vector_axis: SSAValue, target: Target) -> bool:
    """Whether interleaving repays its extra code and, in a reduction, the lanes its tail wastes."""
    if isinstance(op, loop.Reduce):
        return likely_extent(vector_axis) >= target.vectorizing.many_points // 2
    return points_inside(op) >= target.vectorizing.many_points


def _transposed_with(
    op: loop.Loop, vector_axis: SSAValue, lanes: int, target: Target
) -> SSAValue | None:
    """A variable to unroll, so that loads along it, transposed in registers, replace a gather."""
    is_plain = isinstance(op, loop.Parallel) and not inner_loops(op)
    if (
        not is_plain
        or len(op.body.ops) > target.vectorizing.short_body
        or lanes < 4
        or lanes.bit_count() > 1
    ):
        return None
    for load in loop.accesses(op):
        if isinstance(load, loop.Load) and load.offset[vector_axis] not in (0, 1):
            contiguous = (v for v in op.variables if load.offset[v] == 1)
            return next((v for v in contiguous if likely_extent(v) >= lanes), None)
    return None


def _accumulators(op: loop.Loop, target: Target) -> int:
    """A reduction needs several accumulators, to hide the latency of adding to one."""
    ops = list(op.walk())
    if not any(isinstance(inner, loop.Reduce) for inner in ops):
        return 1
    needs_registers = any(inner.name in ("loop.exp", "loop.log", "loop.tanh") for inner in ops)
    count = target.vectorizing.accumulators
    return count // 2 if needs_registers or len(ops) > target.vectorizing.short_body else count


def _registers_of_a_gathered_row(op: loop.Loop, vector_axis: SSAValue, target: Target) -> int:
    """Each iteration loads and clamps the row's number again, which costs more than a short body."""
    count = target.vectorizing.gathered_row_registers
    is_short = not inner_loops(op) and len(op.body.ops) <= target.vectorizing.short_body
    is_wide = likely_extent(vector_axis) >= 2 * count * target.register_lanes(op)
    gathers = any(x.is_computed and x.offset[vector_axis] == 1 for x in loop.accesses(op))
    return count if is_short and is_wide and gathers else 1


def _best(op: loop.Loop, target: Target) -> tuple[float, Choice]:
    """The cheaper choice: vectorise one variable of `op`, or choose for each inner loop."""
    nested = [_best(inner, target) for inner in inner_loops(op)]
    own = sum(target.work(x) for x in op.body.ops if not isinstance(x, loop.Loop | loop.Constant))
    cost = likely_points(op.variables) * (own + sum(cost for cost, _ in nested))
    options = [(cost, [pair for _, choice in nested for pair in choice])]
    width = target.register_lanes(op)
    for vector_axis in () if isinstance(op, loop.For) else op.variables[::-1]:
        if (extent := likely_extent(vector_axis)) > 1:
            iterations = likely_points(op.variables) // extent * ceil(extent / width)
            closing = target.vectorizing.horizontal_sum if isinstance(op, loop.Reduce) else 0
            cost = (
                iterations
                * _iteration_cost(op, {vector_axis}, vector_axis, min(width, extent), target)
                + closing
            )
            if _is_distant(op, vector_axis, target):
                cost *= target.vectorizing.distant_factor
            options.append((cost, [(op, vector_axis)]))
    return min(options, key=lambda option: option[0])


def _is_distant(op: loop.Loop, vector_axis: SSAValue, target: Target) -> bool:
    """Whether `op` only copies, and each lane would take cache lines of its own."""
    return not any(isinstance(inner, loop.Arithmetic) for inner in op.walk()) and all(
        abs(access.offset.estimated()[vector_axis]) * spec_of(access.buffer.type).dtype.bits
        >= 8 * target.line_bytes
        for access in loop.accesses(op)
        if access.offset[vector_axis]
    )


def _iteration_cost(
    op: loop.Loop, varying: set[SSAValue], vector_axis: SSAValue, lanes: int, target: Target
) -> float:
    cost, tuning = 0.0, target.vectorizing
    for inner in op.body.ops:
        if isinstance(inner, loop.Loop):
            cost += likely_points(inner.variables) * _iteration_cost(
                inner, varying, vector_axis, lanes, target
            )
        elif isinstance(inner, loop.Access):
            computed = any(
                index in varying and index is not vector_axis
                for index in inner.operands[inner.leading :]
            )
            strided = computed or inner.offset[vector_axis] not in (0, 1)
            each = tuning.scattered_lane if isinstance(inner, loop.Store) else tuning.gathered_lane
            stride = inner.offset[vector_axis]
            if isinstance(inner, loop.Load) and not computed and target.shuffles_stride(stride):
                cost += 1 + abs(stride)
            else:
                cost += lanes * each if strided else 1
        elif not isinstance(inner, loop.Constant):
            cost += target.work(inner)
        if any(value in varying for nested in inner.walk() for value in nested.operands):
            varying.update(inner.results)
    return cost
