"""The ops on whole buffers, as plain loops. Their memory is flat."""

from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.lowering.targets.upstream.scalars import apply, cast, floored_divmod
from msir.lowering.targets.upstream.writer import Memory, Value, Writer

Extents = Sequence[Value | int]


def copy(source: Memory, target: Memory) -> None:
    source.writer.line(f"memref.copy {source}, {target} : {source.type} to {target.type}")


def clamped(number: Value, extent: Value | int) -> Value:
    index = cast(number, t.I64).convert("index_cast", None)
    return index.extreme("min", extent - 1).extreme("max", 0)


def scatter(
    op: loop.Scatter, updates: Memory, rows: Memory, target: Memory, extents: Extents
) -> None:
    """The extents are the items, their rows of updates and of the target, and the row's length."""
    writer, combine = target.writer, op.string("combine")
    items, count, height, width = extents
    with writer.each(items) as item, writer.each(count) as update:
        at = item * count + update
        number = rows.load(at)
        if op.wraps:
            index = cast(number, t.I64).convert("index_cast", None)
            row = floored_divmod(index, writer.index(height))[1]
        else:
            row = clamped(number, height)
        with writer.each(width) as column:
            value, place = updates.load(at * width + column), (item * height + row) * width + column
            target.store(
                value if combine == "set" else apply(combine, target.load(place), value), place
            )


def scan(op: loop.Scan, source: Memory, target: Memory, extents: Extents) -> None:
    writer, combine, wide = target.writer, op.string("combine"), op.accumulator
    items, length, width = extents

    def step(at: Value, total: Value) -> list[Value]:
        assert target.dtype is not None
        row = writer.index(length - 1) - at if op.reverse else at
        place = (item * length + row) * width + column
        term = cast(source.load(place), wide)
        total = apply(combine, total, term).where(at.compare("==", 0), term)
        target.store(cast(total, target.dtype), place)
        return [total]

    with writer.each(items) as item, writer.each(width) as column:
        writer.fold(length, [writer.constant(0, wide)], step)


def sort(op: loop.Sort, keys: Memory, order: Memory, extents: Extents) -> None:
    """A merge sort of positions. The extents are the rows, their length, and how many are kept."""
    writer = keys.writer
    rows, length, kept = map(writer.index, extents)
    places, merged = (writer.allocate([length], None) for _ in range(2))

    def precedes(first: Value, second: Value) -> Value:
        a, b = (keys.load(row * length + place) for place in (first, second))
        a, b = (b, a) if op.descending else (a, b)
        less = a.compare("<", b)
        return less | (a.compare("==", a) & b.compare("!=", b)) if a.is_float else less

    def merge(start: Value, run: Value) -> None:
        middle, end = ((start + run * runs).extreme("min", length) for runs in (1, 2))

        def take(at: Value, left: Value, right: Value) -> list[Value]:
            a, b = places.load(left), places.load(right.extreme("min", end - 1))
            is_right = left.compare("==", middle) | (right.compare("<", end) & precedes(b, a))
            merged.store(a.where(is_right, b), start + at)
            return [(left + 1).where(is_right, left), right.where(is_right, right + 1)]

        writer.fold(end - start, [start, middle], take)

    def double(_: Value, run: Value) -> list[Value]:
        with writer.region(f"scf.if {run.compare('<', length)}"):
            with writer.each(length.op("arith.ceildivsi", run * 2)) as pair:
                merge(pair * run * 2, run)
            copy(merged, places)
        return [(run * 2).extreme("min", length)]

    with writer.each(rows) as row:
        with writer.each(length) as at:
            places.store(at, at)
        writer.fold(t.I64.bits, [writer.index(1)], double)
        with writer.each(kept) as at:
            order.store(places.load(at).convert("index_cast", t.I64), row * kept + at)
    places.free()
    merged.free()


class Heap:
    """The items of all stacks, in bytes that grow. A handle is the offset of a record.

    A record is the handle below it, and then the item. The first word counts the bytes in use.
    """

    TYPE = "memref<memref<?xi8>>"
    _WORD = 8

    def __init__(self, writer: Writer, name: str) -> None:
        self._writer, self.name = writer, name

    def create(self) -> None:
        writer = self._writer
        writer.line(f"{self.name} = memref.alloca() : {self.TYPE}")
        memory = writer.allocate([writer.index(self._WORD)], t.I8)
        self._word(memory, 0).store(writer.constant(self._WORD, t.I64))
        self._keep(memory)

    def free(self) -> None:
        self._memory().free()

    def _keep(self, memory: Memory) -> None:
        self._writer.line(f"memref.store {memory}, {self.name}[] : {self.TYPE}")

    def _memory(self) -> Memory:
        name = self._writer.value(f"memref.load {self.name}[] : {self.TYPE}").name
        return Memory(self._writer, name, (None,), t.I8)

    def _view(
        self, memory: Memory, offset: Value | int, dtype: t.DType | None, *size: Value
    ) -> Memory:
        writer = self._writer
        view = Memory(writer, writer.fresh(), (None,) * len(size), dtype)
        place = f"{memory}[{writer.index(offset)}][{', '.join(map(str, size))}]"
        writer.line(f"{view} = memref.view {place} : {memory.type} to {view.type}")
        return view

    def _word(self, memory: Memory, offset: Value | int) -> Memory:
        return self._view(memory, offset, t.I64)

    def push(self, stack: Memory, item: Memory, pushed: Memory, size: Value) -> None:
        writer, memory = self._writer, self._memory()
        assert item.dtype is not None
        handle = self._word(memory, 0).load()
        start = handle.convert("index_cast", None)
        end = (start + size * item.dtype.numpy.itemsize + (2 * self._WORD - 1)) & -self._WORD
        room = writer.value(f"memref.dim {memory}, {writer.index(0)} : {memory.type}")
        with writer.region(f"scf.if {room.compare('<', end)}"):
            larger = writer.allocate([end * 2], t.I8)
            copy(memory, larger.reshaped([room]))
            memory.free()
            self._keep(larger)
        memory = self._memory()
        self._word(memory, 0).store(end.convert("index_cast", t.I64))
        self._word(memory, start).store(stack.load())
        copy(item.reshaped([size]), self._view(memory, start + self._WORD, item.dtype, size))
        pushed.store(handle)

    def pop(self, stack: Memory, rest: Memory, top: Memory, found: Memory, size: Value) -> None:
        writer, memory, handle = self._writer, self._memory(), stack.load()
        start, flat = handle.convert("index_cast", None), top.reshaped([size])
        exists = handle.like(0).compare("<", handle) & handle.compare(
            "<", self._word(memory, 0).load()
        )
        found.store(exists)
        with writer.region(f"scf.if {exists}", None):
            rest.store(self._word(memory, start).load())
            copy(self._view(memory, start + self._WORD, top.dtype, size), flat)
        with writer.region("} else"):
            rest.store(handle.like(0))
            with writer.each(size) as at:
                flat.store(writer.constant(0, top.dtype), at)
