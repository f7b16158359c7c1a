"""`loop.scan`: along rows by prefix sums within a register, and else with a lane for each column."""

from functools import partial
from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import identical, known_at_most
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, i64
from msir.lowering.targets.llvm.routines import HOST, Routine, State

_ROW_LANES = 8
"""The same on every machine, so that the order of a sum is too."""
_JAMMED_ROWS = 4
_CHUNKS = 16
"""The parts of a long row. They do not depend on the threads, so neither does the result."""
_MOST_COLUMNS, _LEAST_COLUMNS = 2048, 16
"""A block of columns keeps its totals in L1, and has cache lines of its own."""


class _Frame(NamedTuple):
    source: Value
    target: Value
    length: Value
    width: Value
    totals: Value = i64(0)
    """The total of each chunk of a long row."""
    blocks: Value = i64(1)
    """Into how many blocks the columns are cut."""


def print_scan(r: Routine, op: loop.Scan, source: Value, target: Value) -> None:
    _Scan(op).print(r, source, target)


class _Scan:
    def __init__(self, op: loop.Scan) -> None:
        self._shape, self._dtype = spec_of(op.operands[0].type)
        self._combine, self._reverse = op.string("combine"), op.reverse
        self._wide, self._element = op.accumulator, arithmetic.memory_type(self._dtype)
        # Rounding would let a reordered float64 sum of positive terms fall, and a reordered
        # product could overflow where the true one is 0.
        is_rounded = self._combine == "add" and self._dtype is t.F64
        is_short = known_at_most(self._shape[1], 2 * _ROW_LANES - 1)
        self._may_reorder = self._combine != "mul" and not is_rounded and not is_short
        is_float_sum = self._combine == "add" and self._dtype.is_float
        neutral = -0.0 if is_float_sum else loop.identity(self._combine, self._wide)
        self._neutral = partial(arithmetic.literal, neutral, self._wide)

    def print(self, r: Routine, source: Value, target: Value) -> None:
        outer, length, width = self._shape
        frame = _Frame(source, target, r.number(length), r.number(width))
        tuning = r.target.ordering
        work = outer * length * width * tuning.work_of_step
        is_large = r.at_least(work, r.target.threading.least_work)

        def by_columns() -> None:
            wanted = r.ceil_div(r.threads(HOST, is_large), r.number(outer))
            blocks = r.intrinsic(
                "smax",
                r.ceil_div(frame.width, i64(_MOST_COLUMNS)),
                r.intrinsic("smin", wanted, r.op("udiv", frame.width, _LEAST_COLUMNS)),
            )
            tasks = r.op("mul", blocks, outer)
            r.share(HOST, is_large, tasks, frame._replace(blocks=blocks), self._column_job)

        def row_by_thread() -> None:
            is_shared = r.both(is_large, r.at_least(outer, 2))
            r.share(HOST, is_shared, r.number(outer), frame, self._row_job)

        def in_chunks(number: Value) -> None:
            row = self._row(r, frame, number)._replace(totals=r.stack("i64", _CHUNKS))
            r.share(HOST, True, i64(_CHUNKS - 1), row, self._total_job)
            r.share(HOST, True, i64(_CHUNKS), row, self._chunk_job)

        def by_rows() -> None:
            is_long = r.both(self._may_reorder, r.at_least(length, tuning.least_shared_row))
            r.when(
                r.both(is_long, r.at_least(1, outer)),
                lambda: r.each(i64(0), r.number(outer), in_chunks),
                row_by_thread,
            )

        r.when(r.at_least(work, 1), by_rows if identical(width, 1) else by_columns)

    def _join(self, r: Routine, earlier: Value, later: Value) -> Value:
        return arithmetic.compute(r, self._combine, self._wide, [earlier, later])

    def _read(self, r: Routine, frame: _Frame, at: Value, lanes: int) -> Value:
        stored = r.get(frame.source, self._element, at, lanes)
        value = arithmetic.from_memory(r, stored, self._dtype)
        return value if self._wide is self._dtype else r.convert("fpext", value, "double")

    def _write(self, r: Routine, frame: _Frame, at: Value, value: Value) -> None:
        if self._wide is not self._dtype:
            value = arithmetic.cast(r, value, self._wide, self._dtype)
        r.put(arithmetic.to_memory(r, value, self._dtype), frame.target, at)

    def _place(self, r: Routine, frame: _Frame, step: Value, lanes: int = 1) -> Value:
        """The first index of the elements of `lanes` steps."""
        return r.op("sub", r.op("sub", frame.length, lanes), step) if self._reverse else step

    def _row(self, r: Routine, frame: _Frame, number: Value) -> _Frame:
        start = r.op("mul", r.op("mul", number, frame.length), frame.width)
        source, target = (r.offset(buffer, self._element, start) for buffer in frame[:2])
        return frame._replace(source=source, target=target)

    def _prefixes(self, r: Routine, value: Value) -> Value:
        """The scan of one vector. Each round joins the end of a half to the whole next half."""
        lanes, size = range(value.lanes), 1
        order = lanes[::-1] if self._reverse else lanes
        while size < value.lanes:
            sources = [order[n // size * size - 1] if n & size else value.lanes for n in order]
            earlier = r.mixed(value, self._neutral(value.lanes), sources)
            value, size = self._join(r, earlier, value), 2 * size
        return value

    def _run(self, r: Routine, row: _Frame, start: Value, stop: Value, carry: Value) -> None:
        def step(lanes: int, at: Value, state: State) -> State:
            place = self._place(r, row, at, lanes)
            own = self._prefixes(r, self._read(r, row, place, lanes))
            self._write(r, row, place, totals := self._join(r, state[0], own))
            if lanes == 1:
                return [totals]
            # The next carry does not wait for a shuffle of this one.
            last = r.shuffle(own, [0 if self._reverse else lanes - 1] * lanes)
            return [self._join(r, state[0], last)]

        if self._may_reorder:
            middle, wide = r.whole_vectors(start, stop, _ROW_LANES), r.splat(carry, _ROW_LANES)
            (wide,) = r.repeat_if_any(start, middle, _ROW_LANES, [wide], partial(step, _ROW_LANES))
            start, carry = middle, r.shuffle(wide, [0])
        r.repeat_if_any(start, stop, 1, [carry], partial(step, 1))

    def _run_together(self, r: Routine, frame: _Frame, first: Value) -> None:
        """Several rows in order, so that each hides the latency of the others."""
        rows = [self._row(r, frame, r.op("add", first, n)) for n in range(_JAMMED_ROWS)]

        def step(at: Value, totals: State) -> State:
            place = self._place(r, frame, at)
            items = [self._read(r, row, place, 1) for row in rows]
            totals = [self._join(r, total, item) for total, item in zip(totals, items)]
            for row, total in zip(rows, totals):
                self._write(r, row, place, total)
            return totals

        r.repeat(i64(0), frame.length, 1, [self._neutral()] * len(rows), step)

    def _row_job(self, r: Routine, frame: _Frame, first: Value, end: Value, _: Value) -> None:
        def scan(number: Value) -> None:
            self._run(r, self._row(r, frame, number), i64(0), frame.length, self._neutral())

        def scan_together(number: Value, state: State) -> State:
            self._run_together(r, frame, number)
            return state

        if not self._may_reorder:
            middle = r.whole_vectors(first, end, _JAMMED_ROWS)
            r.repeat_if_any(first, middle, _JAMMED_ROWS, [], scan_together)
            first = middle
        r.each(first, end, scan)

    def _total_job(self, r: Routine, row: _Frame, first: Value, end: Value, _: Value) -> None:
        def read(at: Value, lanes: int) -> Value:
            return self._read(r, row, self._place(r, row, at, lanes), lanes)

        def total(chunk: Value) -> None:
            start, stop = r.part(row.length, i64(_CHUNKS), chunk)
            reduction = self._neutral(), partial(self._join, r)
            (found,) = r.reduced(start, stop, 2 * _ROW_LANES, read, [reduction])
            r.put(found, row.totals, chunk)

        r.each(first, end, total)

    def _chunk_job(self, r: Routine, row: _Frame, first: Value, end: Value, _: Value) -> None:
        def add(chunk: Value, carry: Value) -> Value:
            return self._join(r, carry, r.get(row.totals, carry.element, chunk))

        def scan(chunk: Value) -> None:
            start, stop = r.part(row.length, i64(_CHUNKS), chunk)
            self._run(r, row, start, stop, r.fold(i64(0), chunk, self._neutral(), add))

        r.each(first, end, scan)

    def _column_job(self, r: Routine, frame: _Frame, first: Value, end: Value, _: Value) -> None:
        element, lanes = arithmetic.memory_type(self._wide), r.target.lanes(self._dtype.bits)
        totals = r.stack(element, _MOST_COLUMNS)

        def keep(column: Value, value: Value) -> None:
            r.put(arithmetic.to_memory(r, value, self._wide), totals, column)

        def scan(task: Value) -> None:
            matrix = self._row(r, frame, r.op("udiv", task, frame.blocks))
            start, stop = r.part(frame.width, frame.blocks, r.op("urem", task, frame.blocks))
            each_column = partial(r.each_vector, i64(0), r.op("sub", stop, start), lanes)

            def step(number: Value) -> None:
                corner = r.op("add", r.op("mul", self._place(r, frame, number), frame.width), start)

                def advance(column: Value, lanes: int) -> None:
                    at, stored = r.op("add", corner, column), r.get(totals, element, column, lanes)
                    earlier = arithmetic.from_memory(r, stored, self._wide)
                    keep(column, total := self._join(r, earlier, self._read(r, matrix, at, lanes)))
                    self._write(r, matrix, at, total)

                each_column(advance)

            each_column(lambda column, lanes: keep(column, self._neutral(lanes)))
            r.each(i64(0), frame.length, step)

        r.each(first, end, scan)
