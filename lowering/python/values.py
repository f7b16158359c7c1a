"""The values that the partial evaluator uses besides Python objects, Tensors and Numbers."""

from __future__ import annotations

import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from itertools import takewhile
from operator import length_hint
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from xdsl.dialects import func, scf
from xdsl.ir import Operation

from msir.dialects import ge
from msir.dialects import pyfront as py
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.dialects.symbolic import Dim, expects_equal, guarding, resolved
from msir.runtime.number import Number, as_scalar, kind_of
from msir.runtime.tensor import Tensor, clock, is_constant, spec_of_tensor
from msir.runtime.tensor.core import not_constant
from msir.runtime.tensor.graph import call, current_graph

MAX_SEQUENCE_LENGTH = 1 << 22
"""The most items that compile-time Python may take from one iterable."""
MAX_UNROLLED_ITERATIONS = 200_000
"""The number of iterations after which unrolling is refused."""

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


RESUME_POINT = "$point"
"""The name of the variable that says where a generator is suspended."""


class IteratorVariable(LocalVariable):
    """A part of an iterator's own state, such as a generator's local."""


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


def is_numeric(value: Any) -> bool:
    return isinstance(value, Tensor | Number) or type(value) in (bool, int, float)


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


@dataclass(frozen=True)
class Position:
    """The snapshot of an iterator. Two that differ have no join."""

    drawn: int


class _Draw(NamedTuple):
    item: Any
    error: Exception | None
    is_repeatable: bool


class ReplayableIterator:
    """An iterator whose position can be rolled back. This one buffers the items of a library's."""

    longest = MAX_SEQUENCE_LENGTH
    """The most items that may be drawn in one go."""
    exported: tuple[Any, ...] | None = None
    """The items that were left when the iterator became a result of the graph."""

    def __init__(self, items: Iterable[Any], length: float = 0) -> None:
        self._source = iter(items)
        self.kind: type = type(self._source)
        """The type of the iterator that the program has in CPython."""
        self._length = length or known_length(items) or _length_hint(self._source)
        self._draws: list[_Draw] = []
        self.position = 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def remaining(self) -> float:
        """Return how many draws are known to be left, which is 0 if nothing is known."""
        return max(self._length - self.position, 0)

    def __next__(self) -> Any:
        state: Any = current_graph()
        state.require_valid(self)
        state.count_steps(1)
        if self.position == len(self._draws):
            self._draws.append(self._draw_from_source(state))
        elif not self._draws[self.position].is_repeatable:
            # The earlier draw may have been in an attempt to roll a loop, so try without any.
            state.has_rolled |= state.mode.rolls_loops
            raise refusal(
                TypeError(
                    "taking the next item has an effect, and a variable decides whether it is taken"
                ),
                f"write a generator function in place of {self.kind.__name__}",
            )
        item, error, is_repeatable = self._draws[self.position]
        if not (isinstance(error, StopIteration) and is_repeatable):
            state.before_write(self)
            self.position += 1
        if error is not None:
            raise error
        return item

    def _draw_from_source(self, state: Any) -> _Draw:
        item, error, last = None, None, state.block.last_op
        with state.journal.transaction() as transaction, state.monitor.on():
            try:
                item = next(self._source)
            except Exception as raised:
                error = raised
        for place, snapshot in transaction.changes.values():
            state.journal.write(place, snapshot)
        added = takewhile(lambda op: op is not last, reversed(state.block.ops))
        return _Draw(item, error, not (transaction.changes or has_effects(added)))


def _length_hint(iterator: Iterator[Any]) -> float:
    try:
        return length_hint(iterator)
    except OverflowError:
        return math.inf


def has_effects(ops: Iterable[Operation]) -> bool:
    """Whether running `ops` may print, communicate, fail, or not end."""
    kinds = ge.Print, ge.Assert, ge.Collective, scf.WhileOp, func.CallOp
    return any(isinstance(inner, kinds) for op in ops for inner in op.walk())


def known_length(value: Any) -> float:
    """Return how many items `value` is known to have without drawing any, or else 0."""
    if isinstance(value, ReplayableIterator):
        return value.remaining()
    if isinstance(value, range):
        # `len` fails beyond 63 bits.
        return max(-((value.start - value.stop) // value.step), 0)
    is_sized = type(value) in (list, tuple, str) or isinstance(value, Tensor) and value.ndim
    return len(value) if is_sized else 0


def too_long(limit: int = MAX_SEQUENCE_LENGTH) -> Exception:
    return refusal(
        MemoryError(f"a sequence of more than {limit} items cannot be made at compile time"),
        "use a Tensor",
    )


def is_run_time(value: Any) -> bool:
    return isinstance(value, Number | _Proxy) or (
        isinstance(value, Tensor) and not is_constant(value)
    )


def has_dims(*values: Any) -> bool:
    """Whether `values` contain a symbolic extent."""
    return any(Dim in map(type, members(value)) for value in reachable([values]))


def as_number(value: Any) -> Any:
    """A symbolic extent as a run-time int, and any other value as it is."""
    return Number(as_scalar(value)) if type(value := resolved(value)) is Dim else value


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
    if Dim in (type(a), type(b)):
        return {type(a), type(b)} <= {int, Dim} and expects_equal(a, b)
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
    return isinstance(a, (*ATOMS, BuiltinMethodType, Position)) and bool(a == b)


def python_type(value: Any) -> type:
    """Return the type that `value` has when the program runs."""
    if isinstance(value, Number):
        return value._kind or kind_of(value)
    if isinstance(value, ReplayableIterator):
        return value.kind
    proxies: dict[type, type] = {Dim: int, Template: str, Span: range, Closure: type(same)}
    return proxies.get(type(value), type(value))


def describe(value: Any) -> str:
    """Return the type of `value`, as MindSpore writes it in messages."""
    if isinstance(value, Tensor):
        # Printing the sizes would specialise them.
        with guarding(None):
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
