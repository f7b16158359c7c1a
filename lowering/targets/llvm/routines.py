"""Functions that the printer writes for itself, for the ops on whole buffers.

A routine's variables are the fields of a named tuple of Values, its frame. Constant fields are
compiled into the routine, and the others become its parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

from msir.dialects.symbolic import known_at_most
from msir.lowering.targets.llvm.builder import Builder, Value, i64
from msir.lowering.targets.target import Target

Frame = TypeVar("Frame", bound=tuple[Value, ...])
State = Sequence[Value]
Condition = bool | Value
"""A bool if the extents decide it while compiling."""

HOST = Value("%host", "ptr")
_SHARE = Value("%first", "i64"), Value("%end", "i64"), Value("%thread", "i64")


class Library:
    """The routines of one module. Those that print alike are defined once."""

    def __init__(self, declarations: dict[str, str], target: Target) -> None:
        self.declarations, self.target = declarations, target
        self.uses_threads = False
        self.definitions: dict[str, str] = {}
        """The parameters and the body of each routine, by its name."""
        self._names: dict[str, str] = {}

    def define(self, text: str) -> str:
        name = self._names.setdefault(text, f"@routine{len(self._names)}")
        self.definitions[name] = text
        return name


def _is_constant(value: Value) -> bool:
    return not value.text.startswith("%")


def _with_fields(frame: Frame, fields: Sequence[Value]) -> Frame:
    kind: Any = type(frame)
    return kind._make(fields)  # type: ignore[no-any-return]


class Routine(Builder):
    """The body of a function, which may call routines and give work to the thread pool."""

    def __init__(self, library: Library) -> None:
        super().__init__(library.declarations, library.target)
        self.library, self.stack_words = library, 0

    def _text(self, parameters: Sequence[Value]) -> str:
        return "\n".join(
            [f"({', '.join(map(str, parameters))}) #0 {{", *self.lines, "  ret void", "}"]
        )

    def stack(self, element: str, count: int) -> Value:
        """Memory in the frame. It is reserved at the entry, so that a loop does not add to it."""
        name = self.name()
        self.lines[0] += f"\n  {name} = alloca {element}, i64 {count}"
        self.stack_words += count
        return Value(name, "ptr")

    def invoke(
        self, frame: Frame, body: Callable[[Routine, Frame], object], name: str | None = None
    ) -> None:
        """Run `body` as a function of its own. With a `name`, it may be recursive."""
        passed = [at for at, x in enumerate(frame) if name or not _is_constant(x)]
        if name not in self.library.definitions:
            if name:
                self.library.definitions[name] = ""
            inner = Routine(self.library)
            own = [x._replace(text=f"%p{at}") if at in passed else x for at, x in enumerate(frame)]
            body(inner, _with_fields(frame, own))
            text = inner._text([own[at] for at in passed])
            name = name or self.library.define(text)
            self.library.definitions[name] = text
        self.do(f"call void {name}({', '.join(str(frame[at]) for at in passed)})")

    def share(
        self,
        host: Value,
        is_shared: Condition,
        count: Value,
        frame: Frame,
        job: Callable[[Routine, Frame, Value, Value, Value], object],
    ) -> None:
        """Run `job(routine, frame, first, end, thread)` on ranges that cover `count` iterations."""
        inner, table = Routine(self.library), Value("%frame", "ptr")
        slots, own = self.stack("i64", len(frame)), list(frame)
        for at, value in enumerate(frame):
            if not _is_constant(value):
                self.put(value, slots, i64(at), "i64")
                own[at] = inner.load(inner.offset(table, "i64", i64(at)), value.element)
        job(inner, _with_fields(frame, own), *_SHARE)
        name = self.library.define(inner._text([table, *_SHARE]))

        def in_parallel() -> None:
            self.library.uses_threads = True
            field = self.let(f"getelementptr %Host, {host}, i32 0, i32 1", "ptr")
            self.do(
                f"call void {self.load(field, 'ptr').text}({host}, ptr {name}, {slots}, {count})"
            )

        def alone() -> None:
            self.do(f"call void {name}({slots}, i64 0, {count}, i64 0)")

        self.when(is_shared, in_parallel, alone)

    def threads(self, host: Value, is_shared: Condition = True) -> Value:
        return self.pick(is_shared, self.load(host, "i64"), i64(1))

    def at_least(self, extent: int, least: int) -> Condition:
        if known_at_most(least, extent) or known_at_most(extent + 1, least):
            return known_at_most(least, extent)
        return self.op("icmp sge", self.number(extent), least)

    def both(self, a: Condition, b: Condition) -> Condition:
        if isinstance(a, bool):
            return a and b
        return (b and a) if isinstance(b, bool) else self.op("and", a, b)

    def pick(self, condition: Condition, then: Value, otherwise: Value) -> Value:
        if isinstance(condition, bool):
            return then if condition else otherwise
        return self.select(condition, then, otherwise)

    def when(
        self,
        condition: Condition,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        if isinstance(condition, bool):
            (then if condition else otherwise)()
        else:
            self.branch(condition, then, otherwise)

    def get(self, array: Value, element: str, index: Value, lanes: int = 1) -> Value:
        return self.load(self.offset(array, element, index), element, lanes)

    def put(self, value: Value, array: Value, index: Value, element: str | None = None) -> None:
        self.store(value, self.offset(array, element or value.element, index))

    def each(self, start: Value, stop: Value, body: Callable[[Value], object]) -> None:
        def iteration(index: Value, state: State) -> State:
            body(index)
            return state

        self.repeat_if_any(start, stop, 1, [], iteration)

    def fold(
        self, start: Value, stop: Value, first: Value, body: Callable[[Value, Value], Value]
    ) -> Value:
        """A loop that carries one value."""
        return self.repeat_if_any(start, stop, 1, [first], lambda at, x: [body(at, x[0])])[0]

    def whole_vectors(self, start: Value, stop: Value, lanes: int) -> Value:
        """Where the last full vector of a range ends. `lanes` is a power of two."""
        return self.op("add", start, self.op("and", self.op("sub", stop, start), -lanes))

    def each_vector(
        self, start: Value, stop: Value, lanes: int, body: Callable[[Value, int], object]
    ) -> None:
        """`body(index, lanes)` for full vectors, and then for single elements."""

        def iteration(index: Value, state: State) -> State:
            body(index, lanes)
            return state

        middle = self.whole_vectors(start, stop, lanes)
        self.repeat_if_any(start, middle, lanes, [], iteration)
        self.each(middle, stop, lambda index: body(index, 1))

    def reduced(
        self,
        start: Value,
        stop: Value,
        lanes: int,
        read: Callable[[Value, int], Value],
        reductions: Sequence[tuple[Value, Callable[[Value, Value], Value]]],
    ) -> State:
        """What `read` gives over a range, under each pair of an identity and an operation."""

        def step(lanes: int) -> Callable[[Value, State], State]:
            def update(index: Value, totals: State) -> State:
                item = read(index, lanes)
                return [join(total, item) for total, (_, join) in zip(totals, reductions)]

            return update

        def halved(total: Value, join: Callable[[Value, Value], Value]) -> Value:
            while (count := total.lanes) > 1:
                halves = range(count // 2), range(count // 2, count)
                total = reduce(join, [self.shuffle(total, half) for half in halves])
            return total

        middle = self.whole_vectors(start, stop, lanes)
        neutral = [self.splat(identity, lanes) for identity, _ in reductions]
        wide = self.repeat_if_any(start, middle, lanes, neutral, step(lanes))
        totals = [halved(total, join) for total, (_, join) in zip(wide, reductions)]
        return self.repeat_if_any(middle, stop, 1, totals, step(1))

    def part(self, count: Value, parts: Value, number: Value) -> tuple[Value, Value]:
        """The range of one of `parts` even parts of `count` items."""
        start, stop = (
            self.op("udiv", self.op("mul", count, at), parts)
            for at in (number, self.op("add", number, 1))
        )
        return start, stop

    def ceil_div(self, a: Value, b: Value) -> Value:
        return self.op("udiv", self.op("add", a, self.op("sub", b, 1)), b)
