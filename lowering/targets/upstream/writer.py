"""The text of one function, and typed values with which to write its arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType

_PREDICATES = {"==": ("eq", "oeq"), "!=": ("ne", "une"), "<": ("lt", "olt"), "<=": ("le", "ole")}


def type_of(dtype: DType | None) -> str:
    """None is `index`. Integers lose their sign, which `arith` keeps in its ops instead."""
    if dtype is None:
        return "index"
    if dtype.kind == "complex":
        raise NotImplementedError("arith and math have no complex numbers")
    return f"i{dtype.bits}" if dtype.is_integer else str(dtype.mlir)


@dataclass(frozen=True)
class Value:
    """A scalar. A Python number beside it becomes a constant of its type."""

    writer: Writer
    name: str
    dtype: DType | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        return type_of(self.dtype)

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and self.dtype.is_float

    @property
    def sign(self) -> str:
        return "u" if self.dtype and self.dtype.kind in ("unsigned", "bool") else "s"

    def like(self, other: Any) -> Value:
        return other if isinstance(other, Value) else self.writer.constant(other, self.dtype)

    def op(self, name: str, *others: Any) -> Value:
        operands = ", ".join(str(self.like(x)) for x in (self, *others))
        return self.writer.value(f"{name} {operands} : {self.type}", self.dtype)

    def _arith(self, name: str, other: Any) -> Value:
        return self.op(f"arith.{name}{'f' if self.is_float else 'i'}", other)

    def _is_index_beside(self, other: Any, number: int) -> bool:
        return self.dtype is None and type(other) is int and other == number

    def __add__(self, other: Any) -> Value:
        return self if self._is_index_beside(other, 0) else self._arith("add", other)

    def __mul__(self, other: Any) -> Value:
        return self if self._is_index_beside(other, 1) else self._arith("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Value:
        return self._arith("sub", other)

    def __and__(self, other: Any) -> Value:
        return self._arith("and", other)

    def __or__(self, other: Any) -> Value:
        return self._arith("or", other)

    def __xor__(self, other: Any) -> Value:
        return self._arith("xor", other)

    def extreme(self, which: str, other: Any) -> Value:
        """`which` is "min" or "max". A NaN wins."""
        return self.op(f"arith.{which}{'imumf' if self.is_float else f'{self.sign}i'}", other)

    def compare(self, relation: str, other: Any) -> Value:
        integral, floating = _PREDICATES[relation]
        sign = self.sign if "<" in relation else ""
        op = f"cmpf {floating}" if self.is_float else f"cmpi {sign}{integral}"
        return self.writer.value(f"arith.{op}, {self}, {self.like(other)} : {self.type}", t.BOOL)

    def where(self, condition: Value, replacement: Any) -> Value:
        """This value, or `replacement` where the condition holds."""
        text = f"arith.select {condition}, {self.like(replacement)}, {self} : {self.type}"
        return self.writer.value(text, self.dtype)

    def convert(self, op: str, dtype: DType | None) -> Value:
        return self.writer.value(f"arith.{op} {self} : {self.type} to {type_of(dtype)}", dtype)


@dataclass(frozen=True)
class Memory:
    """A memref in row-major order. None in its shape is a dynamic extent."""

    writer: Writer
    name: str
    shape: tuple[int | None, ...]
    dtype: DType | None

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        extents = "".join("?x" if n is None else f"{n}x" for n in self.shape)
        return f"memref<{extents}{type_of(self.dtype)}>"

    def _element(self, subscripts: Sequence[Value | int]) -> str:
        return f"{self}[{', '.join(str(self.writer.index(i)) for i in subscripts)}] : {self.type}"

    def load(self, *subscripts: Value | int) -> Value:
        return self.writer.value(f"memref.load {self._element(subscripts)}", self.dtype)

    def store(self, value: Value, *subscripts: Value | int) -> None:
        self.writer.line(f"memref.store {value}, {self._element(subscripts)}")

    def reshaped(self, shape: Sequence[Value | int]) -> Memory:
        """The start of this memory. Only the first extent may be dynamic."""
        extents = tuple(n if isinstance(n, int) else None for n in shape)
        if extents == self.shape and None not in extents:
            return self
        view = Memory(self.writer, self.writer.fresh(), extents, self.dtype)
        strides = [int(np.prod(np.array(extents[at + 1 :]))) for at in range(len(extents))]
        self.writer.line(
            f"{view} = memref.reinterpret_cast {self} to offset: [0], "
            f"sizes: [{', '.join(map(str, shape))}], strides: {strides} "
            f": {self.type} to {view.type}"
        )
        return view

    def free(self) -> None:
        self.writer.line(f"memref.dealloc {self} : {self.type}")


class Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, str] = {}
        self._numbers = count()
        self._depth = 2

    def body(self) -> list[str]:
        constants = (f"    {name} = arith.constant {x}" for x, name in self._constants.items())
        return [*constants, *self._lines]

    def fresh(self, stem: str = "") -> str:
        return f"%{stem}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def value(self, text: str, dtype: DType | None = None) -> Value:
        value = Value(self, self.fresh(), dtype)
        self.line(f"{value} = {text}")
        return value

    def constant(self, number: Any, dtype: DType | None = None) -> Value:
        if dtype is None:
            text, name = f"{number} : index", f"%c{number}"
        else:
            text, name = _literal(number, dtype), f"%cst{len(self._constants)}"
        return Value(self, self._constants.setdefault(text, name), dtype)

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number)

    def allocate(self, shape: Sequence[Value | int], dtype: DType | None) -> Memory:
        extents = tuple(n if isinstance(n, int) else None for n in shape)
        memory = Memory(self, self.fresh(), extents, dtype)
        sizes = ", ".join(str(n) for n in shape if isinstance(n, Value))
        self.line(f"{memory} = memref.alloc({sizes}) : {memory.type}")
        return memory

    @contextmanager
    def region(self, opening: str, closing: str | None = "}") -> Iterator[None]:
        self.line(f"{opening} {{")
        self._depth += 1
        yield
        self._depth -= 1
        if closing:
            self.line(closing)

    def _range(self, variable: Value, end: Value | int) -> str:
        return f"scf.for {variable} = {self.index(0)} to {self.index(end)} step {self.index(1)}"

    @contextmanager
    def each(self, end: Value | int) -> Iterator[Value]:
        variable = Value(self, self.fresh("i"))
        with self.region(self._range(variable, end)):
            yield variable

    def fold(
        self, end: Value | int, initial: Sequence[Value], step: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """A loop that carries values. `step` takes the variable, and then those."""
        variable, name = Value(self, self.fresh("i")), self.fresh()
        carried = [Value(self, self.fresh("acc"), x.dtype) for x in initial]
        pairs = ", ".join(f"{a} = {b}" for a, b in zip(carried, initial))
        types = ", ".join(x.type for x in initial)
        results = name if len(initial) == 1 else f"{name}:{len(initial)}"
        header = f"{results} = {self._range(variable, end)} iter_args({pairs}) -> ({types})"
        with self.region(header):
            self.line(f"scf.yield {', '.join(map(str, step(variable, *carried)))} : {types}")
        names = [name] if len(initial) == 1 else [f"{name}#{at}" for at in range(len(initial))]
        return [Value(self, result, x.dtype) for result, x in zip(names, initial)]


def _literal(number: Any, dtype: DType) -> str:
    scalar = np.array(number, dtype.numpy)
    if dtype is t.BOOL:
        return "true" if scalar else "false"
    if not dtype.is_float:
        return f"{scalar.view(f'i{scalar.itemsize}')} : {type_of(dtype)}"
    if np.isfinite(wide := float(scalar)):
        return f"{np.format_float_scientific(wide, trim='0')} : {type_of(dtype)}"
    return f"{int(scalar.view(f'u{scalar.itemsize}')):#x} : {type_of(dtype)}"
