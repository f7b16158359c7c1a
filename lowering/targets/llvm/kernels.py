"""A scheduled nest as an LLVM function `void (ptr buffers, i64 first, i64 end, i64 thread)`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, reduce
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop.nests import Mask
from msir.dialects.symbolic import Dim, ceil_div, is_static, known_at_most, maximum
from msir.dialects.symbols import symbols_in
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Builder, Value, constant, i64, vector
from msir.lowering.targets.llvm.dots import accumulate_dot, dot_operand, match_dot
from msir.lowering.targets.llvm.extents import ExtentPrinter
from msir.lowering.targets.llvm.jam import JammedBody, Point, Slice, moving_variable
from msir.lowering.targets.llvm.layout import scratch_of
from msir.lowering.targets.target import Target

State = Sequence[Value]

_FIRST, _END, _THREAD = Value("%first", "i64"), Value("%end", "i64"), Value("%thread", "i64")


class Kernel(NamedTuple):
    body: str
    buffers: list[SSAValue]
    iterations: int
    """How many iterations the threads divide among them. A serial kernel has one."""
    uses_scratch: bool
    """Whether the address of the scratch memory of all threads follows its buffers."""
    uses_dims: bool
    """Whether the table of the symbols' values comes last."""


def print_kernel(
    op: loop.Parallel,
    target: Target,
    declarations: dict[str, str],
    scratch_bytes: int,
    symbols: Sequence[str] = (),
) -> Kernel:
    """`scratch_bytes` is the distance between the scratch memory of one thread and the next."""
    return _Printer(op, target, declarations).print(scratch_bytes, symbols)


def _argument(b: Builder, position: int) -> Value:
    return b.load(b.offset(Value("%buffers", "ptr"), "ptr", i64(position)), "ptr")


def _has_even_tiles(op: loop.Loop, axis: int) -> bool:
    """Whether the variable gives the rows of a register tile, and may leave a remainder."""
    rows, extent = op.unroll[axis], op.extents[axis]
    has_reduction = any(isinstance(inner, loop.Reduce) for inner in op.body.ops)
    return rows > 1 and type(extent) is Dim and bool(extent % rows) and has_reduction


def _lanes(point: Point) -> int:
    return max((part.lanes for part in point.values()), default=1)


