"""The values that the partial evaluator uses besides Python objects, Tensors and Numbers."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.runtime.number import Number, kind_of
from msir.runtime.tensor import Tensor, clock, is_constant, spec_of_tensor
from msir.runtime.tensor.core import not_constant
from msir.runtime.tensor.graph import call, current_graph

MAX_SEQUENCE_LENGTH = 1 << 22
"""The most items that compile-time Python may take from one iterable."""

ATOMS = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type(...),
    DType,
    np.generic,
    np.dtype,
)


class Absent(Enum):
    UNBOUND = "unbound"
    DEAD = "dead"
    """The bottom of the lattice: a value that is never read, and so joins with any other."""


UNBOUND, DEAD = Absent.UNBOUND, Absent.DEAD


class Unreachable(BaseException):
    """Every path to this point has raised at run time."""


class Conflict(NamedTuple):
    """The result of a failed join. It is an error only if the program reads it."""

    error: Exception


@dataclass(eq=False)
class LocalVariable:
    name: str
    value: Any = UNBOUND
    created_at: int = field(default_factory=clock.__next__)


@dataclass(eq=False)
class Closure:
    """A `pyfront.function` together with its default values and its environment."""

    op: py.Function
    defaults: Sequence[Any]
    variables: dict[str, Any]
    """For each enclosing name, its LocalVariable, or its cell if the function was captured."""
    globals: dict[str, Any]

    def __post_init__(self) -> None:
        self.__name__ = self.__qualname__ = self.op.label

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_graph() is None:
            raise refusal(
                TypeError(
                    f"'{self.op.label}' is defined in a compiled function, and cannot run outside it"
                )
            )
        return call(self, *args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class _Proxy:
    """A proxy for a run-time value. It refuses every use that Python would make of it."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise not_constant(f"this use of a {describe(self)}")

    __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __array__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __repr__ = __str__ = __format__ = _refuse


class Field(NamedTuple):
    """A run-time value in a string, with a conversion and a format spec for `ge.Print`."""

    tensor: Tensor
    conversion: str
    spec: str

    def placeholder(self, number: int) -> str:
        conversion = f"!{self.conversion}" if self.conversion else ""
        spec = f":{self.spec}" if self.spec else ""
        return f"{{{number}{conversion}{spec}}}"


class Template(_Proxy):
    """A string that contains run-time values."""

    def __init__(self, parts: Sequence[str | Field]) -> None:
        self.parts = parts

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(part.tensor for part in self.parts if isinstance(part, Field))

    @property
    def text(self) -> str:
        numbers = iter(range(len(self.parts)))
        return "".join(
            part.replace("{", "{{").replace("}", "}}")
            if isinstance(part, str)
            else part.placeholder(next(numbers))
            for part in self.parts
        )

    def __add__(self, other: Any) -> Any:
        return joined([self, other]) if isinstance(other, str | Template) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return joined([other, self]) if isinstance(other, str) else NotImplemented


def joined(texts: Iterable[str | Template]) -> str | Template:
    parts = [
        part for text in texts for part in (text.parts if isinstance(text, Template) else [text])
    ]
    return (
        Template(parts)
        if any(isinstance(part, Field) for part in parts)
        else "".join(map(str, parts))
    )


class Choice(_Proxy):
    """One of `options`, selected at run time by an Int64 scalar."""

    def __init__(self, selector: Tensor, options: Sequence[Any]) -> None:
        self.selector, self.options = selector, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self, *args, **kwargs)


