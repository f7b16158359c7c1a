"""Writing LLVM IR as text, which is forty times cheaper than through `llvmlite.ir`."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from msir.dialects.symbolic import Dim
from msir.lowering.targets.target import Target

_FLOATS = {"float": "f32", "double": "f64"}


class Value(NamedTuple):
    """A scalar, or a vector of `lanes` of them."""

    text: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOATS

    @property
    def suffix(self) -> str:
        """This type in the name of an intrinsic."""
        scalar = _FLOATS.get(self.element, self.element)
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Operand = Value | float


def constant(number: float, element: str, lanes: int = 1) -> Value:
    if element in _FLOATS:
        exact = float(np.float32(number)) if element == "float" else float(number)
        text = f"0x{struct.pack('>d', exact).hex().upper()}"
    else:
        half = 1 << (int(element[1:]) - 1)
        text = str((int(number) + half) % (2 * half) - half)
    return Value(text if lanes == 1 else f"splat ({element} {text})", element, lanes)


@lru_cache(maxsize=1024)
def vector(numbers: tuple[int, ...] | range, element: str) -> Value:
    return Value(
        f"<{', '.join(str(constant(n, element)) for n in numbers)}>", element, len(numbers)
    )


@lru_cache(maxsize=4096)
def i64(number: int) -> Value:
    return constant(number, "i64")


class Builder:
    """The body of one function. Python numbers take the type of the Value beside them."""

    def __init__(self, declarations: dict[str, str], target: Target, stem: str = "%v") -> None:
        self.target, self._stem = target, stem
        self.extent: Callable[[Dim], Value]
        """Gives the value of a symbolic extent. The owner sets it, if the module has any."""
        self.lines = ["entry:"]
        self.label = "entry"
        self.slots: list[str] = []
        """The `alloca`s, which the owner puts in the entry block."""
        self._declarations = declarations
        self._numbers = count()

    def name(self, stem: str | None = None) -> str:
        return f"{stem or self._stem}{next(self._numbers)}"

    def number(self, value: int) -> Value:
        """An i64, which may be symbolic."""
        return self.extent(value) if type(value) is Dim else i64(value)

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str, element: str, lanes: int = 1) -> Value:
        name = self.name()
        self.lines.append(f"  {name} = {instruction}")
        return Value(name, element, lanes)

    def stack_slot(self, like: Value) -> Value:
        slot = Value(self.name(), "ptr")
        self.slots.append(f"  {slot.text} = alloca {like.type}")
        return slot

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        wide = Value("poison", value.element, lanes)
        if not value.text.startswith("%"):
            return wide._replace(text=f"splat ({value})")
        first = self.let(f"insertelement {wide}, {value}, i32 0", value.element, lanes)
        return self.shuffle(first, [0] * lanes)

    def shuffle(self, value: Value, lanes: Sequence[int]) -> Value:
        if len(lanes) == 1:
            return self.let(f"extractelement {value}, i32 {lanes[0]}", value.element)
        return self.mixed(value, value._replace(text="poison"), lanes)

    def mixed(self, a: Value, b: Value, lanes: Iterable[int]) -> Value:
        order = vector(tuple(lanes), "i32")
        return self.let(f"shufflevector {a}, {b}, {order}", a.element, order.lanes)

    def interleaved(self, columns: Sequence[Value]) -> Value:
        """The matrix of `columns` in row-major order. Their count is a power of two."""
        if len(columns) == 1:
            return columns[0]
        even, odd = self.interleaved(columns[::2]), self.interleaved(columns[1::2])
        return self.mixed(even, odd, (at // 2 + at % 2 * odd.lanes for at in range(2 * odd.lanes)))

    def transposed(self, rows: Sequence[Value]) -> Sequence[Value]:
        """The columns of a matrix whose sides are powers of two.

        With its elements in a row, interleaving the halves log2(rows) times transposes it.
        """
        count, lanes = len(rows), max(len(rows), rows[0].lanes)
        while rows[0].lanes < lanes:
            rows = [self.mixed(a, b, range(2 * a.lanes)) for a, b in zip(rows[::2], rows[1::2])]
        for _ in range(count.bit_length() - 1):
            rows = [
                self.mixed(a, b, (start + at // 2 + at % 2 * lanes for at in range(lanes)))
                for a, b in zip(rows, rows[len(rows) // 2 :])
                for start in (0, lanes // 2)
            ]
        if count == lanes:
            return rows
        starts = range(0, lanes, count)
        return [self.shuffle(row, range(at, at + count)) for row in rows for at in starts]

    def _matched(self, operands: Sequence[Operand], lanes: int = 1) -> list[Value]:
        operands = [self.extent(x) if type(x) is Dim else x for x in operands]
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max(lanes, *(value.lanes for value in values))
        return [
            self.splat(x, lanes) if isinstance(x, Value) else constant(x, values[0].element, lanes)
            for x in operands
        ]

    def op(self, instruction: str, left: Operand, right: Operand) -> Value:
        """A binary instruction or a comparison, such as "fadd" or "icmp slt"."""
        a, b = self._matched((left, right))
        return self.let(
            f"{instruction} {a}, {b.text}", "i1" if "cmp" in instruction else a.element, a.lanes
        )

    def select(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        a, b = self._matched((then, otherwise), condition.lanes)
        return self.let(f"select {condition}, {a}, {b}", a.element, a.lanes)

    def convert(self, instruction: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        return self.let(
            f"{instruction} {value} to {value._replace(element=element).type}", element, value.lanes
        )

    def call(
        self, function: str, arguments: Sequence[Value], element: str = "void", lanes: int = 1
    ) -> Value:
        """Call a function that another library defines."""
        result = Value("", element, lanes)
        self._declarations[function] = (
            f"declare {result.type} @{function}({', '.join(a.type for a in arguments)})"
        )
        text = f"call {result.type} @{function}({', '.join(map(str, arguments))})"
        if element != "void":
            return self.let(text, element, lanes)
        self.do(text)
        return result

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        values = self._matched(operands)
        return self.call(
            f"llvm.{name}.{values[0].suffix}", values, values[0].element, values[0].lanes
        )

    def each_lane(self, function: str, *operands: Value) -> Value:
        """Apply a function of the C library, which has no vector form."""
        values = self._matched(operands)
        result = values[0]._replace(text="poison")
        function += "f" if result.element == "float" else ""
        if result.lanes == 1:
            return self.call(function, values, result.element)
        for lane in range(result.lanes):
            item = self.call(
                function, [self.shuffle(value, [lane]) for value in values], result.element
            )
            result = self.let(
                f"insertelement {result}, {item}, i32 {lane}", result.element, result.lanes
            )
        return result

    def offset(self, pointer: Value, element: str, index: Value) -> Value:
        if index.text == "0":
            return pointer
        return self.let(
            f"getelementptr {element}, {pointer}, {index}", "ptr", max(pointer.lanes, index.lanes)
        )

    def load(self, pointer: Value, element: str, lanes: int = 1) -> Value:
        return self.let(
            f"load {Value('', element, lanes).type}, {pointer}, align 1", element, lanes
        )

    def load_spaced(self, pointer: Value, element: str, places: range) -> Value:
        """The elements at `places`, the least of which is at `pointer`.

        Two loads cover them, and overlap so that neither reads past the last one.
        """
        least, span = min(places), max(places) - min(places) + 1
        half = 1 << span.bit_length() - 1
        low = self.load(pointer, element, half)
        high = self.load(self.offset(pointer, element, i64(span - half)), element, half)
        lanes = (at - least if at - least < half else at - least + 2 * half - span for at in places)
        return self.mixed(low, high, lanes)

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def repeat(
        self,
        start: Value,
        stop: Value,
        step: int,
        state: Sequence[Value],
        body: Callable[[Value, Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """A loop of at least one iteration, which carries `state`."""
        outer, head, end = self.label, self.name("loop"), self.name("done")
        self.do(f"br label %{head}")
        self.start(head)
        at = len(self.lines)
        carried = [value._replace(text=self.name()) for value in (start, *state)]
        following = body(carried[0], carried[1:])
        next_index = self.op("add nsw", carried[0], step)
        self.do(f"br {self.op('icmp slt', next_index, stop)}, label %{head}, label %{end}")
        self.lines[at:at] = [
            f"  {phi.text} = phi {phi.type} [{first.text}, %{outer}], [{later.text}, %{self.label}]"
            for phi, first, later in zip(
                carried, (start, *state), (next_index, *following), strict=True
            )
        ]
        self.start(end)
        return following

    def repeat_if_any(
        self,
        start: Value,
        stop: Value,
        step: int,
        state: Sequence[Value],
        body: Callable[[Value, Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """As `repeat`, for a range that may be empty."""
        has_any = self.op("icmp slt", start, stop)
        return self.choose_all(
            has_any, lambda: self.repeat(start, stop, step, state, body), lambda: state
        )

    def choose(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """As `select`, but computing only the value that is chosen."""
        return self.choose_all(condition, lambda: [then()], lambda: [otherwise()])[0]

    def choose_all(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        ends: list[tuple[Sequence[Value], str]] = []
        self.branch(
            condition,
            lambda: ends.append((then(), self.label)),
            lambda: ends.append((otherwise(), self.label)),
        )
        (firsts, first), (seconds, second) = ends
        return [
            self.let(
                f"phi {a.type} [{a.text}, %{first}], [{b.text}, %{second}]", a.element, a.lanes
            )
            for a, b in zip(firsts, seconds, strict=True)
        ]

    def any(self, flags: Value) -> Value:
        if flags.lanes == 1:
            return flags
        return self.call(f"llvm.vector.reduce.or.{flags.suffix}", [flags], "i1")

    def branch(
        self,
        condition: Value,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        labels = self.name("then"), self.name("else")
        end = self.name("join")
        self.do(f"br {condition}, label %{labels[0]}, label %{labels[1]}")
        for label, arm in zip(labels, (then, otherwise)):
            self.start(label)
            arm()
            self.do(f"br label %{end}")
        self.start(end)
