"""`loop.sort`. Elements become integer keys that compare alike, and `radix` orders those.

For a few of many, a row is compared with a threshold, a vector at a time. What passes collects in
a short list. When that is full it is sorted and cut, which tightens the threshold.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import known_at_most, maximum
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Operand, Value, constant, i64, vector
from msir.lowering.targets.llvm.radix import PADDING, TABLE_WORDS, Items, RadixSort, chunk_count
from msir.lowering.targets.llvm.routines import HOST, Condition, Routine, State

WithMemory = Callable[[Value, Callable[[Value], object]], None]
"""Runs a function on the address of so many bytes, which last until it returns."""

_GROUP = 32
"""How many elements one branch tests against the threshold."""


class _Rows(NamedTuple):
    source: Value
    order: Value
    length: Value
    limit: Value
    memory: Value
    capacity: Value
    """How many items each array of a thread's memory holds."""
    stride: Value = i64(0)
    """The bytes of one thread's memory."""
    chunks: Value = i64(1)
    """Into how many parts each row is cut. Each part has `limit` results of its own."""


class _Candidates(NamedTuple):
    row: Value
    positions: Value
    filled: Value
    order: Value
    limit: Value
    memory: Value
    capacity: Value


def print_sort(
    r: Routine, op: loop.Sort, source: Value, order: Value, with_memory: WithMemory
) -> None:
    _Sort(r, op, with_memory).print(source, order)