class Span(_Proxy):
    """A `range` with at least one bound that is only known at run time."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step


class DictView(tuple[Any, ...], Set[Any]):
    """A snapshot of the keys or the items of a dict. Like a live view, it compares as a set."""

    __eq__: Any = Set.__eq__
    __lt__: Any = Set.__lt__
    __le__: Any = Set.__le__
    __gt__: Any = Set.__gt__
    __ge__: Any = Set.__ge__
    __ne__ = object.__ne__
    __hash__ = tuple.__hash__

    @classmethod
    def _from_iterable(cls, values: Iterable[Any]) -> set[Any]:
        return set(values)


class ReplayableIterator:
    """An iterator that buffers its items, so that its position can be rolled back."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._source = iter(items)
        self._items: list[Any] = []
        self.position = 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        state: Any = current_graph()
        state.require_valid(self)
        if self.position == len(self._items):
            if self.position >= MAX_SEQUENCE_LENGTH:
                raise too_long()
            with state.monitor.on():
                self._items.append(next(self._source))
        state.before_write(self)
        self.position += 1
        return self._items[self.position - 1]


def too_long() -> Exception:
    return refusal(
        MemoryError(
            f"a sequence of more than {MAX_SEQUENCE_LENGTH} items cannot be made at compile time"
        ),
        "use a Tensor",
    )


def is_run_time(value: Any) -> bool:
    return isinstance(value, Number | _Proxy) or (
        isinstance(value, Tensor) and not is_constant(value)
    )


def members(value: Any) -> Iterable[Any]:
    """Return the direct members of a built-in container."""
    if isinstance(value, dict):
        return (*value, *value.values())
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return value if isinstance(value, tuple | list | set | frozenset | deque) else ()


def reachable(values: Iterable[Any]) -> Iterator[Any]:
    """Yield `values` and their transitive members once each, skipping immutable atoms."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if not isinstance(value, ATOMS) and id(value) not in seen:
            seen.add(id(value))
            yield value
            pending += members(value)


def memory_of(array: np.ndarray) -> int:
    """Return a key that an array shares with all its views."""
    return id(array if array.base is None else array.base)


def varies(*values: Any) -> bool:
    return any(map(is_run_time, reachable(values)))


def has_proxies(*values: Any) -> bool:
    """Whether `values` contain a proxy, whose type differs from that of the run-time value."""
    return any(isinstance(value, Number | _Proxy) for value in reachable(values))


def same(a: Any, b: Any) -> bool:
    """Whether `a` and `b` are interchangeable. Types must match, and so must a zero's sign."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex):
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    if isinstance(a, np.generic):
        return bool(a.tobytes() == b.tobytes())
    if isinstance(a, tuple | slice):
        first, second = (tuple(members(value)) for value in (a, b))
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(a, MethodType):
        return a.__func__ is b.__func__ and a.__self__ is b.__self__
    if isinstance(a, Closure):
        shared = a.variables.keys() == b.variables.keys() and all(
            map(same, a.variables.values(), b.variables.values())
        )
        return a.op is b.op and shared and same(tuple(a.defaults), tuple(b.defaults))
    if isinstance(a, range):
        return repr(a) == repr(b)
    return isinstance(a, (*ATOMS, BuiltinMethodType)) and bool(a == b)


def python_type(value: Any) -> type:
    """Return the type that `value` has when the program runs."""
    if isinstance(value, Number):
        return kind_of(value)
    proxies: dict[type, type] = {Template: str, Span: range, Closure: type(same)}
    return proxies.get(type(value), type(value))


def describe(value: Any) -> str:
    """Return the type of `value`, as MindSpore writes it in messages."""
    if isinstance(value, Tensor):
        return str(spec_of_tensor(value))
    if isinstance(value, Choice):
        return " or ".join(dict.fromkeys(map(describe, value.options)))
    if isinstance(value, Absent):
        return str(value.value)
    kind = python_type(value)
    names = {
        bool: "Bool",
        int: "Int64",
        float: "Float32",
        str: "String",
        tuple: "Tuple",
        list: "List",
        dict: "Dictionary",
        type(None): "None",
        DType: "Type",
    }
    length = f" of {len(value)}" if isinstance(value, tuple | list | dict) else ""
    return names.get(kind, kind.__name__) + length
