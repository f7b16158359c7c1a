"""The loops of a kernel: full iterations, remainders, and tiles of a symbolic number of rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msir.dialects import loop
from msir.dialects.symbolic import Dim, ceil_div, known_at_most, maximum
from msir.lowering.targets.llvm.builder import Value, i64, vector
from msir.lowering.targets.llvm.jam import JammedBody, Slice, moving_variable

State = Sequence[Value]


def has_even_tiles(op: loop.Loop, axis: int) -> bool:
    """Whether the variable gives the rows of a register tile, and may leave a remainder."""
    rows, extent = op.unroll[axis], op.extents[axis]
    has_reduction = any(isinstance(inner, loop.Reduce) for inner in op.body.ops)
    return rows > 1 and type(extent) is Dim and bool(extent % rows) and has_reduction


class LoopPrinter(JammedBody):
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
        return max(min(self._b.target.register_lanes(op) * op.interleave, needed), 2)

    def _vectors_over(self, op: loop.Loop, points: int) -> Iterator[Slice]:
        """Vector slices over `points`. The last ones narrow, unless a reduction's totals fix them."""
        lanes, at = self._width(op), 0
        least = lanes if isinstance(op, loop.Reduce) else self._b.target.register_lanes(op)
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
        if has_even_tiles(op, axis):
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
                width = min(width, self._b.target.register_lanes(op))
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
