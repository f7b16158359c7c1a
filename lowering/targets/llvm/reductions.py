"""The reductions of a kernel, with their totals in vector registers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from xdsl.ir import Block, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop.schedules import Mask
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, i64
from msir.lowering.targets.llvm.dots import accumulate_dot, dot_operand, match_dot
from msir.lowering.targets.llvm.jam import Point, Slice
from msir.lowering.targets.llvm.loops import LoopPrinter, State


def _lanes(point: Point) -> int:
    return max((part.lanes for part in point.values()), default=1)


class ReductionPrinter(LoopPrinter, ABC):
    @abstractmethod
    def _evaluate(self, block: Block) -> None:
        """Print the loops and stores of `block`."""

    @contextmanager
    def _parked(self, totals: Sequence[SSAValue], op: loop.Reduce) -> Iterator[None]:
        """Keep earlier tiles of totals on the stack while `op` runs, if registers are short.

        LLVM would keep some of them in registers, and spill the accumulators of `op` instead.
        """
        inside = {value for inner in op.walk() for value in inner.operands}
        b = self._b

        def points(value: SSAValue) -> list[Point]:
            return list(self._points(self._needs[value]))

        keys = [self._key(x, point) for x in totals if x not in inside for point in points(x)]
        if len(keys) + len(points(op.result)) <= self._b.target.registers:
            keys = []
        slots = {key: b.stack_slot(self._known[key]) for key in keys}
        for key, slot in slots.items():
            b.do(f"store volatile {self._known[key]}, {slot}")
        yield
        for key, slot in slots.items():
            value = self._known[key]
            self._known[key] = b.let(f"load volatile {value.type}, {slot}", *value[1:])

    def _reduce(self, op: loop.Reduce) -> None:
        points = list(
            self._points(sorted(self._needs[op.result], key=lambda v: self._slices[v][0].lanes))
        )
        with self._local_values():
            if op.skips_masked and (mask := op.mask()):
                dtype = loop.dtype_of(op.result)
                unused = [arithmetic.literal(0, dtype, _lanes(point)) for point in points]
                compute = partial(self._totals, op, points)
                totals = self._b.choose_all(self._keeps_any(mask), compute, lambda: unused)
            else:
                totals = self._totals(op, points)
        self._known.update(zip((self._key(op.result, point) for point in points), totals))

    def _keeps_any(self, mask: Mask) -> Value:
        """Whether any of the jammed points needs what `mask` may discard."""
        b, by_lanes = self._b, dict[int, Value]()
        for point in self._points(self._needs[mask.condition]):
            kept = b.op("icmp eq", self._value(mask.condition, point), mask.keeps)
            for part in point.values():
                kept = b.op("and", kept, part.mask) if part.is_partial else kept
            earlier = by_lanes.get(kept.lanes)
            by_lanes[kept.lanes] = b.op("or", earlier, kept) if earlier else kept
        return reduce(partial(b.op, "or"), map(b.any, by_lanes.values()))

    def _totals(self, op: loop.Reduce, points: Sequence[Point]) -> list[Value]:
        b, dtype = self._b, loop.dtype_of(op.result)
        vector_axis = op.variables[-1] if op.lanes > 1 and op.extents[-1] else None
        width = self._width(op) if vector_axis else 1
        shares = -(-op.filled_lanes // width) if vector_axis else 1
        neutral = loop.identity(op.combine, dtype)

        def accumulate(state: State) -> State:
            self._evaluate(op.body)
            if op.dot > 1:
                return self._dot_step(op, points, state)
            totals = list(state)
            for number, point in enumerate(points):
                for share, part in enumerate(
                    self._slices[vector_axis] if vector_axis else [Slice(0)]
                ):
                    total = totals[number * shares + share]
                    updated = self._combine(
                        op, total, point | {vector_axis: part} if vector_axis else point
                    )
                    if part.is_partial:
                        updated = b.select(part.mask, updated, total)
                    totals[number * shares + share] = updated
            return totals

        def joined(parts: State) -> Value:
            total = reduce(lambda x, y: arithmetic.compute(b, op.combine, dtype, [x, y]), parts)
            while vector_axis and total.lanes > 1:
                halves = range(total.lanes // 2), range(total.lanes // 2, total.lanes)
                total = arithmetic.compute(
                    b, op.combine, dtype, [b.shuffle(total, half) for half in halves]
                )
            return total

        lanes = [max(width, _lanes(point)) for point in points]
        initial = [arithmetic.literal(neutral, dtype, n) for n in lanes for _ in range(shares)]
        if op.dot > 1:
            self._bases[op.variables[-1]] = i64(0)
            self._slices[op.variables[-1]] = [*map(Slice, range(op.dot))]
        totals = self._run(op, 0, initial, accumulate)
        return [joined(totals[at : at + shares]) for at in range(0, len(totals), shares)]

    def _dot_step(self, op: loop.Reduce, points: Sequence[Point], totals: State) -> State:
        """Combine all the points of the last variable into each total."""
        b, last = self._b, op.variables[-1]
        found = match_dot(op, totals[0].lanes, self._b.target)
        if found is None or any(total.lanes != totals[0].lanes for total in totals):
            for part in self._slices[last]:
                totals = [self._combine(op, x, at | {last: part}) for x, at in zip(totals, points)]
            return totals

        def operand(load: loop.Load, taken: t.DType, point: Point) -> Value:
            def read() -> Value:
                groups = b.splat(self._groups(load, point, op.dot), totals[0].lanes)
                return dot_operand(b, groups, loop.dtype_of(load.result), taken)

            return self._once((taken, self._key(load.result, point)), read)

        return [
            accumulate_dot(
                b,
                found.dot,
                total,
                *map(
                    partial(operand, point=at | {last: Slice(0)}), found.loads, found.dot.operands
                ),
            )
            for total, at in zip(totals, points)
        ]

    def _combine(self, op: loop.Reduce, total: Value, point: Point) -> Value:
        dtype, term = loop.dtype_of(op.result), op.term.owner
        can_fuse = op.combine == "add" and dtype in (t.F32, t.F64)
        if can_fuse and isinstance(term, loop.ARITHMETIC["mul"]):
            factors = [self._value(factor, point) for factor in term.operands]
            return self._b.intrinsic("fmuladd", *factors, total)
        return arithmetic.compute(self._b, op.combine, dtype, [total, self._value(op.term, point)])
