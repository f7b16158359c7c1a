"""`loop-tile`: register tiles for matrix products, convolutions and all that is like them.

Such a kernel is a reduction in which some load ignores some parallel variable. Unrolling that
variable lets one load serve many accumulators. Costs are estimates in cycles.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, prod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Spec, buffer_type, spec_of
from msir.dialects.loop import Linear, extent_of, points
from msir.lowering.loop_passes.coalesce import coalesce
from msir.lowering.loop_passes.hoist import is_steady
from msir.lowering.loop_passes.restructure import (
    VectorPass,
    inner_loops,
    insert_before,
    is_scheduled,
    reordered,
    split,
)
from msir.lowering.targets.llvm.kernels import vector_lanes
from msir.lowering.targets.target import Vectors

_MOST_ROWS = 12
_MOST_PIECES = 8
_ACCUMULATORS_TO_HIDE_LATENCY = 10
_STRIDED_ELEMENT = 1.5
_SCATTERED_ELEMENT = 6
_TRANSPOSED_ELEMENT = 0.4
_TRANSPOSED_IN_A_TILE = 1.5
_UNCACHED_ELEMENT = 2
"""Writing an element to main memory, and reading it back."""
_LAST_CACHE_BYTES = 16 << 20
_HORIZONTAL_SUM = 6
_HOISTED = 0.1
"""A copy that is made once still takes memory, and time in the first call."""
_UNCACHED_PANEL = 1.2
_CACHED_BYTES = 256 << 10
"""An operand of this size stays in the second-level cache beside the rest."""


class Tile(VectorPass):
    """Give contractions a register tile, and pack the operands that it reads as vectors."""

    name = "loop-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            if is_scheduled(kernel) or not is_contraction(kernel):
                continue
            if options := list(_Options(kernel, self.vectors)):
                _apply(kernel, min(options, key=lambda option: option.cost))


class Tiling(NamedTuple):
    cost: float
    across: SSAValue
    """The variable that lanes run over: a parallel one, or for dot products a reduced one."""
    lanes: int
    unroll: dict[SSAValue, int]
    packed: Sequence[int] = ()
    """Which of the reduction's loads read a packed copy."""


def _reduction(kernel: loop.Loop) -> loop.Reduce:
    (reduction,) = inner_loops(kernel)
    assert isinstance(reduction, loop.Reduce)
    return reduction


def is_contraction(kernel: loop.Parallel) -> bool:
    nested = inner_loops(kernel)
    if len(nested) != 1 or not isinstance(nested[0], loop.Reduce) or inner_loops(nested[0]):
        return False
    loads = loop.accesses(nested[0])
    return (
        0 not in (*kernel.extents, *nested[0].extents)
        and len(loads) > 1
        and not any(load.is_computed for load in loads)
        and any(not load.offset[variable] for load in loads for variable in kernel.variables)
    )


def _balanced(extent: int, most: int) -> int:
    """The step of at most `most` that leaves the fullest last trip."""
    return ceil(extent / ceil(extent / max(most, 1)))


