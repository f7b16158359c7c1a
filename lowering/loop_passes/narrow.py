"""What `loop-tile` does for operands of 8 and 16 bits.

A weight stays narrow in memory, and each tile widens it in registers or gives it to a dot
instruction. An operand that is computed on each call and read many times is widened once instead.
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import DType, Spec, buffer_type
from msir.dialects.loop import Linear, extent_of, likely_points
from msir.dialects.symbolic import is_static
from msir.lowering.loop_passes.hoist import is_invariant
from msir.lowering.loop_passes.packing import Conversions, by_stride, pack
from msir.lowering.loop_passes.restructure import inner_loops, insert_before, reindexed
from msir.lowering.loop_passes.scheduling import reorder, split
from msir.lowering.targets.dots import Dot, narrow_factors, widened_load
from msir.lowering.targets.target import Target

_OTHER_SIGN = {t.I8: t.U8, t.U8: t.I8}


def reduction_of(kernel: loop.Loop) -> loop.Reduce:
    (reduction,) = inner_loops(kernel)
    assert isinstance(reduction, loop.Reduce)
    return reduction


def is_narrow(load: loop.Access, reduction: loop.Reduce) -> bool:
    return loop.dtype_of(load.result).bits < loop.dtype_of(reduction.result).bits


def widened_ahead(load: loop.Access, kernel: loop.Parallel, target: Target) -> DType | None:
    """The type to which `load` should be widened in memory, if it is no weight and is reused."""
    reuse = likely_points(v for v in kernel.variables if not load.offset[v])
    if reuse < target.tiling.least_reuse_to_widen or not load.result.has_one_use():
        return None
    (cast,) = (use.operation for use in load.result.uses)
    if not isinstance(cast, loop.Cast) or not widened_load(cast.result):
        return None
    if any(use.operation is not reduction_of(kernel).term.owner for use in cast.result.uses):
        return None
    return None if is_invariant(load.buffer, kernel) else loop.dtype_of(cast.result)


def stored_bytes(load: loop.Access, kernel: loop.Parallel, target: Target) -> float:
    """The size of an element of `load` as the tile will probably read it."""
    reduction = reduction_of(kernel)
    total = loop.dtype_of(reduction.result)
    if not is_narrow(load, reduction) or (total.is_float and widened_ahead(load, kernel, target)):
        return total.bits // 8
    return loop.dtype_of(load.result).bits // 8


class Step(NamedTuple):
    """Instructions that one step of a reduction spends on widening and decoding."""

    variables: frozenset[SSAValue]
    instructions: float


def decoding_steps(kernel: loop.Parallel, target: Target) -> list[Step]:
    """The ops between the narrow loads of a contraction and its product."""
    reduction = reduction_of(kernel)
    needs: dict[SSAValue, frozenset[SSAValue]] = {}
    steps = []
    for op in reduction.body.ops:
        if isinstance(op, loop.Load):
            if is_narrow(op, reduction) and not widened_ahead(op, kernel, target):
                needs[op.result] = frozenset(op.offset.terms)
        elif op.results and op is not reduction.term.owner and any(x in needs for x in op.operands):
            variables = frozenset().union(*(needs.get(x, ()) for x in op.operands))
            needs[op.results[0]] = variables
            is_per_group = not variables.issuperset(reduction.variables[:2])
            steps.append(Step(variables, 0 if is_per_group else _instructions(op)))
    return steps


def _instructions(op: Operation) -> int:
    """A narrow value is extended to 32 bits, and then shifted or converted. Float16 takes one step."""
    source, result = loop.dtype_of(op.operands[0]), loop.dtype_of(op.results[0])
    return 2 if source.bits < 32 and source is not t.F16 and result.is_float else 1


def packed_fields(reduction: loop.Reduce) -> SSAValue | None:
    """The short variable that picks a field of a narrow element, as for two weights in a byte."""
    narrow = [x for x in loop.accesses(reduction) if is_narrow(x, reduction)]
    for variable in reduction.variables[1:] if narrow and is_static(reduction.extents) else ():
        if extent_of(variable) in (2, 4) and any(
            not load.offset[variable] and len(load.offset.terms) > 1 for load in narrow
        ):
            return variable
    return None


class DotPlan(NamedTuple):
    dot: Dot
    shared: int
    """Which of the two loads all lanes share. The other is packed."""
    shared_type: DType
    """The type that the shared operand gets in memory."""
    variable: SSAValue
    """The reduced variable whose neighbouring points the instruction takes."""

    @property
    def padded_extent(self) -> int:
        return -(-extent_of(self.variable) // self.dot.size) * self.dot.size


def plan_dot(kernel: loop.Parallel, vector_axis: SSAValue, target: Target) -> DotPlan | None:
    """The best use of a dot instruction with lanes along `vector_axis`."""
    reduction = reduction_of(kernel)
    loads, factors = loop.accesses(reduction), narrow_factors(reduction)
    if factors is None or {*loads} != {*factors}:
        return None
    shared = [n for n, load in enumerate(loads) if not load.offset[vector_axis]]
    variables = [
        v
        for v in reduction.variables
        if type(extent_of(v)) is int and all(load.offset[v] for load in loads)
    ]
    if len(shared) != 1 or not variables:
        return None
    row, panel = loads[shared[0]], loads[1 - shared[0]]
    is_reused = any(not panel.offset[v] for v in kernel.variables)
    if not is_reused and loop.dtype_of(reduction.result).is_float:
        # Memory bounds one row either way, and a packed copy would double the weight.
        return None
    variable = max(variables, key=lambda v: (row.offset.estimated()[v] == 1, extent_of(v)))
    own = loop.dtype_of(row.result)
    plans = [
        DotPlan(dot, shared[0], dtype, variable)
        for dot in target.dots(32 * target.register_lanes(kernel))
        if dot.result is loop.dtype_of(reduction.result)
        for dtype in _shared_types(dot, own, loop.dtype_of(panel.result))
        if dtype.bits == own.bits or not is_invariant(row.buffer, kernel)
    ]
    return min(plans, key=lambda plan: (-plan.dot.size, plan.shared_type is not own), default=None)


def _shared_types(dot: Dot, shared: DType, packed: DType) -> Iterator[DType]:
    for dtype in (shared, _OTHER_SIGN.get(shared, shared)):
        if dot.takes(dtype, packed):
            yield dot.operands[0]
        elif dot.takes(packed, dtype):
            yield dot.operands[1]


def prepare_dot(kernel: loop.Parallel, plan: DotPlan, conversions: Conversions) -> None:
    """Leave the reduction with a last variable of the instruction's size, along which the shared
    operand is contiguous and of its planned type.
    """

    def operands() -> tuple[loop.Access, loop.Access]:
        loads = loop.accesses(reduction_of(kernel))
        return loads[plan.shared], loads[1 - plan.shared]

    def ending_in_variable(load: loop.Access) -> list[SSAValue]:
        return sorted(by_stride(load), key=lambda v: v is plan.variable)

    (row, panel), padding = operands(), plan.padded_extent - extent_of(plan.variable)
    own, stride = loop.dtype_of(row.result), row.offset[plan.variable]
    if plan.shared_type is _OTHER_SIGN.get(own):
        _correct_for_shift(kernel, panel, 128 if own is t.U8 else -128)
    if padding:
        pack(panel, ending_in_variable(panel), padding=padding)
    if padding or type(stride) is not int or stride != 1:
        pack(row, ending_in_variable(row), plan.shared_type, padding)
    elif plan.shared_type is not own:
        conversions.convert(row, plan.shared_type)
    reduction, offset = reduction_of(kernel), operands()[0].offset.estimated()
    order = sorted(reduction.variables, key=lambda v: (v is plan.variable, -abs(offset[v])))
    extents = [*map(extent_of, order[:-1]), plan.padded_extent]
    reduction = reindexed(reorder(reduction, order), extents, lambda new: new)
    split(reduction, len(extents) - 1, plan.dot.size)


def _correct_for_shift(kernel: loop.Parallel, other: loop.Access, shift: int) -> None:
    """The tile will read `a - shift` for `a`, and sum(a * b) = sum((a - shift) * b) + sum(shift * b)."""
    reduction, type = reduction_of(kernel), t.I32.mlir
    kept = [v for v in kernel.variables if other.offset[v]]
    spec = Spec(tuple(map(extent_of, kept)), t.I32)
    sums = insert_before(kernel, loop.Alloc.of((), buffer_type(spec))).result
    summing = insert_before(kernel, loop.Parallel.over(spec.shape))
    total = loop.Reduce.over(reduction.extents, type, combine=reduction.attributes["combine"])
    new = map(Linear.of, (*summing.variables, *total.variables))
    renamed = dict(zip((*kept, *reduction.variables), new))
    subscripts = [subscript.substitute(renamed) for subscript in other.subscripts]
    read = loop.Load.at([other.buffer], subscripts, other.result.type)
    wide, factor = loop.Cast.of([read.result], type), loop.Constant.holding(shift, t.I32)
    total.body.add_ops([read, wide, loop.Yield.of([wide.result])])
    scaled = loop.ARITHMETIC["mul"].of([total.result, factor.result], type)
    store = loop.Store.at([sums, scaled.result], [*map(Linear.of, summing.variables)])
    summing.body.add_ops([total, factor, scaled, store])
    for op in summing.walk():
        op.location = reduction.location
    following = reduction.next_op
    assert following is not None
    correction = insert_before(following, loop.Load.at([sums], [*map(Linear.of, kept)], type))
    corrected = insert_before(following, loop.ARITHMETIC["add"].of([correction.result] * 2, type))
    reduction.result.replace_all_uses_with(corrected.result)
    corrected.operands[0] = reduction.result