class _Sort:
    def __init__(self, r: Routine, op: loop.Sort, with_memory: WithMemory) -> None:
        keys, order = (spec_of(buffer.type) for buffer in op.operands)
        self._r, self._with_memory, self._tuning = r, with_memory, r.target.ordering
        self._dtype, self._descending = keys.dtype, op.descending
        self._rows, self._length, self._count = (
            prod(keys.shape[:-1]),
            keys.shape[-1],
            order.shape[-1],
        )
        self._element = f"i{keys.dtype.bits}"
        self._radix = RadixSort(
            f"i{max(keys.dtype.bits, 32)}", "i32" if known_at_most(self._length, 2**31) else "i64"
        )
        self._sizes = [int(element[1:]) // 8 for element in self._radix * 2]
        self._most_candidates = self._count + maximum(self._count, self._tuning.least_candidates)

    def print(self, source: Value, order: Value) -> None:
        r = self._r
        rows = _Rows(source, order, r.number(self._length), r.number(self._count), i64(0), i64(0))
        is_selective = r.at_least(self._length, 2 * self._most_candidates + _GROUP)
        r.when(
            r.at_least(self._rows * self._count, 1),
            lambda: r.when(is_selective, partial(self._select, rows), partial(self._sort, rows)),
        )

    def _key(self, r: Routine, row: Value, at: Value, lanes: int = 1) -> Value:
        """Both zeros get one key, and so do all NaNs, above that of infinity."""
        dtype, key = self._dtype, self._radix.key
        bits, sign = r.get(row, self._element, at, lanes), -(1 << dtype.bits - 1)
        if dtype.is_float:
            infinity = int(np.array(np.inf, dtype.numpy).view(f"i{dtype.bits // 8}"))
            bits = r.convert("sext", bits, key)
            size = r.intrinsic("smin", r.op("and", bits, ~sign), infinity + 1)
            bits = r.select(r.op("icmp sle", bits, sign + infinity), r.op("sub", 0, size), size)
        elif dtype is t.BOOL:
            bits = r.convert("zext", arithmetic.from_memory(r, bits, dtype), key)
        else:
            signed = r.op("xor", bits, sign) if dtype.kind == "unsigned" else bits
            bits = r.convert("sext", signed, key)
        return r.op("xor", bits, -1) if self._descending else bits

    def _arrays(self, r: Routine, memory: Value, capacity: Value) -> list[Value]:
        """The four arrays of `Items`, and one for candidates."""
        starts = accumulate(self._sizes, initial=0)
        return [r.offset(memory, "i8", r.op("mul", capacity, start)) for start in starts]

    def _own(self, r: Routine, rows: _Rows, thread: Value) -> Value:
        return r.offset(rows.memory, "i8", r.op("mul", rows.stride, thread))

    def _reserve(
        self,
        rows: _Rows,
        items: Value,
        parts: Value,
        body: Callable[[_Rows], object],
        *,
        selects: bool = False,
        words: Operand = 0,
    ) -> None:
        """Run `body` with memory for `parts` sets of arrays, and so many `words` after them."""
        r = self._r
        capacity = r.op("and", r.op("add", items, PADDING + 15), -16)
        stride = r.op("mul", capacity, sum(self._sizes) + 8 * selects)
        self._with_memory(
            r.op("add", r.op("mul", stride, parts), r.op("mul", i64(8), words)),
            lambda memory: body(rows._replace(memory=memory, capacity=capacity, stride=stride)),
        )

    def _row(self, r: Routine, rows: _Rows, number: Value) -> _Rows:
        return rows._replace(
            source=r.offset(rows.source, self._element, r.op("mul", number, rows.length)),
            order=r.offset(rows.order, "i64", r.op("mul", number, rows.limit)),
        )

    def _items(self, r: Routine, row: _Rows) -> Items:
        arrays = self._arrays(r, row.memory, row.capacity)[:4]
        return Items._make([*arrays, row.order, row.length, row.limit])

    def _encode(self, r: Routine, row: _Rows, start: Value, stop: Value) -> None:
        items, position = self._items(r, row), self._radix.position

        def encode(at: Value, lanes: int) -> None:
            r.put(self._key(r, row.source, at, lanes), items.keys, at)
            first = r.convert("trunc", at, position)
            places = r.op("add", first, vector(range(lanes), position)) if lanes > 1 else first
            r.put(places, items.positions, at)

        r.each_vector(start, stop, r.target.lanes(self._dtype.bits), encode)

    def _is_worth_threads(self, work: int) -> Condition:
        return self._r.at_least(work, self._r.target.threading.least_work)

    def _sort(self, rows: _Rows) -> None:
        r, count = self._r, self._r.number(self._rows)

        def job(r: Routine, rows: _Rows, first: Value, end: Value, thread: Value) -> None:
            def sort_row(number: Value) -> None:
                row = self._row(r, rows, number)._replace(memory=self._own(r, rows, thread))
                self._encode(r, row, i64(0), rows.length)
                self._radix.run(r, self._items(r, row))

            r.each(first, end, sort_row)

        def row_by_thread() -> None:
            work = self._rows * self._length * self._tuning.work_of_key
            is_shared = r.both(r.at_least(self._rows, 2), self._is_worth_threads(work))
            threads = r.threads(HOST, is_shared)
            self._reserve(
                rows,
                rows.length,
                threads,
                lambda x: r.share(HOST, is_shared, count, x, job),
            )

        def share_row(rows: _Rows, number: Value) -> None:
            row = self._row(r, rows, number)
            r.share(HOST, True, row.length, row, lambda r, x, a, b, _: self._encode(r, x, a, b))
            self._radix.run_shared(r, self._items(r, row), HOST, self._own(r, row, i64(1)))

        def row_after_row() -> None:
            tables = r.op("mul", chunk_count(r, HOST), TABLE_WORDS)
            self._reserve(
                rows,
                rows.length,
                i64(1),
                lambda x: r.each(i64(0), count, partial(share_row, x)),
                words=tables,
            )

        is_long = r.at_least(self._length, self._tuning.least_shared_sort)
        r.when(is_long, row_after_row, row_by_thread)

    def _cut(self, r: Routine, found: _Candidates) -> None:
        """Put the best `limit` of the candidates in order."""
        arrays, radix = self._arrays(r, found.memory, found.capacity)[:4], self._radix
        items = Items._make([*arrays, found.order, found.filled, found.limit])

        def fetch(at: Value) -> None:
            position = r.get(found.positions, "i64", at)
            r.put(self._key(r, found.row, position), items.keys, at)
            r.put(r.convert("trunc", position, radix.position), items.positions, at)

        r.each(i64(0), found.filled, fetch)
        radix.run(r, items)

    def _filter(self, r: Routine, found: _Candidates, start: Value, stop: Value) -> None:
        """Select from a range that has at least `limit` elements.

        An element that only equals the threshold comes after enough others, so it is dropped.
        """
        most = r.op(
            "add", found.limit, r.intrinsic("smax", found.limit, self._tuning.least_candidates)
        )

        def append(position: Value, filled: Value) -> Value:
            r.put(position, found.positions, filled)
            return r.op("add", filled, 1)

        def tighten(filled: Value) -> State:
            r.invoke(found._replace(filled=filled, order=found.positions), self._cut)
            last = r.get(found.positions, "i64", r.op("sub", found.limit, 1))
            return [found.limit, self._key(r, found.row, last)]

        def collect(first: Value, passes: Value, state: State) -> State:
            def take_lowest(at: Value, flags: Value) -> Value:
                lane = r.call("llvm.cttz.i64", [flags, constant(1, "i1")], "i64")
                r.put(r.op("add", first, lane), found.positions, at)
                return r.op("and", flags, r.op("sub", flags, 1))

            flags = r.convert("zext", r.let(f"bitcast {passes} to i{_GROUP}", f"i{_GROUP}"), "i64")
            filled = r.op("add", state[0], r.intrinsic("ctpop", flags))
            r.fold(state[0], filled, flags, take_lowest)
            is_full = r.op("icmp sge", filled, most)
            return r.choose_all(is_full, lambda: tighten(filled), lambda: [filled, state[1]])

        def test(first: Value, state: State) -> State:
            passes = r.op("icmp slt", self._key(r, found.row, first, _GROUP), state[1])
            return r.choose_all(r.any(passes), lambda: collect(first, passes, state), lambda: state)

        opened = r.op("add", start, most)
        state = tighten(r.fold(start, opened, i64(0), append))
        middle = r.whole_vectors(opened, stop, _GROUP)
        filled = r.repeat_if_any(opened, middle, _GROUP, state, test)[0]
        r.invoke(found._replace(filled=r.fold(middle, stop, filled, append)), self._cut)

    def _candidates(self, r: Routine, rows: _Rows, number: Value, thread: Value) -> _Candidates:
        row, memory = self._row(r, rows, number), self._own(r, rows, thread)
        positions = self._arrays(r, memory, rows.capacity)[4]
        return _Candidates(
            row.source, positions, i64(0), row.order, rows.limit, memory, rows.capacity
        )

    def _select_job(self, r: Routine, rows: _Rows, first: Value, end: Value, thread: Value) -> None:
        def select(task: Value) -> None:
            found = self._candidates(r, rows, r.op("udiv", task, rows.chunks), thread)
            order = r.offset(rows.order, "i64", r.op("mul", task, rows.limit))
            bounds = r.part(rows.length, rows.chunks, r.op("urem", task, rows.chunks))
            self._filter(r, found._replace(order=order), *bounds)

        r.each(first, end, select)

    def _select(self, rows: _Rows) -> None:
        """A few long rows are cut into chunks, whose winners are the candidates of a last round."""
        r, tuning, count = self._r, self._tuning, self._r.number(self._rows)
        most = r.number(self._most_candidates + _GROUP)

        def row_by_thread() -> None:
            work = self._rows * (self._length + self._most_candidates * tuning.work_of_key)
            is_shared = r.both(r.at_least(self._rows, 2), self._is_worth_threads(work))
            self._reserve(
                rows,
                most,
                r.threads(HOST, is_shared),
                lambda x: r.share(HOST, is_shared, count, x, self._select_job),
                selects=True,
            )

        def in_chunks() -> None:
            threads, room = r.threads(HOST), r.op("udiv", rows.length, most)
            chunks = r.intrinsic("smin", threads, room)
            entries, tasks = r.op("mul", chunks, rows.limit), r.op("mul", chunks, count)

            def two_rounds(rows: _Rows) -> None:
                winners = self._own(r, rows, threads)
                first_round = rows._replace(order=winners, chunks=chunks)
                r.share(HOST, True, tasks, first_round, self._select_job)

                def decide(number: Value) -> None:
                    own = r.offset(winners, "i64", r.op("mul", number, entries))
                    found = self._candidates(r, rows, number, i64(0))
                    r.invoke(found._replace(positions=own, filled=entries), self._cut)

                r.each(i64(0), count, decide)

            items = r.intrinsic("smax", most, entries)
            self._reserve(
                rows, items, threads, two_rounds, selects=True, words=r.op("mul", entries, count)
            )

        is_long = r.at_least(self._length, tuning.least_shared_row)
        r.when(r.both(is_long, r.at_least(tuning.few_rows, self._rows)), in_chunks, row_by_thread)
