"""Unroll-and-jam: the values, loads and stores of the points that one iteration runs together.

A value is computed once for each combination of the points that it depends on, when it is first
needed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.locations import located
from msir.dialects.loop.linear import Linear
from msir.dialects.symbolic import Dim, is_static, maximum
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Builder, Value, constant, i64, vector


class Slice(NamedTuple):
    """Points of a variable from `offset` on: one, or the first `active` of a vector's `lanes`."""

    offset: int
    lanes: int = 1
    active: int = 1
    flags: Value | None = None
    """Which lanes are active, if that is only known at run time."""

    @property
    def is_partial(self) -> bool:
        return self.active < self.lanes or self.flags is not None

    @property
    def mask(self) -> Value:
        return self.flags or vector((1,) * self.active + (0,) * (self.lanes - self.active), "i1")


Point = dict[SSAValue, Slice]


class _Patch(NamedTuple):
    """Points that are read or written as short rows, and transposed in registers."""

    points: Sequence[Point]
    starts: Sequence[Point]
    """The start of each lane's row."""


def _run_containing(at: int, count: int, longest: int) -> range:
    """Of `count` points in runs whose lengths are falling powers of two, the run that holds `at`."""
    start = 0
    while True:
        length = min(1 << (count - start).bit_length() - 1, longest)
        if at < start + length:
            return range(start, start + length)
        start += length


def moving_variable(op: Operation | None) -> SSAValue | None:
    """The variable of the innermost loop that `op` is printed as. The points of a `dot` need none."""
    if not isinstance(op, loop.Loop):
        return None
    return next(iter(op.variables[: -1 if op.dot > 1 else None][::-1]), None)


def _without(index: Linear, variable: SSAValue | None) -> Linear:
    return Linear({v: c for v, c in index.terms.items() if v is not variable}, index.constant)


