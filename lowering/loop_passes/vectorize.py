"""`loop-vectorize`. Costs are estimates in cycles."""

from math import ceil, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.loop.nests import extent_of, points_inside
from msir.lowering.loop_passes.restructure import VectorPass, inner_loops, is_scheduled, reordered
from msir.lowering.targets.llvm.kernels import interleaved, vector_lanes
from msir.lowering.targets.target import Vectors

_GATHERED_LANE, _SCATTERED_LANE = 1.0, 1.5
_HORIZONTAL_SUM = 8
_SHORT_BODY = 12
_MANY_POINTS = 1024

Choice = list[tuple[loop.Loop, SSAValue]]


class Vectorize(VectorPass):
    """Give lanes to the variables along which a kernel's accesses are most nearly contiguous."""

    name = "loop-vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        vectors = self.vectors
        for kernel in loop.kernels(op):
            if not is_scheduled(kernel):
                for chosen, across in _best(kernel, vectors)[1]:
                    _give_lanes(chosen, across, vectors)


def _give_lanes(op: loop.Loop, across: SSAValue, vectors: Vectors) -> None:
    lanes = min(vector_lanes(op, vectors) * _pieces(op), extent_of(across))
    order = [*(v for v in op.variables if v is not across), across]
    along = _transposed_with(op, across, lanes)
    unroll = [lanes if variable is along else 1 for variable in order]
    if along is None and _is_long(op, across):
        wide = vector_lanes(op, vectors) * interleaved(op, vectors)
        lanes = max(lanes, min(wide, extent_of(across)))
    op = reordered(op, order)
    op.schedule(lanes=lanes)
    if along is not None:
        op.schedule(unroll=unroll)


def _is_long(op: loop.Loop, across: SSAValue) -> bool:
    """Whether wide vectors repay their code, and in a reduction the lanes that its tail wastes."""
    if isinstance(op, loop.Reduce):
        return extent_of(across) >= _MANY_POINTS // 2
    return points_inside(op) >= _MANY_POINTS


def _transposed_with(op: loop.Loop, across: SSAValue, lanes: int) -> SSAValue | None:
    """A variable to unroll, so that loads along it, transposed in registers, replace a gather."""
    is_plain = isinstance(op, loop.Parallel) and not inner_loops(op)
    if not is_plain or len(op.body.ops) > _SHORT_BODY or lanes < 4 or lanes.bit_count() > 1:
        return None
    for load in loop.accesses(op):
        if isinstance(load, loop.Load) and load.offset[across] not in (0, 1):
            contiguous = (v for v in op.variables if load.offset[v] == 1)
            return next((v for v in contiguous if extent_of(v) >= lanes), None)
    return None


def _pieces(op: loop.Loop) -> int:
    """A reduction needs several accumulators, to hide the latency of adding to one."""
    ops = list(op.walk())
    if not any(isinstance(inner, loop.Reduce) for inner in ops):
        return 1
    needs_registers = any(inner.name in ("loop.exp", "loop.log", "loop.tanh") for inner in ops)
    return 2 if needs_registers or len(ops) > _SHORT_BODY else 4


def _best(op: loop.Loop, vectors: Vectors) -> tuple[float, Choice]:
    """The cheaper of lanes for one variable of `op`, and the best for each loop inside."""
    nested = [_best(inner, vectors) for inner in inner_loops(op)]
    own = sum(not isinstance(inner, loop.Loop | loop.Constant) for inner in op.body.ops)
    cost = prod(op.extents) * (own + sum(cost for cost, _ in nested))
    options = [(cost, [pair for _, choice in nested for pair in choice])]
    width = vector_lanes(op, vectors)
    for across in () if isinstance(op, loop.For) else op.variables[::-1]:
        if (extent := extent_of(across)) > 1:
            trips = prod(op.extents) // extent * ceil(extent / width)
            closing = _HORIZONTAL_SUM if isinstance(op, loop.Reduce) else 0
            cost = trips * _vector_trip(op, {across}, across, min(width, extent)) + closing
            options.append((cost, [(op, across)]))
    return min(options, key=lambda option: option[0])


def _vector_trip(op: loop.Loop, varying: set[SSAValue], across: SSAValue, lanes: int) -> float:
    cost = 0.0
    for inner in op.body.ops:
        if isinstance(inner, loop.Loop):
            cost += prod(inner.extents) * _vector_trip(inner, varying, across, lanes)
        elif isinstance(inner, loop.Access):
            computed = any(
                index in varying and index is not across
                for index in inner.operands[inner.leading :]
            )
            strided = computed or inner.offset[across] not in (0, 1)
            each = _SCATTERED_LANE if isinstance(inner, loop.Store) else _GATHERED_LANE
            cost += lanes * each if strided else 1
        elif not isinstance(inner, loop.Constant):
            cost += 1
        if any(value in varying for nested in inner.walk() for value in nested.operands):
            varying.update(inner.results)
    return cost
