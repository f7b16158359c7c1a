"""Guards: the assumptions of a compilation, which are checked again before each call."""

import re
import weakref
from collections.abc import Callable
from keyword import iskeyword
from operator import is_
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec
from msir.dialects.symbolic import identical
from msir.lowering.python.objects import (
    BOOKKEEPING,
    class_attribute,
    is_immutable_class,
    is_plain_tensor,
    stored,
)
from msir.lowering.python.values import ATOMS, UNBOUND, members, same
from msir.runtime.tensor import Tensor, spec_of_tensor

_DEEPEST = 16
"""A list that is nested deeper may hold itself."""


class Like(NamedTuple):
    """Stands in a guard for any plain Tensor of one Spec, number of one type, or sequence of such.

    An unknown extent in a Spec stands for any.
    """

    kind: Any
    sequence: Any = None
    """The type of a tuple or a list, whose `kind` has a Like for each item."""

    @classmethod
    def of(cls, value: Any, depth: int = _DEEPEST) -> "Like | None":
        if is_plain_tensor(value):
            return cls(spec_of_tensor(value))
        if type(value) in (tuple, list) and depth:
            parts = tuple(cls.of(item, depth - 1) for item in value)
            return cls(parts, type(value)) if parts and None not in parts else None
        is_number = type(value) is float or (type(value) is int and value.bit_length() < 63)
        return cls(type(value)) if is_number else None

    def fits(self, value: Any) -> bool:
        kind = self.kind
        if self.sequence:
            is_alike = type(value) is self.sequence and len(value) == len(kind)
            return is_alike and all(map(Like.fits, kind, value))
        if type(kind) is not Spec or UNKNOWN_EXTENT not in kind.shape:
            return Like.of(value) == self
        return (
            is_plain_tensor(value)
            and (value.ndim, value.dtype) == (kind.ndim, kind.dtype)
            and all(n in (UNKNOWN_EXTENT, size) for n, size in zip(kind.shape, value.shape))
        )

    def widened(self, new: Any) -> "Like":
        """With an unknown extent wherever `new`, which replaces the value, has another one.

        An extent of 0 or 1 stays, since it may broadcast.
        """
        kind = self.kind
        if type(new) is self.sequence and len(new) == len(kind):
            return self._replace(kind=tuple(map(Like.widened, kind, new)))
        if type(kind) is not Spec or not isinstance(new, Tensor) or new.ndim != kind.ndim:
            return self
        pairs = zip(kind.shape, new.shape)
        return Like(
            kind.reshaped(
                [UNKNOWN_EXTENT if n > 1 and not identical(n, m) else n for n, m in pairs]
            )
        )


def matches(value: Any, expected: Any) -> bool:
    return expected.fits(value) if type(expected) is Like else same(value, expected)


def cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def items_of(container: Any) -> tuple[Any, ...]:
    if isinstance(container, dict) and not BOOKKEEPING.isdisjoint(container):
        container = {key: item for key, item in container.items() if key not in BOOKKEEPING}
    return tuple(members(container))


def holds(container: Any, items: tuple[Any, ...]) -> bool:
    present = items_of(container)
    return len(present) == len(items) and (
        all(map(is_, present, items)) or all(map(matches, present, items))
    )


def has_elements(array: np.ndarray, copy: np.ndarray) -> bool:
    return (
        array.shape == copy.shape
        and array.dtype == copy.dtype
        and array.tobytes() == copy.tobytes()
    )


def is_name(text: str) -> bool:
    """Whether `text` can follow a dot in a guard."""
    return text.isascii() and text.isidentifier() and not iskeyword(text)


class Guard(NamedTuple):
    subject: str | Callable[[], str]
    test: str


class Guards:
    """Python expressions that must all be true. One that raises an exception counts as false.

    The first guard on an expression stands, because later reads may see the graph's own writes.
    """

    def __init__(self) -> None:
        self.by_test: dict[str, Guard] = {}
        helpers = (same, matches, cell_value, holds, has_elements, class_attribute, stored)
        self.namespace: dict[str, Any] = {"UNBOUND": UNBOUND} | {
            helper.__name__: helper for helper in helpers
        }
        self.weakly_held: set[int] = set()
        """The ids of objects that the program reaches by a weak reference, and so may let die."""
        self._lookups: set[tuple[int, str]] = set()

    def _name(self, value: Any) -> str:
        if type(value) in (str, bool):
            return repr(value)
        name = f"_{id(value):x}"
        self.namespace[name] = value
        return name

    def require(self, subject: str | Callable[[], str], test: str, *objects: Any) -> None:
        """Add the guard `test`, a Python expression with a format field for each of `objects`."""
        text = test.format(*map(self._name, objects))
        self.by_test.setdefault(text, Guard(subject, text))

    def release_referents(self) -> None:
        """Make the guards refer weakly to the `weakly_held` objects, and fail once one is dead."""
        for name in (f"_{address:x}" for address in self.weakly_held):
            if name in self.namespace:
                self.namespace[name], use = weakref.ref(self.namespace[name]), rf"\b{name}\b"
                alive = Guard("a weak reference", f"{name}() is not None")
                self.by_test = {alive.test: alive} | {
                    key: guard._replace(test=re.sub(use, f"{name}()", guard.test))
                    for key, guard in self.by_test.items()
                }
        self.weakly_held.clear()

    def check(self, subject: str | Callable[[], str], test: Callable[[], bool]) -> None:
        self.require(subject, "{}()", test)

    def expect(self, subject: str, value: Any, expression: str, *objects: Any) -> None:
        """Add a guard that `expression` still evaluates to `value`."""
        text, name = expression.format(*map(self._name, objects)), f"_{id(value):x}"
        self.namespace[name] = value
        self.by_test.setdefault(
            text, Guard(subject, f"({text} is {name} or matches({text}, {name}))")
        )

    def look_up(self, kind: type, name: str) -> Any:
        """Return the attribute `name` of a class or of its bases, and guard that lookup."""
        found = class_attribute(kind, name)
        if is_immutable_class(kind) or (id(kind), name) in self._lookups:
            return found
        self._lookups.add((id(kind), name))
        subject = f"{kind.__name__}.{name}"
        if found is UNBOUND:
            # A Tensor alone has a dozen bases, and each would cost every call a test.
            for base in kind.__mro__:
                if not (is_immutable_class(base) or str(base.__module__).startswith("msir.")):
                    self.require(subject, "{} not in {}", name, vars(base))
        elif isinstance(found, (FunctionType, property, *ATOMS)) and _is_plain(kind, name):
            self.expect(subject, found, f"{{}}.{name}", kind)
        else:
            self.expect(subject, found, "class_attribute({}, {})", kind, name)
        return found


def _is_plain(kind: type, name: str) -> bool:
    """Whether `kind.name` gives what the class holds, with no help from the metaclass."""
    return is_name(name) and not hasattr(class_attribute(type(kind), name), "__set__")