class JammedBody:
    """The subclass that prints the loops keeps `_bases` and `_slices` at the current iteration."""

    def __init__(self, kernel: loop.Parallel, builder: Builder) -> None:
        self._b = builder
        self._pointers: dict[SSAValue, Value] = {}
        self._bases: dict[SSAValue, Value] = {}
        self._slices: dict[SSAValue, list[Slice]] = {}
        self._known: dict[Any, Value] = {}
        self._needs: dict[SSAValue, tuple[SSAValue, ...]] = {}
        """The jammed variables that each value depends on."""
        self._offsets: dict[Operation, Linear] = {}
        self._has_symbols = False
        self._analyse(kernel)

    def _analyse(self, op: Operation) -> tuple[SSAValue, ...]:
        used = [variable for value in op.operands for variable in self._needs.get(value, ())]
        if isinstance(op, loop.Loop):
            self._needs.update({v: (v,) for v, step in zip(op.variables, op.steps) if step > 1})
            used = [
                v for inner in op.body.ops for v in self._analyse(inner) if v not in op.variables
            ]
        elif isinstance(op, loop.Subscripted):
            self._offsets[op] = op.offset if isinstance(op, loop.Access) else op.subscripts[0]
        needs = () if isinstance(op, loop.Prefetch) else tuple(dict.fromkeys(used))
        self._needs.update(dict.fromkeys(op.results, needs))
        return needs

    @contextmanager
    def _local_values(self) -> Iterator[None]:
        """Drop the values computed inside on exit, since they do not dominate the code after it."""
        known = len(self._known)
        yield
        while len(self._known) > known:
            self._known.popitem()

    def _points(self, variables: Sequence[SSAValue]) -> Iterator[Point]:
        return (
            dict(zip(variables, parts)) for parts in product(*(self._slices[v] for v in variables))
        )

    def _at_bases(self, index: Linear) -> Value:
        """The value of `index` at the first of the jammed points."""
        for variable in index.terms:
            if (anchor := self._known.get(_without(index, variable))) is not None:
                return self._advanced(anchor, self._bases[variable], index[variable])
        if (anchor := self._known.get(index)) is not None:
            return anchor
        total = i64(0)
        for variable, factor in index.terms.items():
            total = self._advanced(total, self._bases[variable], factor)
        return self._b.op("add", total, index.constant)

    def _anchor(self, op: loop.Loop) -> None:
        """Ahead of the loop over the last variable of `op`, compute where its accesses start.

        Strength reduction gives up on a loop that divides by a symbol, and spends a register on each
        product of symbols. It does not look through a `freeze`.
        """
        b, moving = self._b, moving_variable(op)
        for inner in op.body.ops:
            if isinstance(inner, loop.Prefetch):
                for index in inner.subscripts:
                    start = _without(index, moving)
                    self._known[start] = b.let(f"freeze {self._at_bases(start)}", "i64")
            elif isinstance(inner, loop.Access) and not inner.is_computed:
                start = _without(self._offsets[inner], moving)
                element = arithmetic.memory_type(t.spec_of(inner.buffer.type).dtype)
                rows = [v for v, factor in start.terms.items() if type(factor) is Dim]
                for point in self._points(rows):
                    skipped = sum(part.offset * start[v] for v, part in point.items())
                    at = b.offset(
                        self._pointers[inner.buffer], element, self._at_bases(start + skipped)
                    )
                    self._known[self._anchor_key(inner, point)] = b.let(f"freeze {at}", "ptr")

    def _anchor_key(self, op: loop.Access, point: Point) -> Any:
        moving, terms = moving_variable(op.parent_op()), self._offsets[op].terms
        rows = (v for v, factor in terms.items() if type(factor) is Dim and v is not moving)
        return op, *(point.get(v, Slice(0)).offset for v in rows)

    def _key(self, value: SSAValue, point: Point) -> Any:
        return value, *[point[variable] for variable in self._needs[value]]

    def _value(self, value: SSAValue, point: Point) -> Value:
        key = self._key(value, point)
        if key not in self._known:
            assert isinstance(value.owner, Operation)
            with located(value.owner.location):
                self._known[key] = self._compute(value.owner, point)
        return self._known[key]

    def _compute(self, op: Operation, point: Point) -> Value:
        b = self._b
        if isinstance(op, loop.Constant):
            return arithmetic.literal(op.value, loop.dtype_of(op.result))
        if isinstance(op, loop.Load):
            return self._load(op, point)
        if isinstance(op, loop.Index):
            base, fixed, spread = self._position(op, point)
            return b.op("add", b.op("add", base, fixed), spread or 0)
        operands = [self._value(value, point) for value in op.operands]
        if isinstance(op, loop.Clamp):
            return b.intrinsic(
                "smin", b.intrinsic("smax", operands[0], 0), maximum(op.extent - 1, 0)
            )
        if isinstance(op, loop.Select):
            return b.select(*operands)
        dtype = loop.dtype_of(op.operands[0])
        if isinstance(op, loop.Cast):
            return arithmetic.cast(b, operands[0], dtype, loop.dtype_of(op.result))
        assert isinstance(op, loop.Arithmetic)
        return arithmetic.compute(b, op.function, dtype, operands)

    def _position(
        self, op: Operation, point: Point, is_anchored: bool = False
    ) -> tuple[Value, int, Value | None]:
        """An offset in three parts: one that all points share, a constant, and one for each lane.

        If `is_anchored`, it leaves out what `_anchor` has added already.
        """
        b, offset = self._b, self._offsets[op]
        base, fixed, spread = i64(0), 0 if is_anchored else offset.constant, None
        for variable, factor in offset.terms.items():
            term = self._bases.get(variable) or self._value(variable, point)
            part = point.get(variable, Slice(0))
            is_included = is_anchored and variable is not moving_variable(op.parent_op())
            fixed += 0 if is_included and type(factor) is Dim else part.offset * factor
            if term.lanes > 1:
                steps = b.op("mul", term, factor)
            else:
                base = base if is_included else self._advanced(base, term, factor)
                if part.lanes == 1:
                    continue
                if type(factor) is int:
                    steps = vector(range(0, part.lanes * factor, factor), "i64")
                else:
                    steps = b.op("mul", vector(range(part.lanes), "i64"), factor)
            spread = b.op("add", spread, steps) if spread else steps
        return base, fixed, spread

    def _advanced(self, base: Value, term: Value, factor: int) -> Value:
        b = self._b
        return self._once(
            (base, term, factor), lambda: b.op("add nsw", base, b.op("mul nsw", term, factor))
        )

    def _once(self, key: Any, build: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = build()
        return self._known[key]

    def _address(self, op: loop.Access, point: Point) -> tuple[Value, Slice]:
        """A pointer to the first lane if the lanes are contiguous, and else one for each."""
        b, element = self._b, arithmetic.memory_type(t.spec_of(op.buffer.type).dtype)
        anchor = self._known.get(self._anchor_key(op, point)) if self._has_symbols else None
        base, fixed, spread = self._position(op, point, anchor is not None)
        buffer = anchor or self._pointers[op.buffer]
        pointer = b.offset(
            self._once((buffer, base), lambda: b.offset(buffer, element, base)),
            element,
            b.number(fixed),
        )
        if spread is None:
            return pointer, Slice(0)
        part = next(part for part in point.values() if part.lanes > 1)
        is_contiguous = spread == vector(range(part.lanes), "i64")
        return pointer if is_contiguous else b.offset(pointer, element, spread), part

    def _load(self, op: loop.Load, point: Point) -> Value:
        dtype = loop.dtype_of(op.result)
        if (known := self._folded(op, point)) is not None:
            return known
        if patch := self._patch(op, point):
            self._load_patch(op, patch)
            return self._known[self._key(op.result, point)]
        element = arithmetic.memory_type(dtype)
        stored = self._near(op, point, element) or self._read(*self._address(op, point), element)
        return arithmetic.from_memory(self._b, stored, dtype)

    def _near(self, op: loop.Load, point: Point, element: str) -> Value | None:
        """If the lanes are reversed or a few elements apart, their values without a gather."""
        axis = next((v for v in point if point[v].lanes > 1), None)
        if axis is None or op.is_computed or point[axis].is_partial:
            return None
        stride, (start, lanes, *_) = self._offsets[op][axis], point[axis]
        if not self._b.target.shuffles_stride(stride):
            return None
        lowest = start if stride > 0 else start + lanes - 1
        pointer, _ = self._address(op, point | {axis: Slice(lowest)})
        return self._b.load_spaced(pointer, element, range(0, lanes * stride, stride))

    def _read(self, pointer: Value, part: Slice, element: str) -> Value:
        if pointer.lanes == 1 and not part.is_partial:
            return self._b.load(pointer, element, part.lanes)
        zeros = constant(0, element, part.lanes)
        name = _masked("load" if pointer.lanes == 1 else "gather", zeros, pointer)
        arguments = [pointer, constant(1, "i32"), part.mask, zeros]
        return self._b.call(name, arguments, element, part.lanes)

    def _folded(self, op: loop.Load, point: Point) -> Value | None:
        """An element of a constant table that only the points of a `dot` index."""
        table, parent, offset = op.buffer.owner, op.parent_op(), self._offsets[op]
        if not (isinstance(table, loop.Data) and isinstance(parent, loop.Loop) and parent.dot > 1):
            return None
        field = parent.variables[-1]
        if [*offset.terms] != [field] or not is_static((offset[field], offset.constant)):
            return None
        value = table.value.flat[offset.constant + offset[field] * point[field].offset]
        return arithmetic.literal(value, loop.dtype_of(op.result))

    def _groups(self, op: loop.Load, point: Point, size: int) -> Value:
        """The `size` adjacent elements of each lane as one integer. The lanes are adjacent too."""
        offset, element = self._offsets[op], f"i{size * loop.dtype_of(op.result).bits}"
        first = {v: Slice(part.offset) for v, part in point.items()}
        lanes = next((part for v, part in point.items() if part.lanes > 1 and offset[v]), Slice(0))
        return self._read(self._address(op, first)[0], lanes, element)

    def _patch(self, op: loop.Access, point: Point) -> _Patch | None:
        """If the lanes of `point` are strided, the jammed points that are contiguous with them."""
        offset = self._offsets[op]
        vector_axis = next((v for v in point if point[v].lanes > 1), None)
        along = next((v for v in point if offset[v] == 1 and point[v].lanes == 1), None)
        if vector_axis is None or along is None or offset[vector_axis] in (0, 1) or op.is_computed:
            return None
        start, lanes, *_ = point[vector_axis]
        run = _run_containing(point[along].offset, len(self._slices[along]), lanes)
        if point[vector_axis].is_partial or len(run) == 1:
            return None
        return _Patch(
            [point | {along: Slice(at)} for at in run],
            [
                point | {vector_axis: Slice(start + at), along: Slice(run.start)}
                for at in range(lanes)
            ],
        )

    def _load_patch(self, op: loop.Load, patch: _Patch) -> None:
        b, dtype = self._b, loop.dtype_of(op.result)
        element, length = arithmetic.memory_type(dtype), len(patch.points)
        rows = [b.load(self._address(op, start)[0], element, length) for start in patch.starts]
        for point, column in zip(patch.points, b.transposed(rows)):
            self._known[self._key(op.result, point)] = arithmetic.from_memory(b, column, dtype)

    def _stored(self, op: loop.Store, point: Point) -> Value:
        value = op.operands[1]
        return arithmetic.to_memory(self._b, self._value(value, point), loop.dtype_of(value))

    def _store_patch(self, op: loop.Store, patch: _Patch) -> None:
        b = self._b
        columns = [b.splat(self._stored(op, point), len(patch.starts)) for point in patch.points]
        (across,) = (v for v, part in patch.points[0].items() if part.lanes > 1)
        stride = self._offsets[op][across]
        if type(stride) is int and stride == len(columns) < len(patch.starts):
            return b.store(b.interleaved(columns), self._address(op, patch.starts[0])[0])
        for start, row in zip(patch.starts, b.transposed(columns)):
            b.store(row, self._address(op, start)[0])

    def _store(self, op: loop.Store, point: Point) -> None:
        if patch := self._patch(op, point):
            if point == patch.points[0]:
                self._store_patch(op, patch)
            return
        b, value = self._b, self._stored(op, point)
        pointer, part = self._address(op, point)
        # LLVM 22 widens a masked store of one truncated lane, which then writes past its element.
        lanes = 1 if pointer.lanes == part.active == 1 else part.lanes
        value = b.shuffle(value, [0]) if value.lanes > lanes else b.splat(value, lanes)
        if pointer.lanes == 1 and part.active == lanes and part.flags is None:
            b.store(value, pointer)
        else:
            name = _masked("store" if pointer.lanes == 1 else "scatter", value, pointer)
            b.call(name, [value, pointer, constant(1, "i32"), part.mask])


def _masked(action: str, data: Value, pointer: Value) -> str:
    pointers = "p0" if pointer.lanes == 1 else f"v{pointer.lanes}p0"
    return f"llvm.masked.{action}.{data.suffix}.{pointers}"