def _trips(extent: int, step: int) -> list[tuple[int, int]]:
    """The sizes of a loop's trips, each with how many there are."""
    return [(step, extent // step), (extent % step, extent % step > 0)]


class _Options:
    def __init__(self, kernel: loop.Parallel, vectors: Vectors) -> None:
        self.kernel, self.reduction, self.registers = kernel, _reduction(kernel), vectors.registers
        # One register holds a row's element, and without FMA another holds its product.
        self.free_registers = vectors.registers - (1 if vectors.has_fma else 2)
        self.width = vector_lanes(kernel, vectors)
        self.loads = [load.offset for load in loop.accesses(self.reduction)]
        self.steady = [is_steady(load.buffer, kernel) for load in loop.accesses(self.reduction)]
        self.epilogue = [op.offset for op in kernel.body.ops if isinstance(op, loop.Access)]
        self.item_bytes = loop.dtype_of(self.reduction.result).bits // 8
        self.outputs = points(kernel.variables)

    def __iter__(self) -> Iterator[Tiling]:
        for across in self.kernel.variables:
            yield from self._outer_products(across)
        for across in self.reduction.variables:
            if all(load[across] in (0, 1) for load in self.loads):
                yield self._dot_products(across)

    def _cycles(self, across: SSAValue, pieces: int, unroll: dict[SSAValue, int]) -> float:
        """Each step waits for the slowest of its multiplications, its loads and their latency."""
        whole, total = {across: pieces, **unroll}, 0.0
        sizes = [
            _trips(ceil(extent_of(v) / (self.width if v is across else 1)), count)
            for v, count in whole.items()
        ]
        for shape in product(*sizes):
            tile = {variable: size for variable, (size, _) in zip(whole, shape)}
            loads = sum(prod(size for v, size in tile.items() if load[v]) for load in self.loads)
            cycles = max(prod(tile.values()), loads, _ACCUMULATORS_TO_HIDE_LATENCY) + loads / 8
            total += cycles * prod(trips for _, trips in shape)
        return total * self.outputs * points(self.reduction.variables) / points(whole)

    def _outer_products(self, across: SSAValue) -> Iterator[Tiling]:
        extent = extent_of(across)
        vectors = [load for load in self.loads if load[across]]
        rows: list[SSAValue] = [
            v
            for v in self.kernel.variables
            if v is not across and not all(load[v] for load in vectors)
        ]
        depth = sum(points(v for v in self.reduction.variables if load[v]) for load in vectors)
        for pieces in range(min(self._most_pieces(rows), ceil(extent / self.width)), 0, -1):
            lanes = pieces * self.width
            packed = [n for n in range(len(self.loads)) if self._wants_packing(n, across, pieces)]
            is_spilling = rows and depth * lanes * self.item_bytes > 2.5 * _CACHED_BYTES
            packing = sum(self._packing_cycles(n, across) for n in packed)
            most = self._most_rows(pieces)
            for unroll in [{row: _balanced(extent_of(row), most)} for row in rows[::-1]] or [{}]:
                cost = self._cycles(across, pieces, unroll) * (
                    _UNCACHED_PANEL if is_spilling else 1
                )
                cost += packing + self._epilogue_cycles(across, unroll)
                yield Tiling(cost, across, min(lanes, extent), unroll, packed)

    def _most_rows(self, pieces: int) -> int:
        return min((self.free_registers - pieces) // pieces, _MOST_ROWS)

    def _most_pieces(self, rows: Sequence[SSAValue]) -> int:
        """How many vectors wide a tile may be. A short one needs more of them to hide latency."""
        usual = self.registers // 8
        height = max((_balanced(extent_of(row), self._most_rows(usual)) for row in rows), default=1)
        fitting = self.free_registers // (height + 1) if rows else self.free_registers
        wanted = ceil(_ACCUMULATORS_TO_HIDE_LATENCY / height)
        return max(usual, min(fitting, wanted, _MOST_PIECES))

    def _epilogue_cycles(self, across: SSAValue, unroll: dict[SSAValue, int]) -> float:
        """What it costs that the lanes of the accesses after the reduction lie apart."""
        return self.outputs * sum(
            _TRANSPOSED_IN_A_TILE if any(access[row] == 1 for row in unroll) else _SCATTERED_ELEMENT
            for access in self.epilogue
            if abs(access[across]) > 1
        )

    def _packing_cycles(self, number: int, across: SSAValue) -> float:
        load = self.loads[number]
        if load[across] == 1:
            each = 2 / self.width
        elif any(factor == 1 and extent_of(v) >= self.width for v, factor in load.terms.items()):
            each = _TRANSPOSED_ELEMENT
        else:
            each = _STRIDED_ELEMENT
        if self.steady[number]:
            each *= _HOISTED
        elif points(load.terms) * self.item_bytes > _LAST_CACHE_BYTES:
            each += _UNCACHED_ELEMENT
        return points(load.terms) * each

    def _wants_packing(self, number: int, across: SSAValue, pieces: int) -> bool:
        load = self.loads[number]
        size = points(load.terms) * self.item_bytes
        if not load[across]:
            # Read down its columns, a large operand takes a cache line for every few elements.
            steps = [abs(load[v]) for v in self.reduction.variables if load[v]]
            is_columns = len(steps) == 1 and steps[0] >= 128
            has_many_panels = extent_of(across) >= 4 * pieces * self.width
            return is_columns and has_many_panels and size > 2 * _CACHED_BYTES
        if load[across] != 1:
            return True
        # The rows of a wide operand lie so far apart that they compete for the same cache sets.
        reuse = points(v for v in self.kernel.variables if not load[v])
        is_wide = extent_of(across) > pieces * self.width
        return is_wide and reuse >= 32 and (self.steady[number] or size > _CACHED_BYTES)

    def _dot_products(self, across: SSAValue) -> Tiling:
        sharing = [v for v in self.kernel.variables if not all(load[v] for load in self.loads)][-2:]
        unroll: dict[SSAValue, int] = {}
        for variable in sharing:
            most = min(self.registers // 2 // prod(unroll.values()), 4 if len(sharing) > 1 else 8)
            unroll[variable] = _balanced(extent_of(variable), most)
        cost = self._cycles(across, 1, unroll) + self.outputs * _HORIZONTAL_SUM
        return Tiling(cost, across, min(self.width, extent_of(across)), unroll)


def _apply(kernel: loop.Parallel, tiling: Tiling) -> None:
    reduction = _reduction(kernel)
    unroll = [tiling.unroll.get(variable, 1) for variable in kernel.variables]
    if tiling.across in reduction.variables:
        order = sorted(reduction.variables, key=lambda variable: variable is tiling.across)
        reordered(reduction, order).schedule(lanes=tiling.lanes)
        kernel.schedule(unroll=unroll)
        return
    unpacked = [
        load.offset for n, load in enumerate(loop.accesses(reduction)) if n not in tiling.packed
    ]
    reordered(
        reduction,
        sorted(reduction.variables, key=lambda v: [-abs(offset[v]) for offset in unpacked]),
    )
    axis = kernel.variables.index(tiling.across)
    if kernel.extents[axis] <= tiling.lanes:
        return _finish(kernel, axis, None, unroll, tiling.packed)
    whole, tail = split(kernel, axis, tiling.lanes)
    _finish(whole, axis + 1, axis, [*unroll[:axis], 1, *unroll[axis:]], tiling.packed)
    if tail is not None:
        _finish(tail, axis, None, unroll, tiling.packed)


def _finish(
    kernel: loop.Parallel,
    axis: int,
    panel_axis: int | None,
    unroll: Sequence[int],
    packed: Sequence[int],
) -> None:
    """Order the loops so that a panel of the vector operand is used up while it is in cache."""
    across = kernel.variables[axis]
    counts = dict(zip(kernel.variables, unroll))
    vectors = [load for load in loop.accesses(_reduction(kernel)) if load.offset[across]]
    bits = sum(points(load.offset.terms) * loop.dtype_of(load.result).bits for load in vectors)
    fits = bits // 8 <= _CACHED_BYTES

    def place(variable: SSAValue) -> int:
        if variable is across:
            return 4
        if panel_axis is not None and variable is kernel.variables[panel_axis]:
            return 3 if fits else 1
        return 0 if all(load.offset[variable] for load in vectors) else 2

    order = sorted(kernel.variables, key=place)
    unroll = [counts[variable] for variable in order]
    kernel = reordered(kernel, order)
    kernel.schedule(unroll=unroll, lanes=kernel.extents[-1])
    loads = loop.accesses(_reduction(kernel))
    for number in packed:
        _pack(kernel, loads[number])
    coalesce(_reduction(kernel))


def _pack(kernel: loop.Parallel, load: loop.Access) -> None:
    """Copy what `load` reads, beforehand, into the order in which it reads it."""
    *outer, across = kernel.variables
    variables = [v for v in (*outer, *_reduction(kernel).variables, across) if load.offset[v]]
    spec = Spec(tuple(map(extent_of, variables)), spec_of(load.buffer.type).dtype)
    panel = insert_before(kernel, loop.Alloc.of((), buffer_type(spec))).result
    packing = insert_before(kernel, loop.Parallel.over(spec.shape))
    index = [Linear.of(variable) for variable in packing.variables]
    renamed = dict(zip(variables, index))
    read = loop.Load.at(
        [load.buffer],
        [subscript.substitute(renamed) for subscript in load.subscripts],
        load.result.type,
    )
    write = loop.Store.at([panel, read.result], index)
    read.location = write.location = load.location
    packing.body.add_ops([read, write])
    load.operands[0] = panel
    load.subscripts = [Linear.of(variable) for variable in variables]
