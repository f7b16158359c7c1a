"""A scheduled nest as an LLVM function `void (ptr buffers, i64 first_trip, i64 end_trip)`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop.effects import is_scratch
from msir.dialects.loop.linear import Linear, flat_index
from msir.lowering.targets.llvm import arithmetic, floats, prefetch
from msir.lowering.targets.llvm.builder import Builder, Value, constant, i64
from msir.lowering.targets.llvm.lockstep import Lockstep, Piece, Point
from msir.lowering.targets.llvm.masks import Mask, mask_of
from msir.lowering.targets.target import Vectors

State = Sequence[Value]

_FIRST, _END = Value("%first", "i64"), Value("%end", "i64")


class Kernel(NamedTuple):
    body: str
    buffers: list[SSAValue]
    trips: int
    """What threads share out. Without threads there is one."""


def vector_lanes(op: loop.Loop, vectors: Vectors) -> int:
    """How many lanes one register has for the widest data in `op`."""
    values = [
        inner.operands[1] if isinstance(inner, loop.Store) else inner.results[0]
        for inner in op.walk()
        if inner.results or isinstance(inner, loop.Store)
    ]
    real = [
        dtype.bits
        for value in values
        if value.type != loop.INDEX and (dtype := loop.dtype_of(value)).is_float
    ]
    others = [loop.dtype_of(value).bits for value in values if value.type != loop.INDEX]
    return max(vectors.lanes(max(real or others, default=32)), 2)


def interleaved(op: loop.Loop, vectors: Vectors) -> int:
    """How many registers of an innermost loop's lanes are best printed as one vector.

    A function such as `exp` is a long chain of steps that each wait for the last. LLVM cuts a wide
    step into neighbouring ones, so that several chains advance together.
    """
    has_chain = any(
        isinstance(inner, loop.Arithmetic)
        and inner.function in floats.INLINE
        and loop.dtype_of(inner.result) is t.F32
        for inner in op.body.ops
    )
    is_innermost = not any(inner.regions for inner in op.body.ops)
    return 1 << (vectors.registers // 8).bit_length() - 1 if has_chain and is_innermost else 1


def print_kernel(op: loop.Parallel, vectors: Vectors, declarations: dict[str, str]) -> Kernel:
    return _Printer(op, vectors, declarations).print()


def _lanes(point: Point) -> int:
    return max((piece.lanes for piece in point.values()), default=1)


def _trips(op: loop.Loop, axis: int) -> list[range]:
    """Where the trips of a variable start: the full ones, and then the shorter."""
    extent, step = op.extents[axis], op.steps[axis]
    rest = last = extent % step
    is_rows = op.unroll[axis] == step and any(inner.regions for inner in op.body.ops)
    # A tile of few rows waits for its loads. With the one before it makes two equal tiles.
    if is_rows and 0 < 2 * rest < step < extent and (step + rest) % 2 == 0:
        rest, last = step + rest, (step + rest) // 2
    runs = range(0, extent - rest, step), range(extent - rest, extent, last or 1)
    return [bases for bases in runs if bases]


class _Printer(Lockstep):
    def __init__(
        self, kernel: loop.Parallel, vectors: Vectors, declarations: dict[str, str]
    ) -> None:
        super().__init__(kernel, Builder(declarations, vectors.has_fma))
        self._kernel, self._vectors = kernel, vectors
        self._scratch: dict[SSAValue, Value] = {}

    def print(self) -> Kernel:
        b, kernel = self._b, self._kernel
        for access in loop.accesses(kernel):
            if access.buffer not in self._pointers:
                slot = b.offset(Value("%buffers", "ptr"), "ptr", i64(len(self._pointers)))
                self._pointers[access.buffer] = b.load(slot, "ptr")
        if prod(kernel.steps) == 1:
            self._scratch = {x: p for x, p in self._pointers.items() if is_scratch(x, kernel)}
        shared = kernel.extents[: kernel.threads]
        counts = [-(-extent // step) for extent, step in zip(shared, kernel.steps)]
        if counts and 0 not in kernel.extents:
            b.repeat(_FIRST, _END, 1, [], lambda trip, _: self._shared(trip, counts))
        else:
            self._run(kernel, 0, [], self._point)
        b.do("ret void")
        return Kernel("\n".join(b.lines), list(self._pointers), max(prod(counts), 1))

    def _point(self, state: State) -> State:
        """The kernel's body. All points of a call use the slice of scratch that the first warmed."""
        b, kernel = self._b, self._kernel
        for buffer, start in self._scratch.items():
            shape, dtype = t.spec_of(buffer.type)
            own = self._at_bases(flat_index(map(Linear.of, kernel.variables), kernel.extents))
            back = b.op("mul", b.op("sub", _FIRST, own), prod(shape[len(kernel.extents) :]))
            self._pointers[buffer] = b.offset(start, arithmetic.memory_type(dtype), back)
        return self._statements(kernel.body)(state)

    def _shared(self, trip: Value, counts: Sequence[int], axis: int = 0) -> State:
        """Run one of the trips that threads share out."""
        b, kernel = self._b, self._kernel
        if axis == len(counts):
            return self._run(kernel, axis, [], self._point)
        step = kernel.steps[axis]
        full, rest = divmod(kernel.extents[axis], step)
        own = trip
        if len(counts) > 1:
            own = b.op("urem", b.op("udiv", trip, prod(counts[axis + 1 :])), counts[axis])
        base = b.op("mul", own, step)

        def run(points: int) -> None:
            self._at(kernel, axis, base, points, lambda: self._shared(trip, counts, axis + 1))

        if full and rest:
            b.branch(b.op("icmp ult", own, full), lambda: run(step), lambda: run(rest))
        else:
            run(rest or step)
        return []

    def _at(
        self, op: loop.Loop, axis: int, base: Value, points: int, body: Callable[[], State]
    ) -> State:
        """Run `body` on `points` values of a variable in lockstep, from `base` on."""
        variable = op.variables[axis]
        self._bases[variable] = base
        if op.lanes > 1 and axis == len(op.extents) - 1:
            self._pieces[variable] = [*self._vectors_over(op, points)]
        else:
            self._pieces[variable] = [Piece(at) for at in range(points)]
        with self._forgetting():
            return body()

    def _width(self, op: loop.Loop) -> int:
        needed = 1 << (min(op.lanes, op.extents[-1]) - 1).bit_length()
        return max(min(vector_lanes(op, self._vectors) * interleaved(op, self._vectors), needed), 2)

    def _vectors_over(self, op: loop.Loop, points: int) -> Iterator[Piece]:
        """The last ones shrink to a register, unless they must fit a reduction's totals."""
        lanes, at = self._width(op), 0
        least = lanes if isinstance(op, loop.Reduce) else vector_lanes(op, self._vectors)
        while at < points:
            while lanes > least and points - at <= lanes - least:
                lanes //= 2
            yield Piece(at, lanes, min(lanes, points - at))
            at += lanes

    def _run(self, op: loop.Loop, axis: int, state: State, body: Callable[[State], State]) -> State:
        """Loop over the variables of `op` from `axis` on. Shorter trips get code of their own."""
        if 0 in op.extents:
            return state
        if axis == len(op.extents):
            self._prefetch_rows(op)
            return body(state)

        def trip(points: int, base: Value, state: State) -> State:
            return self._at(op, axis, base, points, lambda: self._run(op, axis + 1, state, body))

        for bases in _trips(op, axis):
            start, stop, run = i64(bases.start), i64(bases.stop), partial(trip, bases.step)
            if len(bases) == 1:
                state = run(start, state)
            else:
                state = self._b.repeat(start, stop, bases.step, state, run)
        return state

    def _statements(self, block: Block) -> Callable[[State], State]:
        def run(state: State) -> State:
            self._evaluate(block)
            return state

        return run

    def _evaluate(self, block: Block) -> None:
        """Run the loops and stores of `block`. Before each, compute what it must not overtake."""
        pending: list[SSAValue] = []
        for op in block.ops:
            if isinstance(op, loop.Loop) or (isinstance(op, loop.Store) and op.next_op):
                inside = {value for inner in op.walk() for value in inner.operands}
                for value in pending:
                    if value in inside or not isinstance(op, loop.Reduce):
                        for point in self._points(self._needs[value]):
                            self._value(value, point)
            if isinstance(op, loop.Reduce):
                self._reduce(op)
            elif isinstance(op, loop.Loop):
                self._run(op, 0, [], self._statements(op.body))
            elif isinstance(op, loop.Store):
                needs = dict.fromkeys(
                    v for value in op.operands[::-1] for v in self._needs.get(value, ())
                )
                for point in self._points(sorted(needs, key=lambda v: self._pieces[v][0].lanes)):
                    self._store(op, point)
            else:
                pending += op.results

    def _reduce(self, op: loop.Reduce) -> None:
        points = list(
            self._points(sorted(self._needs[op.result], key=lambda v: self._pieces[v][0].lanes))
        )
        with self._forgetting():
            if mask := mask_of(op):
                dtype = loop.dtype_of(op.result)
                unused = [arithmetic.literal(0, dtype, _lanes(point)) for point in points]
                compute = partial(self._totals, op, points)
                totals = self._b.choose_all(self._keeps_any(mask), compute, lambda: unused)
            else:
                totals = self._totals(op, points)
        self._known.update(zip((self._key(op.result, point) for point in points), totals))

    def _keeps_any(self, mask: Mask) -> Value:
        """Whether any of the points in lockstep needs what `mask` may discard."""
        b, by_lanes = self._b, dict[int, Value]()
        for point in self._points(self._needs[mask.condition]):
            kept = b.op("icmp eq", self._value(mask.condition, point), mask.keeps)
            for piece in point.values():
                kept = b.op("and", kept, piece.mask) if piece.active < piece.lanes else kept
            earlier = by_lanes.get(kept.lanes)
            by_lanes[kept.lanes] = b.op("or", earlier, kept) if earlier else kept
        return reduce(partial(b.op, "or"), map(b.any, by_lanes.values()))

    def _totals(self, op: loop.Reduce, points: Sequence[Point]) -> list[Value]:
        b, dtype = self._b, loop.dtype_of(op.result)
        across = op.variables[-1] if op.lanes > 1 and op.extents[-1] else None
        width = self._width(op) if across else 1
        shares = -(-min(op.lanes, op.extents[-1]) // width) if across else 1
        neutral = loop.identity(op.combine, dtype)

        def accumulate(state: State) -> State:
            self._evaluate(op.body)
            self._prefetch(op)
            totals = list(state)
            for number, point in enumerate(points):
                for share, piece in enumerate(self._pieces[across] if across else [Piece(0)]):
                    total = totals[number * shares + share]
                    updated = self._combine(op, total, point | {across: piece} if across else point)
                    if piece.active < piece.lanes:
                        updated = b.select(piece.mask, updated, total)
                    totals[number * shares + share] = updated
            return totals

        def joined(parts: State) -> Value:
            total = reduce(lambda x, y: arithmetic.compute(b, op.combine, dtype, [x, y]), parts)
            while across and total.lanes > 1:
                halves = range(total.lanes // 2), range(total.lanes // 2, total.lanes)
                total = arithmetic.compute(
                    b, op.combine, dtype, [b.shuffle(total, half) for half in halves]
                )
            return total

        lanes = [max(width, _lanes(point)) for point in points]
        for access in prefetch.scattered_accesses(op):
            self._prefetch_lanes(access)
        initial = [arithmetic.literal(neutral, dtype, n) for n in lanes for _ in range(shares)]
        totals = self._run(op, 0, initial, accumulate)
        return [joined(totals[at : at + shares]) for at in range(0, len(totals), shares)]

    def _prefetch(self, op: loop.Reduce) -> None:
        """What one step of a tile's reduction fetches for later steps."""
        b = self._b
        for load in (inner for inner in op.body.ops if isinstance(inner, loop.Load)):
            for distance in prefetch.next_lines(load, op):
                self._fetch(load, self._at_bases(load.offset + distance), prefetch.Level.FIRST)
            if load.buffer not in self._scratch and (plan := prefetch.next_tile(load)):
                position = b.op("lshr", self._at_bases(plan.position), plan.shift)
                position = b.op("add", self._at_bases(plan.start), position)
                self._fetch(load, position, prefetch.Level.SECOND)

    def _prefetch_rows(self, op: loop.Loop) -> None:
        for load, distance in prefetch.next_rows(op):
            if load.buffer not in self._scratch:
                points = sum(piece.active for piece in self._pieces[op.variables[-1]])
                for at in prefetch.lines(load, distance, points):
                    self._fetch(load, self._at_bases(load.offset + at), prefetch.Level.SECOND)

    def _prefetch_lanes(self, op: loop.Access) -> None:
        """Fetch the last row of this tile, which ends in the line that no tile has met yet."""
        b, variables = self._b, prefetch.tile_of(op).variables
        across = variables[-1]
        last: Point = {v: self._pieces[v][-1] for v in variables}
        base, fixed, _ = self._position(op, last | {across: Piece(0)})
        start, stride = b.op("add", base, fixed), self._offsets[op][across]

        def fetch(lane: Value, state: State) -> State:
            self._fetch(op, b.op("add", start, b.op("mul", lane, stride)), prefetch.Level.SECOND)
            return state

        b.repeat(i64(0), i64(sum(piece.active for piece in self._pieces[across])), 1, [], fetch)

    def _fetch(self, op: loop.Access, position: Value, level: prefetch.Level) -> None:
        element = arithmetic.memory_type(t.spec_of(op.buffer.type).dtype)
        target = self._b.offset(self._pointers[op.buffer], element, position)
        # The 0 and the 1 mean reading, and data.
        self._b.call("llvm.prefetch.p0", [target, *(constant(n, "i32") for n in (0, level, 1))])

    def _combine(self, op: loop.Reduce, total: Value, point: Point) -> Value:
        dtype, term = loop.dtype_of(op.result), op.term.owner
        can_fuse = op.combine == "add" and dtype in (t.F32, t.F64)
        if can_fuse and isinstance(term, loop.ARITHMETIC["mul"]):
            factors = [self._value(factor, point) for factor in term.operands]
            return self._b.intrinsic("fmuladd", *factors, total)
        return arithmetic.compute(self._b, op.combine, dtype, [total, self._value(op.term, point)])