class _Printer(JammedBody):
    def __init__(self, kernel: loop.Parallel, target: Target, declarations: dict[str, str]) -> None:
        super().__init__(kernel, Builder(declarations, target))
        self._kernel, self._target = kernel, target
        # Symbols do not change during a kernel, so each extent is computed once, at its start.
        self._prologue = Builder(declarations, target, "%extent")

    def print(self, scratch_bytes: int, symbols: Sequence[str]) -> Kernel:
        b, kernel, private = self._b, self._kernel, scratch_of(self._kernel).offsets
        used = (op.buffer for op in self._offsets if isinstance(op, loop.Access | loop.Prefetch))
        buffers = [buffer for buffer in dict.fromkeys(used) if buffer not in private]
        table = cache(lambda: _argument(self._prologue, len(buffers) + bool(private)))
        self._has_symbols = bool(symbols and symbols_in(kernel))
        b.extent = ExtentPrinter(self._prologue, table, symbols)
        self._pointers = {buffer: _argument(b, at) for at, buffer in enumerate(buffers)}
        if private:
            own = b.offset(_argument(b, len(buffers)), "i8", b.op("mul", _THREAD, scratch_bytes))
            self._pointers |= {x: b.offset(own, "i8", b.number(at)) for x, at in private.items()}
        shared = kernel.extents[: kernel.threads]
        counts = [-(-extent // step) for extent, step in zip(shared, kernel.steps)]
        if counts and 0 not in kernel.extents:
            repeat = b.repeat if is_static(counts) else b.repeat_if_any
            repeat(_FIRST, _END, 1, [], lambda iteration, _: self._distributed(iteration, counts))
        else:
            self._run(kernel, 0, [], self._statements(kernel.body))
        b.do("ret void")
        body, uses_dims = (
            "\n".join(self._prologue.lines + b.slots + b.lines[1:]),
            bool(self._prologue.lines[1:]),
        )
        return Kernel(body, buffers, prod(counts) or 1, bool(private), uses_dims)

    def _distributed(self, iteration: Value, counts: Sequence[int], axis: int = 0) -> State:
        """Run one of the iterations that are distributed over threads."""
        b, kernel = self._b, self._kernel
        if axis == len(counts):
            return self._run(kernel, axis, [], self._statements(kernel.body))
        step = kernel.steps[axis]
        full, rest = divmod(kernel.extents[axis], step)
        own = iteration
        if len(counts) > 1:
            own = b.op("urem", b.op("udiv", iteration, prod(counts[axis + 1 :])), counts[axis])
        base = b.op("mul", own, step)

        def inner(state: State) -> State:
            return self._distributed(iteration, counts, axis + 1)

        def run(points: int) -> None:
            self._at(kernel, axis, base, points, lambda: inner([]))

        if _has_even_tiles(kernel, axis):
            self._even_tile(kernel, axis, own, lambda: inner([]))
        elif type(rest) is not int:
            remainder = partial(self._remainder, kernel, axis, base, [], inner)
            if known_at_most(kernel.extents[axis] + 1, step):
                remainder()
            else:
                b.branch(b.op("icmp ult", own, full), lambda: run(step), remainder)
        elif full and rest:
            b.branch(b.op("icmp ult", own, full), lambda: run(step), lambda: run(rest))
        else:
            run(rest or step)
        return []

    def _at(
        self, op: loop.Loop, axis: int, base: Value, points: int, body: Callable[[], State]
    ) -> State:
        """Run `body` once for `points` jammed values of a variable, from `base` on."""
        variable = op.variables[axis]
        self._bases[variable] = base
        if op.lanes > 1 and axis == len(op.extents) - 1:
            self._slices[variable] = [*self._vectors_over(op, points)]
        else:
            self._slices[variable] = [Slice(at) for at in range(points)]
        with self._local_values():
            return body()

    def _width(self, op: loop.Loop) -> int:
        needed = 1 << (op.filled_lanes - 1).bit_length()
        return max(min(self._target.register_lanes(op) * op.interleave, needed), 2)

    def _vectors_over(self, op: loop.Loop, points: int) -> Iterator[Slice]:
        """Vector slices over `points`. The last ones narrow, unless a reduction's totals fix them."""
        lanes, at = self._width(op), 0
        least = lanes if isinstance(op, loop.Reduce) else self._target.register_lanes(op)
        while at < points:
            while lanes > least and points - at <= lanes - least:
                lanes //= 2
            yield Slice(at, lanes, min(lanes, points - at))
            at += lanes

    def _run(self, op: loop.Loop, axis: int, state: State, body: Callable[[State], State]) -> State:
        """Loop over the variables of `op` from `axis` on. A remainder gets code of its own."""
        if 0 in op.extents:
            return state
        if axis == len(op.extents) - (op.dot > 1):
            with self._local_values():
                return body(state)

        def iteration(points: int, base: Value, state: State) -> State:
            return self._at(op, axis, base, points, lambda: self._run(op, axis + 1, state, body))

        def tile(number: Value, state: State) -> State:
            self._even_tile(op, axis, number, lambda: self._run(op, axis + 1, state, body))
            return state

        extent, step = op.extents[axis], op.steps[axis]
        if self._has_symbols and op.variables[axis] is moving_variable(op):
            self._anchor(op)
        if _has_even_tiles(op, axis):
            return self._b.repeat_if_any(
                i64(0), self._b.number(ceil_div(extent, step)), 1, state, tile
            )
        if type(extent) is not int:
            b, rest = self._b, extent % step
            if known_at_most(extent + 1, step):
                whole = i64(0)
            else:
                whole = b.number(extent - rest)
                state = b.repeat_if_any(i64(0), whole, step, state, partial(iteration, step))
            inner = partial(self._run, op, axis + 1, body=body)
            return self._remainder(op, axis, whole, state, inner) if rest else state
        for bases in op.iterations(axis):
            start, stop, run = i64(bases.start), i64(bases.stop), partial(iteration, bases.step)
            if len(bases) == 1:
                state = run(start, state)
            else:
                state = self._b.repeat(start, stop, bases.step, state, run)
        return state

    def _remainder(
        self, op: loop.Loop, axis: int, start: Value, state: State, body: Callable[[State], State]
    ) -> State:
        """The points of a symbolic extent from `start` on, which are fewer than a step.

        Lanes run as masked vectors, and other points one at a time.
        """
        b, variable, stop = self._b, op.variables[axis], self._b.number(op.extents[axis])

        def single(base: Value, state: State) -> State:
            return self._at(op, axis, base, 1, lambda: body(state))

        def masked(base: Value, state: State) -> State:
            left = b.convert("trunc", b.op("sub", stop, base), "i32")
            flags = b.op("icmp slt", vector(range(width), "i32"), left)
            self._bases[variable], self._slices[variable] = base, [Slice(0, width, width, flags)]
            with self._local_values():
                return body(state)

        if op.lanes > 1 and axis == len(op.extents) - 1:
            width = self._width(op)
            if not isinstance(op, loop.Reduce):
                width = min(width, self._target.register_lanes(op))
            return b.repeat_if_any(start, stop, width, state, masked)
        return b.repeat_if_any(start, stop, 1, state, single)

    def _even_tile(
        self, op: loop.Loop, axis: int, number: Value, body: Callable[[], State]
    ) -> None:
        """One of the tiles that share a symbolic number of rows evenly, so that 7 run as 4 and 3.

        A short tile is bound by its loads, so each height gets code of its own.
        """
        b, extent, most = self._b, op.extents[axis], op.unroll[axis]
        tiles = maximum(ceil_div(extent, most), 1)
        least, taller = divmod(extent, tiles)
        start = b.op("add", b.op("mul", number, least), b.intrinsic("smin", number, taller))
        height = b.op("add", b.convert("zext", b.op("icmp slt", number, taller), "i64"), least)

        def up_to(rows: int) -> None:
            run = partial(self._at, op, axis, start, rows, body)
            if rows == 1 or (known_at_most(rows, extent) and 2 * rows <= most + 1):
                run()
            else:
                b.branch(b.op("icmp eq", height, rows), run, partial(up_to, rows - 1))

        up_to(most)

    def _statements(self, block: Block) -> Callable[[State], State]:
        def run(state: State) -> State:
            self._evaluate(block)
            return state

        return run

    def _evaluate(self, block: Block) -> None:
        """Print the loops and stores of `block`, each after the values that must precede it."""
        pending: list[SSAValue] = []
        totals: list[SSAValue] = []
        for op in block.ops:
            if isinstance(op, loop.Loop) or (isinstance(op, loop.Store) and op.next_op):
                inside = {value for inner in op.walk() for value in inner.operands}
                for value in pending:
                    if value in inside or not isinstance(op, loop.Reduce):
                        for point in self._points(self._needs[value]):
                            self._value(value, point)
            if isinstance(op, loop.Reduce):
                with self._parked(totals, op):
                    self._reduce(op)
                totals.append(op.result)
            elif isinstance(op, loop.Loop):
                self._run(op, 0, [], self._statements(op.body))
            elif isinstance(op, loop.Store):
                needs = dict.fromkeys(
                    v for value in op.operands[::-1] for v in self._needs.get(value, ())
                )
                for point in self._points(sorted(needs, key=lambda v: self._slices[v][0].lanes)):
                    self._store(op, point)
            elif isinstance(op, loop.Prefetch):
                self._prefetch(op)
            elif not isinstance(op, loop.Alloc):
                pending += op.results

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
        if len(keys) + len(points(op.result)) <= self._target.registers:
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
        found = match_dot(op, totals[0].lanes, self._target)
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

    def _prefetch(self, op: loop.Prefetch) -> None:
        b, (start, *progress) = self._b, op.subscripts
        parent = op.parent_op()
        assert isinstance(parent, loop.Loop)
        if op.cover == "lanes":
            self._prefetch_lanes(op, parent)
        elif op.cover == "lines":
            line = self._target.line_bytes * 8 // t.spec_of(op.buffer.type).dtype.bits
            for at in range(0, self._active_lanes(parent), line):
                self._fetch(op, self._at_bases(start + at))
        elif progress:
            advance = b.op("lshr", self._at_bases(progress[0]), op.shift)
            self._fetch(op, b.op("add", self._at_bases(start), advance))
        else:
            self._fetch(op, self._at_bases(start))

    def _active_lanes(self, op: loop.Loop) -> int:
        return sum(part.active for part in self._slices[op.variables[-1]])

    def _prefetch_lanes(self, op: loop.Prefetch, parent: loop.Loop) -> None:
        b, (*outer, vector_axis) = self._b, parent.variables
        last: Point = {v: self._slices[v][-1] for v in outer}
        base, fixed, _ = self._position(op, last)
        start, stride = b.op("add", base, fixed), self._offsets[op][vector_axis]

        def fetch(lane: Value, state: State) -> State:
            self._fetch(op, b.op("add", start, b.op("mul", lane, stride)))
            return state

        b.repeat(i64(0), i64(self._active_lanes(parent)), 1, [], fetch)

    def _fetch(self, op: loop.Prefetch, position: Value) -> None:
        element = arithmetic.memory_type(t.spec_of(op.buffer.type).dtype)
        address = self._b.offset(self._pointers[op.buffer], element, position)
        # The arguments mean a read, LLVM's locality (3 for L1, 2 for L2) and the data cache.
        options = (constant(n, "i32") for n in (0, 4 - op.level, 1))
        self._b.call("llvm.prefetch.p0", [address, *options])

    def _combine(self, op: loop.Reduce, total: Value, point: Point) -> Value:
        dtype, term = loop.dtype_of(op.result), op.term.owner
        can_fuse = op.combine == "add" and dtype in (t.F32, t.F64)
        if can_fuse and isinstance(term, loop.ARITHMETIC["mul"]):
            factors = [self._value(factor, point) for factor in term.operands]
            return self._b.intrinsic("fmuladd", *factors, total)
        return arithmetic.compute(self._b, op.combine, dtype, [total, self._value(op.term, point)])
