"""`loop.scatter`. Each row of the target belongs to one thread, which applies its updates in order.

So the result is that of a serial loop, whatever the number of threads.
"""

from functools import partial
from typing import NamedTuple

from msir.dialects import loop
from msir.dialects.dtypes import I64, spec_of
from msir.dialects.symbolic import estimate, identical
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, constant, i64
from msir.lowering.targets.llvm.routines import HOST, Routine, State

_BATCH = 256
"""How many updates a thread examines together, to find its own."""
_GOLDEN = 0x9E3779B1
_AHEAD = 8
"""How many updates lie between the prefetch of a row and its use."""


class _Frame(NamedTuple):
    updates: Value
    rows: Value
    target: Value
    size: Value
    height: Value
    width: Value
    owners: Value = i64(1)
    multiplier: Value = i64(0)
    """The owners divide the values of `row * multiplier`, in 32 bits, evenly among them."""


def print_scatter(r: Routine, op: loop.Scatter, updates: Value, rows: Value, target: Value) -> None:
    _Scatter(op).print(r, updates, rows, target)


class _Scatter:
    def __init__(self, op: loop.Scatter) -> None:
        (*batch, self._count), index = spec_of(op.operands[1].type)
        (*_, self._height, self._width), self._dtype = spec_of(op.operands[2].type)
        self._items, self._wraps = batch[0] if batch else None, op.wraps
        self._combine, self._element = op.string("combine"), arithmetic.memory_type(self._dtype)
        self._index, self._row_bytes = (
            arithmetic.memory_type(index),
            self._width * self._dtype.bits // 8,
        )

    def print(self, r: Routine, updates: Value, rows: Value, target: Value) -> None:
        frame = _Frame(
            updates, rows, target, *map(r.number, (self._count, self._height, self._width))
        )
        is_large = r.at_least(self._count * self._width, r.target.threading.least_work)
        # Threads that share a small target would pass its cache lines to and fro.
        is_spread = r.at_least(self._height * self._row_bytes, r.target.l1_bytes)

        def shared() -> None:
            # Fibonacci hashing balances long rows even if the busy ones are neighbours. Short rows
            # share cache lines, so a thread owns a range of them.
            is_wide = r.at_least(self._row_bytes, r.target.line_bytes)
            multiplier = r.pick(is_wide, i64(_GOLDEN), r.op("udiv", 2**32, frame.height))
            owned = frame._replace(owners=r.threads(HOST), multiplier=multiplier)
            r.share(HOST, True, owned.owners, owned, self._job)

        def by_items(items: int) -> None:
            work = items * self._count * self._width
            is_shared = r.at_least(work, r.target.threading.least_work)
            r.share(HOST, is_shared, r.number(items), frame, self._item_job)

        def by_rows() -> None:
            r.when(r.both(is_spread, is_large), shared, lambda: r.invoke(frame, self._apply_all))

        # An empty target has no row to clamp to.
        items = self._items
        r.when(r.at_least(self._height, 1), by_rows if items is None else partial(by_items, items))

    def _apply_all(self, r: Routine, frame: _Frame) -> None:
        r.each(i64(0), frame.size, partial(self._apply, r, frame))

    def _item_job(self, r: Routine, frame: _Frame, first: Value, end: Value, _: Value) -> None:
        def scatter(item: Value) -> None:
            start, top = r.op("mul", item, frame.size), r.op("mul", item, frame.height)
            own = frame._replace(
                updates=r.offset(frame.updates, self._element, r.op("mul", start, frame.width)),
                rows=r.offset(frame.rows, self._index, start),
                target=r.offset(frame.target, self._element, r.op("mul", top, frame.width)),
            )
            self._apply_all(r, own)

        r.each(first, end, scatter)

    def _row(self, r: Routine, frame: _Frame, number: Value, lanes: int = 1) -> Value:
        """A row of the target, in the type of the row numbers unless they wrap."""
        if self._wraps:
            wide = r.convert("sext", r.get(frame.rows, self._index, number, lanes), "i64")
            return arithmetic.compute(r, "floor_mod", I64, [wide, frame.height])
        last = r.intrinsic(
            "smin", r.op("sub", frame.height, 1), 2 ** (int(self._index[1:]) - 1) - 1
        )
        wanted = r.intrinsic("smax", r.get(frame.rows, self._index, number, lanes), 0)
        return r.intrinsic("smin", wanted, r.convert("trunc", last, self._index))

    def _places(self, r: Routine, frame: _Frame, number: Value) -> tuple[Value, Value]:
        """The addresses of an update, and of its row of the target."""
        row = r.convert("zext", self._row(r, frame, number), "i64")
        return (
            r.offset(frame.updates, self._element, r.op("mul", number, frame.width)),
            r.offset(frame.target, self._element, r.op("mul", row, frame.width)),
        )

    def _prefetch(self, r: Routine, frame: _Frame, number: Value) -> None:
        """The first lines of a row. The processor finds the rest of a long one by itself."""
        line = r.target.line_bytes
        for place in self._places(r, frame, number):
            for at in range(0, min(estimate(self._row_bytes), 4 * line), line):
                options = (constant(n, "i32") for n in (0, 3, 1))
                r.call("llvm.prefetch.p0", [r.offset(place, "i8", i64(at)), *options])

    def _apply(self, r: Routine, frame: _Frame, number: Value) -> None:
        dtype, element = self._dtype, self._element
        source, target = self._places(r, frame, number)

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
        own, multiplier = r.stack("i64", _BATCH), r.convert("trunc", frame.multiplier, "i32")
        low, high = (r.op("udiv", r.op("shl", at, 32), frame.owners) for at in (first, end))

        def hashed(number: Value, lanes: int = 1) -> Value:
            row = r.convert("trunc", self._row(r, frame, number, lanes), "i32")
            return r.op("mul", row, multiplier)

        def is_own(hash: Value) -> Value:
            distance = r.op("sub", r.convert("zext", hash, "i64"), low)
            return r.op("icmp ult", distance, r.op("sub", high, low))

        def note(number: Value, filled: Value) -> Value:
            r.put(number, own, filled)
            return r.op("add", filled, r.convert("zext", is_own(hashed(number)), "i64"))

        def apply_own(start: Value, stop: Value) -> None:
            filled = r.fold(start, stop, i64(0), note)

            def apply(at: Value) -> None:
                if estimate(self._row_bytes) >= r.target.line_bytes:
                    later = r.intrinsic("smin", r.op("add", at, _AHEAD), r.op("sub", filled, 1))
                    self._prefetch(r, frame, r.get(own, "i64", later))
                self._apply(r, frame, r.get(own, "i64", at))

            r.each(i64(0), filled, apply)

        def run_batch(start: Value, state: State) -> State:
            """Where rows rise with the updates, most batches belong to one thread."""
            stop = r.intrinsic("smin", r.op("add", start, _BATCH), frame.size)
            extremes = [
                (constant(neutral, "i32"), partial(r.intrinsic, name))
                for neutral, name in ((-1, "umin"), (0, "umax"))
            ]
            least, greatest = r.reduced(start, stop, 2 * r.target.lanes(32), hashed, extremes)
            has_any = r.op(
                "and",
                r.op("icmp ult", r.convert("zext", least, "i64"), high),
                r.op("icmp uge", r.convert("zext", greatest, "i64"), low),
            )
            r.branch(
                r.op("and", is_own(least), is_own(greatest)),
                lambda: r.each(start, stop, partial(self._apply, r, frame)),
                lambda: r.branch(has_any, partial(apply_own, start, stop)),
            )
            return state

        r.repeat_if_any(i64(0), frame.size, _BATCH, [], run_batch)
