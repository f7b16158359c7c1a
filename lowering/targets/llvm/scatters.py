"""`loop.scatter`. Each row of the target belongs to one thread, which applies its updates in order.

So the result is that of a serial loop, whatever the number of threads.
"""

from typing import NamedTuple

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import identical
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, i64
from msir.lowering.targets.llvm.routines import HOST, Routine, State

_BATCH = 256
"""A thread lists its own among this many updates, without a branch, and then applies them."""
_GOLDEN = 0x9E3779B1
"""Fibonacci hashing spreads rows over the threads even if the busy ones are neighbours."""


class _Frame(NamedTuple):
    updates: Value
    rows: Value
    target: Value
    count: Value
    height: Value
    width: Value
    owners: Value = i64(1)


def print_scatter(r: Routine, op: loop.Scatter, updates: Value, rows: Value, target: Value) -> None:
    _Scatter(op).print(r, updates, rows, target)


class _Scatter:
    def __init__(self, op: loop.Scatter) -> None:
        self._count = spec_of(op.operands[1].type).size
        (self._height, self._width), self._dtype = spec_of(op.operands[2].type)
        self._combine, self._element = op.string("combine"), arithmetic.memory_type(self._dtype)

    def print(self, r: Routine, updates: Value, rows: Value, target: Value) -> None:
        extents = self._count, self._height, self._width
        frame = _Frame._make([updates, rows, target, *map(r.number, extents), i64(1)])
        # Finding its own updates costs a thread as much as applying short ones.
        is_wide = r.at_least(self._width * self._dtype.bits // 8, r.target.line_bytes)
        is_large = r.at_least(self._count * self._width, r.target.threading.least_work)

        def shared() -> None:
            threads = r.threads(HOST)
            r.share(HOST, True, threads, frame._replace(owners=threads), self._job)

        def serial(r: Routine, frame: _Frame) -> None:
            r.each(i64(0), frame.count, lambda number: self._apply(r, frame, number))

        # An empty target has no row to clamp to.
        r.when(
            r.at_least(self._height, 1),
            lambda: r.when(r.both(is_wide, is_large), shared, lambda: r.invoke(frame, serial)),
        )

    def _row(self, r: Routine, frame: _Frame, number: Value) -> Value:
        wanted = r.intrinsic("smax", r.get(frame.rows, "i64", number), 0)
        return r.intrinsic("smin", wanted, r.op("sub", frame.height, 1))

    def _apply(self, r: Routine, frame: _Frame, number: Value) -> None:
        dtype, element, row = self._dtype, self._element, self._row(r, frame, number)
        source = r.offset(frame.updates, element, r.op("mul", number, frame.width))
        target = r.offset(frame.target, element, r.op("mul", row, frame.width))

        def update(column: Value, lanes: int) -> None:
            value = r.get(source, element, column, lanes)
            if self._combine != "set":
                pair = r.get(target, element, column, lanes), value
                operands = [arithmetic.from_memory(r, stored, dtype) for stored in pair]
                combined = arithmetic.compute(r, self._combine, dtype, operands)
                value = arithmetic.to_memory(r, combined, dtype)
            r.put(value, target, column)

        if identical(self._width, 1):
            update(i64(0), 1)
        else:
            r.each_vector(i64(0), frame.width, r.target.lanes(dtype.bits), update)

    def _job(self, r: Routine, frame: _Frame, first: Value, end: Value, _: Value) -> None:
        own = r.stack("i64", _BATCH)

        def note(number: Value, filled: Value) -> Value:
            hashed = r.op("and", r.op("mul", self._row(r, frame, number), _GOLDEN), 2**32 - 1)
            owner = r.op("lshr", r.op("mul", hashed, frame.owners), 32)
            is_own = r.op("icmp ult", r.op("sub", owner, first), r.op("sub", end, first))
            r.put(number, own, filled)
            return r.op("add", filled, r.convert("zext", is_own, "i64"))

        def run_batch(start: Value, state: State) -> State:
            stop = r.intrinsic("smin", r.op("add", start, _BATCH), frame.count)
            filled = r.fold(start, stop, i64(0), note)
            r.each(i64(0), filled, lambda at: self._apply(r, frame, r.get(own, "i64", at)))
            return state

        r.repeat_if_any(i64(0), frame.count, _BATCH, [], run_batch)
