"""A stable partial sort of integer keys: MSD radix sort, with a rank sort for short runs.

Each level takes its digit from the range that the keys really span, so keys that are wide but
close together cost no more levels than narrow ones.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msir.lowering.targets.llvm.builder import Value, constant, i64, vector
from msir.lowering.targets.llvm.routines import Routine, State

DIGIT_BITS = 10
"""The most bits that one level takes. Its counters and the ends of its buckets stay in L1."""
TABLE_WORDS = (1 << DIGIT_BITS) + 8
"""For each chunk of a shared level: a counter for each bucket, and its least and greatest key."""
CHUNKS_PER_THREAD = 2
PADDING = 64
"""The rank sort loads whole vectors, so this many elements must follow each array of keys."""


class Items(NamedTuple):
    """`size` keys with their positions, of which the first `limit` in order go to `order`."""

    keys: Value
    positions: Value
    spare_keys: Value
    spare_positions: Value
    order: Value
    size: Value
    limit: Value


class _Digit(NamedTuple):
    """The bucket of a key is `(key - least) >> shift`."""

    least: Value
    shift: Value
    buckets: Value


class _Level(NamedTuple):
    """The frame of the jobs of a shared level: `Items`, `_Digit`, and the tables."""

    keys: Value
    positions: Value
    spare_keys: Value
    spare_positions: Value
    order: Value
    size: Value
    limit: Value
    host: Value
    tables: Value
    least: Value = i64(0)
    shift: Value = i64(0)
    buckets: Value = i64(0)

    @property
    def items(self) -> Items:
        return Items(*self[: len(Items._fields)])

    @property
    def digit(self) -> _Digit:
        return _Digit(self.least, self.shift, self.buckets)


def chunk_count(r: Routine, host: Value) -> Value:
    return r.op("mul", r.threads(host), CHUNKS_PER_THREAD)


class RadixSort(NamedTuple):
    """The routines for one LLVM type of keys, which are signed, and one of positions."""

    key: str
    position: str

    def run(self, r: Routine, items: Items) -> None:
        """`items` has a size and a limit of at least 1. Its keys and positions are overwritten."""
        r.invoke(items, self._sort, f"@sort_{self.key}_{self.position}")

    def run_shared(self, r: Routine, items: Items, host: Value, tables: Value) -> None:
        """As `run`, on all threads. `tables` has `TABLE_WORDS` for each chunk."""
        name = f"@shared_sort_{self.key}_{self.position}"
        r.invoke(_Level(*items, host, tables), self._shared_sort, name)

    def _lanes(self, r: Routine) -> int:
        return 2 * r.target.lanes(int(self.key[1:]))

    def _thin(self, r: Routine, items: Items) -> Value:
        """For a small limit, drop the keys that cannot be wanted, and count the others.

        Of `limit` or more groups, each has a key that is at most the greatest of their minima.
        """
        lanes = self._lanes(r)

        def lower(at: Value, state: State) -> State:
            return [r.intrinsic("smin", state[0], r.get(items.keys, self.key, at, lanes))]

        def thin() -> Value:
            stop = r.whole_vectors(i64(0), items.size, lanes)
            first = r.get(items.keys, self.key, i64(0), lanes)
            (bound,) = r.repeat(i64(lanes), stop, lanes, [first], lower)
            while half := bound.lanes // 2:
                pair = [r.shuffle(bound, range(at, at + half)) for at in (0, half)]
                has_spare = r.op("icmp sle", items.limit, half)
                bound = r.select(has_spare, r.intrinsic("smin", *pair), r.intrinsic("smax", *pair))

            def keep(at: Value, kept: Value) -> Value:
                r.put(key := r.get(items.keys, self.key, at), items.keys, kept)
                r.put(r.get(items.positions, self.position, at), items.positions, kept)
                return r.op("add", kept, r.convert("zext", r.op("icmp sle", key, bound), "i64"))

            return r.fold(i64(0), items.size, i64(0), keep)

        is_few = r.op("icmp sle", items.limit, lanes // 2)
        is_long = r.op("icmp sge", items.size, 2 * lanes)
        return r.choose(r.op("and", is_few, is_long), thin, lambda: items.size)

    def _sort(self, r: Routine, items: Items) -> None:
        items = items._replace(size=self._thin(r, items))

        def by_digit(digit: _Digit) -> None:
            ends = r.stack("i64", 1 << DIGIT_BITS)
            self._count(r, items, digit, ends, i64(0), items.size)
            _to_starts(r, ends, digit.buckets, i64(1))
            self._distribute(r, items, digit, ends, i64(0), items.size)
            r.branch(
                r.op("icmp eq", digit.shift, 0),
                lambda: self._accept(r, items._replace(positions=items.spare_positions)),
                lambda: self._each_run(r, items, ends, digit.buckets, lambda _, x: self.run(r, x)),
            )

        def by_range() -> None:
            self._split(r, items, self._extremes(r, items, i64(0), items.size), by_digit)

        is_short = r.op("icmp sle", items.size, r.target.ordering.longest_ranked)
        r.branch(is_short, partial(self._rank, r, items), by_range)

    def _rank(self, r: Routine, items: Items) -> None:
        """Count, for a vector of keys at a time, the keys that come before each."""
        lanes, key = self._lanes(r), self.key
        ranks = r.stack(key, r.target.ordering.longest_ranked + lanes)

        def count_before(first: Value, state: State) -> State:
            own = r.get(items.keys, key, first, lanes)
            places = r.op("add", vector(range(lanes), key), r.convert("trunc", first, key))

            def compare(at: Value, rank: Value) -> Value:
                other = r.get(items.keys, key, at)
                is_earlier = r.op("icmp slt", r.convert("trunc", at, key), places)
                is_tied = r.op("and", r.op("icmp eq", other, own), is_earlier)
                precedes = r.op("or", r.op("icmp slt", other, own), is_tied)
                return r.op("sub", rank, r.convert("sext", precedes, key))

            r.put(r.fold(i64(0), items.size, constant(0, key, lanes), compare), ranks, first)
            return state

        def place(at: Value) -> None:
            rank = r.convert("zext", r.get(ranks, key, at), "i64")
            is_wanted = r.op("icmp slt", rank, items.limit)
            slot = r.select(is_wanted, r.offset(items.order, "i64", rank), discarded)
            r.store(r.convert("zext", r.get(items.positions, self.position, at), "i64"), slot)

        discarded = r.stack("i64", 1)
        r.repeat(i64(0), items.size, lanes, [], count_before)
        r.each(i64(0), items.size, place)

    def _extremes(self, r: Routine, items: Items, start: Value, stop: Value) -> State:
        """The least and the greatest key, as i64."""
        half = 1 << int(self.key[1:]) - 1
        reductions = [
            (constant(half - 1, self.key), partial(r.intrinsic, "smin")),
            (constant(-half, self.key), partial(r.intrinsic, "smax")),
        ]
        read = partial(r.get, items.keys, self.key)
        found = r.reduced(start, stop, self._lanes(r), read, reductions)
        return [r.convert("sext", value, "i64") for value in found]

    def _split(
        self, r: Routine, items: Items, extremes: State, by_digit: Callable[[_Digit], None]
    ) -> None:
        """Choose the digit of a level, unless all keys are equal, and so in order already."""
        least, span = extremes[0], r.op("sub", extremes[1], extremes[0])

        def choose() -> None:
            bits = r.intrinsic("smin", r.op("sub", _bit_length(r, items.size), 1), DIGIT_BITS)
            shift = r.intrinsic("smax", r.op("sub", _bit_length(r, span), bits), 0)
            by_digit(_Digit(least, shift, r.op("add", r.op("lshr", span, shift), 1)))

        r.branch(r.op("icmp eq", span, 0), partial(self._accept, r, items), choose)

    def _accept(self, r: Routine, items: Items) -> None:
        """The positions are in order as they stand."""

        def copy(at: Value) -> None:
            position = r.get(items.positions, self.position, at)
            r.put(r.convert("zext", position, "i64"), items.order, at)

        r.each(i64(0), r.intrinsic("smin", items.size, items.limit), copy)

    def _take_slot(self, r: Routine, key: Value, digit: _Digit, counters: Value) -> Value:
        """Advance the counter of the key's bucket, and give its old value."""
        distance = r.op("sub", r.convert("sext", key, "i64"), digit.least)
        counter = r.offset(counters, "i64", r.op("lshr", distance, digit.shift))
        slot = r.load(counter, "i64")
        r.store(r.op("add", slot, 1), counter)
        return slot

    def _count(
        self, r: Routine, items: Items, digit: _Digit, counters: Value, start: Value, stop: Value
    ) -> None:
        def tally(at: Value) -> None:
            self._take_slot(r, r.get(items.keys, self.key, at), digit, counters)

        clearing = counters, constant(0, "i8"), r.op("mul", digit.buckets, 8), constant(0, "i1")
        r.call("llvm.memset.p0.i64", clearing)
        r.each(start, stop, tally)

    def _distribute(
        self, r: Routine, items: Items, digit: _Digit, counters: Value, start: Value, stop: Value
    ) -> None:
        def move(at: Value) -> None:
            key = r.get(items.keys, self.key, at)
            slot = self._take_slot(r, key, digit, counters)
            r.put(key, items.spare_keys, slot)
            r.put(r.get(items.positions, self.position, at), items.spare_positions, slot)

        r.each(start, stop, move)

    def _each_run(
        self,
        r: Routine,
        items: Items,
        ends: Value,
        buckets: Value,
        body: Callable[[Value, Items], object],
    ) -> None:
        """`body(start, items)` for each large bucket, and each run of small ones, before the limit."""

        def visit(bucket: Value, state: State) -> State:
            start, stop = state
            is_last = r.op("icmp eq", bucket, buckets)
            end = r.get(ends, "i64", r.op("sub", bucket, r.convert("zext", is_last, "i64")))
            is_full = r.op("icmp sgt", r.op("sub", end, start), r.target.ordering.longest_merged)
            closes = r.op("or", is_full, is_last)
            is_wanted = r.op("icmp slt", start, r.intrinsic("smin", stop, items.limit))
            r.branch(r.op("and", closes, is_wanted), lambda: body(start, part(start, stop)))
            return [r.select(closes, stop, start), end]

        def part(start: Value, stop: Value) -> Items:
            arrays = (
                (items.spare_keys, self.key),
                (items.spare_positions, self.position),
                (items.keys, self.key),
                (items.positions, self.position),
                (items.order, "i64"),
            )
            moved = (r.offset(array, element, start) for array, element in arrays)
            return Items._make([*moved, r.op("sub", stop, start), r.op("sub", items.limit, start)])

        r.repeat(i64(0), r.op("add", buckets, 1), 1, [i64(0), i64(0)], visit)

    def _each_chunk(
        self,
        r: Routine,
        level: _Level,
        body: Callable[[Routine, _Level, Value, Value, Value], None],
    ) -> None:
        """`body(routine, level, table, start, stop)` for each chunk, on all threads."""

        def job(r: Routine, level: _Level, first: Value, end: Value, _: Value) -> None:
            def run(chunk: Value) -> None:
                bounds = r.part(level.size, chunk_count(r, level.host), chunk)
                body(r, level, _table(r, level.tables, chunk), *bounds)

            r.each(first, end, run)

        r.share(level.host, True, chunk_count(r, level.host), level, job)

    def _shared_sort(self, r: Routine, level: _Level) -> None:
        chunks, places = chunk_count(r, level.host), [i64((1 << DIGIT_BITS) + n) for n in (0, 1)]

        def measure(r: Routine, level: _Level, table: Value, start: Value, stop: Value) -> None:
            for place, value in zip(places, self._extremes(r, level.items, start, stop)):
                r.put(value, table, place)

        def widen(chunk: Value, extremes: State) -> State:
            own = [r.get(_table(r, level.tables, chunk), "i64", place) for place in places]
            return [r.intrinsic(name, a, b) for name, a, b in zip(("smin", "smax"), extremes, own)]

        def by_digit(digit: _Digit) -> None:
            split = level._replace(**digit._asdict())
            self._each_chunk(r, split, lambda r, x, *own: self._count(r, x.items, x.digit, *own))
            _to_starts(r, level.tables, digit.buckets, chunks)
            self._each_chunk(
                r, split, lambda r, x, *own: self._distribute(r, x.items, x.digit, *own)
            )
            self._sort_buckets(r, split, _table(r, level.tables, r.op("sub", chunks, 1)))

        self._each_chunk(r, level, measure)
        extremes = r.repeat(i64(0), chunks, 1, [i64(2**63 - 1), i64(-(2**63))], widen)
        self._split(r, level.items, extremes, by_digit)

    def _sort_buckets(self, r: Routine, level: _Level, last_table: Value) -> None:
        """Threads take whole buckets, but share one that would hold up the others."""

        def is_large(r: Routine, level: _Level, part: Items) -> Value:
            fair = r.op("udiv", level.size, chunk_count(r, level.host))
            least = r.intrinsic("smax", fair, r.target.ordering.least_shared_sort)
            return r.op("icmp sgt", part.size, least)

        def job(r: Routine, level: _Level, first: Value, end: Value, _: Value) -> None:
            def sort_own(start: Value, part: Items) -> None:
                is_own = r.op("and", r.op("icmp sle", first, start), r.op("icmp slt", start, end))
                is_small = r.op("xor", is_large(r, level, part), 1)
                r.branch(r.op("and", is_own, is_small), lambda: self.run(r, part))

            self._each_run(r, level.items, level.tables, level.buckets, sort_own)

        def sort_large(_: Value, part: Items) -> None:
            shared = partial(self.run_shared, r, part, level.host, level.tables)
            r.branch(is_large(r, level, part), shared)

        # The next level reuses the tables.
        ends = r.stack("i64", 1 << DIGIT_BITS)
        r.each(i64(0), level.buckets, lambda at: r.put(r.get(last_table, "i64", at), ends, at))
        wanted = r.intrinsic("smin", level.size, level.limit)
        r.share(level.host, True, wanted, level._replace(tables=ends), job)
        self._each_run(r, level.items, ends, level.buckets, sort_large)


def _bit_length(r: Routine, value: Value) -> Value:
    return r.op("sub", 64, r.call("llvm.ctlz.i64", [value, constant(0, "i1")], "i64"))


def _table(r: Routine, tables: Value, chunk: Value) -> Value:
    return r.offset(tables, "i64", r.op("mul", chunk, TABLE_WORDS))


def _to_starts(r: Routine, tables: Value, buckets: Value, chunks: Value) -> None:
    """Replace each count by the sum of those before it, by bucket and then by chunk."""

    def exchange(bucket: Value, chunk: Value, total: Value) -> Value:
        counter = r.offset(_table(r, tables, chunk), "i64", bucket)
        count = r.load(counter, "i64")
        r.store(total, counter)
        return r.op("add", total, count)

    def of_bucket(bucket: Value, total: Value) -> Value:
        if chunks == i64(1):
            return exchange(bucket, i64(0), total)
        return r.fold(i64(0), chunks, total, partial(exchange, bucket))

    r.fold(i64(0), buckets, i64(0), of_bucket)
