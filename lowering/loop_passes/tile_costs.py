"""The register tiles that a contraction could have, each with an estimate of its cycles."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import product
from math import ceil, gcd, prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import DType
from msir.dialects.loop import at_most, extent_of, likely_extent, likely_points
from msir.dialects.symbolic import is_static
from msir.lowering.loop_passes.hoist import is_invariant
from msir.lowering.loop_passes.narrow import (
    DotPlan,
    Step,
    decoding_steps,
    is_narrow,
    packed_fields,
    plan_dot,
    reduction_of,
    stored_bytes,
    widened_ahead,
)
from msir.lowering.targets.target import Target

_LEAST_STATIC_ROWS = 4


class Candidate(NamedTuple):
    cost: float
    vector_axis: SSAValue
    """The vectorised axis: a parallel one, or for dot products a reduced one."""
    lanes: int
    unroll: dict[SSAValue, int]
    widened: Sequence[DType | None]
    """For each of the reduction's loads, the wider type that it gets in memory."""
    packed: Sequence[int] = ()
    """Which of the reduction's loads read a packed copy."""
    dot: DotPlan | None = None


def serves_any_rows(load: loop.Access, kernel: loop.Parallel) -> bool:
    """Whether `load` reads a weight that a symbolic number of rows share.

    Its layout must not follow the hint, or each size class would keep a packed copy of its own.
    """
    rows = (variable for variable in kernel.variables if not load.offset[variable])
    return not is_static(map(extent_of, rows)) and is_invariant(load.buffer, kernel)


def _balanced(extent: int, most: int) -> int:
    """The step of at most `most` that leaves the fullest last iteration."""
    return ceil(extent / ceil(extent / max(most, 1)))


def _even_sizes(extent: int, step: int) -> list[tuple[float, float]]:
    """The mean size and count of the iterations, over the extents near a symbolic one's hint."""
    count = max((extent + (step - 1) / 2) / step, 1)
    return [(extent / count, count)]


def _iteration_sizes(extent: int, step: int) -> list[tuple[float, float]]:
    """The sizes of a loop's iterations, each with its count."""
    return [(step, extent // step), (extent % step, extent % step > 0)]


class Candidates:
    def __init__(self, kernel: loop.Parallel, target: Target) -> None:
        self.target, self.tuning = target, target.tiling
        self.kernel, self.reduction, self.registers = kernel, reduction_of(kernel), target.registers
        # One register holds a row's element, and without FMA another holds its product.
        self.free_registers = target.registers - (1 if target.has_fma else 2)
        self.width = target.register_lanes(kernel)
        self.accesses = loop.accesses(self.reduction)
        self.loads = [load.offset.estimated() for load in self.accesses]
        self.invariant = [
            is_invariant(load.buffer, kernel) for load in loop.accesses(self.reduction)
        ]
        self.epilogue = [
            op.offset.estimated() for op in kernel.body.ops if isinstance(op, loop.Access)
        ]
        self.item_bytes = [stored_bytes(load, kernel, target) for load in self.accesses]
        self.widened = [widened_ahead(load, kernel, target) for load in self.accesses]
        self.decoding = decoding_steps(kernel, target)
        self.dot: DotPlan | None = None
        self.terms_per_step = 1.0
        self.product_cost = 1.0
        if loop.dtype_of(self.reduction.result).is_integer and any(
            is_narrow(load, self.reduction) for load in self.accesses
        ):
            self.product_cost = self.tuning.integer_product
        self.outputs = likely_points(kernel.variables)

    def __iter__(self) -> Iterator[Candidate]:
        for vector_axis in self.kernel.variables:
            if plan := plan_dot(self.kernel, vector_axis, self.target):
                yield from self._with(plan)._outer_products(vector_axis)
            else:
                yield from self._outer_products(vector_axis)
        for vector_axis in self.reduction.variables:
            if all(load[vector_axis] in (0, 1) for load in self.loads):
                yield self._dot_products(vector_axis)

    def _with(self, plan: DotPlan) -> "Candidates":
        """These costs for a tile whose steps are the dot instruction of `plan`."""
        costs, packed = copy(self), self.accesses[1 - plan.shared]
        costs.dot, costs.widened = plan, [None, None]
        costs.item_bytes = [loop.dtype_of(load.result).bits // 8 for load in self.accesses]
        costs.terms_per_step = plan.dot.size * extent_of(plan.variable) / plan.padded_extent
        costs.product_cost = 1 if plan.dot.accumulates else max(1 + self.target.decoding_cost, 1.5)
        costs.free_registers = self.registers - (1 if plan.dot.accumulates else 2)
        is_widened = loop.dtype_of(packed.result) not in plan.dot.operands
        costs.decoding = [Step(frozenset(packed.offset.terms), is_widened)]
        if not plan.dot.accumulates:
            # The products and their additions fill every port, so a broadcast takes time too.
            costs.decoding.append(Step(frozenset(self.loads[plan.shared].terms), 1))
        return costs

    def _cycles(self, vector_axis: SSAValue, slices: int, unroll: dict[SSAValue, int]) -> float:
        whole, total = {vector_axis: slices, **unroll}, 0.0
        sizes = [
            _iteration_sizes(
                ceil(likely_extent(v) / (self.width if v is vector_axis else 1)), count
            )
            if v is vector_axis or type(extent_of(v)) is int
            else _even_sizes(likely_extent(v), count)
            for v, count in whole.items()
        ]
        for shape in product(*sizes):
            tile = {variable: size for variable, (size, _) in zip(whole, shape)}
            loads = sum(prod(size for v, size in tile.items() if load[v]) for load in self.loads)
            decoding = sum(
                step.instructions * prod(size for v, size in tile.items() if v in step.variables)
                for step in self.decoding
            )
            cycles = self._step_cycles(prod(tile.values()), loads, decoding)
            total += cycles * prod(count for _, count in shape)
        steps = likely_points(self.reduction.variables) / self.terms_per_step
        return total * self.outputs * steps / likely_points(whole)

    def _outer_products(self, vector_axis: SSAValue) -> Iterator[Candidate]:
        vectors = [load for load in self.loads if load[vector_axis]]
        rows: list[SSAValue] = [
            v
            for v in self.kernel.variables
            if v is not vector_axis and not all(load[v] for load in vectors)
        ]
        if self._serves_any_rows(vector_axis):
            # A static axis, such as an image's width, fills the tile for a batch of any size.
            long = (v for v in rows if type(n := extent_of(v)) is int and n >= _LEAST_STATIC_ROWS)
            rows = [*long] or rows
        lane_bytes = sum(
            likely_points(v for v in self.reduction.variables if load[v]) * size
            for load, size in zip(self.loads, self.item_bytes)
            if load[vector_axis]
        )
        for slices in self._widths(vector_axis, rows):
            lanes = slices * self.width
            packed = [
                n for n in range(len(self.loads)) if self._wants_packing(n, vector_axis, slices)
            ]
            panel_bytes = lane_bytes * lanes
            is_spilling = rows and panel_bytes > self.target.spilling_panel_bytes
            packing = sum(self._packing_cycles(n, vector_axis) for n in packed)
            if self.dot:
                packing += self._gathering_cycles(self.dot)
            most = self._most_rows(slices)
            for unroll in [{row: self._unroll_count(row, most)} for row in rows[::-1]] or [{}]:
                cost = self._cycles(vector_axis, slices, unroll) * (
                    self.tuning.uncached_panel_factor if is_spilling else 1
                )
                cost += packing + self._epilogue_cycles(vector_axis, unroll)
                if type(extent_of(vector_axis)) is not int:
                    cost *= self.tuning.symbolic_lanes_factor
                if not is_static(load.offset[row] for load in self.accesses for row in unroll):
                    cost *= self.tuning.symbolic_stride_factor
                filled = at_most(lanes, extent_of(vector_axis))
                yield Candidate(cost, vector_axis, filled, unroll, self.widened, packed, self.dot)

    def _serves_any_rows(self, vector_axis: SSAValue) -> bool:
        return any(x.offset[vector_axis] and serves_any_rows(x, self.kernel) for x in self.accesses)

    def _widths(self, vector_axis: SSAValue, rows: Sequence[SSAValue]) -> Sequence[int]:
        """The widths to try, in vectors."""
        vectors = ceil(likely_extent(vector_axis) / self.width)
        if not self._serves_any_rows(vector_axis):
            return range(min(self._most_slices(rows), vectors), 0, -1)

        def cycles_of_static_rows(slices: int) -> float:
            unrolls = ({row: self._unroll_count(row, self._most_rows(slices))} for row in rows)
            return min(self._cycles(vector_axis, slices, x) for x in unrolls) / self.outputs

        if rows and is_static(map(extent_of, rows)):
            widths = range(min(self._most_slices(rows), vectors), 0, -1)
            return [min(widths, key=lambda slices: round(cycles_of_static_rows(slices), 6))]

        def cycles_of_a_row(slices: int) -> float:
            height = min(self._most_rows(slices), self.tuning.most_symbolic_rows)
            tiles = _iteration_sizes(vectors, slices)
            decoding = sum(
                step.instructions for step in self.decoding if vector_axis in step.variables
            )
            steps = (self._step_cycles(n * height, n + height, n * decoding) * k for n, k in tiles)
            return sum(steps) / height

        return [min(range(min(self.registers // 8, vectors), 0, -1), key=cycles_of_a_row)]

    def _step_cycles(self, products: float, loads: float, decoding: float) -> float:
        """A step is bound by its arithmetic, its loads or the accumulators' latency."""
        arithmetic = products * self.product_cost + decoding * self.target.decoding_cost
        return max(arithmetic, loads, self.tuning.accumulators_to_hide_latency) + loads / 8

    def _unroll_count(self, variable: SSAValue, most: int) -> int:
        """A symbolic extent is evened out at run time, with code for each height."""
        extent = extent_of(variable)
        if type(extent) is int:
            return _balanced(extent, most)
        return max(min(most, self.tuning.most_symbolic_rows), 1)

    def _most_rows(self, slices: int) -> int:
        most = min((self.free_registers - slices) // slices, self.tuning.most_rows)
        return min(most, self._rows_without_conflict()) if self.decoding else most

    def _rows_without_conflict(self) -> int:
        """Decoding favours tall tiles, whose rows evict each other if they share a set of L1."""
        sets = (
            self.tuning.set_bytes // gcd(int(load[v] * size), self.tuning.set_bytes)
            for load, size, is_weight in zip(self.loads, self.item_bytes, self.invariant)
            for v in self.kernel.variables
            if load[v] and not is_weight
        )
        return self.tuning.rows_in_a_set * min(sets, default=self.tuning.most_rows)

    def _most_slices(self, rows: Sequence[SSAValue]) -> int:
        """How many vectors wide a tile may be. A short one needs more of them to hide latency."""
        usual = self.registers // 8
        height = max(
            (_balanced(likely_extent(row), self._most_rows(usual)) for row in rows), default=1
        )
        fitting = self.free_registers // (height + 1) if rows else self.free_registers
        wanted = ceil(self.tuning.accumulators_to_hide_latency / height)
        if packed_fields(self.reduction):
            # Each vector also keeps its bytes and its total over the groups in registers.
            fitting = min(fitting, self.registers // 4)
        return max(usual, min(fitting, wanted, self.tuning.most_vectors))

    def _epilogue_cycles(self, vector_axis: SSAValue, unroll: dict[SSAValue, int]) -> float:
        """The cost of the strided accesses that follow the reduction."""
        return self.outputs * sum(
            self.tuning.transposed_in_tile
            if any(access[row] == 1 for row in unroll)
            else self.tuning.scattered_element
            for access in self.epilogue
            if abs(access[vector_axis]) > 1
        )

    def _packing_cycles(self, number: int, vector_axis: SSAValue) -> float:
        load = self.loads[number]
        if load[vector_axis] == 1:
            each = 2 / self.width
        elif any(
            factor == 1 and likely_extent(v) >= self.width for v, factor in load.terms.items()
        ):
            each = self.tuning.transposed_element
        else:
            each = self.tuning.strided_element
        if self.invariant[number]:
            each *= self.tuning.hoisted_factor
        elif likely_points(load.terms) * self.item_bytes[number] > self.target.last_cache_bytes:
            each += self.tuning.uncached_element
        return likely_points(load.terms) * each

    def _gathering_cycles(self, plan: DotPlan) -> float:
        """The cost of making the points of a dot instruction adjacent in its shared operand."""
        load = self.loads[plan.shared]
        if load[plan.variable] == 1 or self.invariant[plan.shared]:
            return 0
        return likely_points(load.terms) * self.tuning.strided_element

    def _wants_packing(self, number: int, vector_axis: SSAValue, slices: int) -> bool:
        load = self.loads[number]
        if self.dot:
            return number != self.dot.shared
        size = likely_points(load.terms) * self.item_bytes[number]
        if not load[vector_axis]:
            # Read down its columns, a large operand takes a cache line for every few elements.
            steps = [abs(load[v]) for v in self.reduction.variables if load[v]]
            is_columns = len(steps) == 1 and steps[0] >= self.tuning.column_stride
            panels = likely_extent(vector_axis) // (slices * self.width)
            has_many_panels = panels >= self.tuning.least_panels_to_pack
            return is_columns and has_many_panels and size > self.target.l2_resident_bytes
        if load[vector_axis] != 1:
            return True
        # The rows of a wide operand lie so far apart that they compete for the same cache sets.
        reuse = likely_points(v for v in self.kernel.variables if not load[v])
        is_wide = likely_extent(vector_axis) > slices * self.width
        is_reused = reuse >= self.tuning.least_reuse_to_pack
        return is_wide and is_reused and (self.invariant[number] or size > self.target.panel_bytes)

    def _dot_products(self, vector_axis: SSAValue) -> Candidate:
        sharing = [v for v in self.kernel.variables if not all(load[v] for load in self.loads)][-2:]
        unroll: dict[SSAValue, int] = {}
        for variable in sharing:
            rows = self.tuning.dot_product_rows // len(sharing)
            most = min(self.registers * 3 // 4 // prod(unroll.values()), rows)
            unroll[variable] = self._unroll_count(variable, most)
        cost = self._cycles(vector_axis, 1, unroll) + self.outputs * self.tuning.horizontal_sum
        lanes = at_most(self.width, extent_of(vector_axis))
        return Candidate(cost, vector_axis, lanes, unroll, self.widened)
