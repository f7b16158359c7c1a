"""What the evaluation of a call has read, and whether another call would read the same.

The two calls differ in their objects: each has its own Cell, Parameters and arguments. A renaming
pairs those objects one to one, and holds only if evaluation could not have told a pair apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np

from msir.dialects.symbolic import Dim, identical, same_shape
from msir.lowering.python.guards import has_elements
from msir.lowering.python.library_state import is_watched
from msir.lowering.python.objects import (
    BOOKKEEPING,
    fields_of,
    receiver_of,
    slots_of,
    state_of,
    stored,
)
from msir.lowering.python.origins import is_library
from msir.lowering.python.values import ATOMS, members, reachable, same
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor, birth_of
from msir.runtime.tensor.storage import Contents

_TENSOR_BOOKKEEPING = BOOKKEEPING | {"_storage", "_chain", "_is_implicit_copy"}
"""The elements of a Tensor are compared only if they are read."""


STRUCTURAL = frozenset({
    enumerate, getattr, hasattr, isinstance, iter, len, list, next, sum, super, tuple, type, zip,
})  # fmt: skip
"""The built-ins whose rules read objects through the evaluator alone."""
_SHOWING = ("__repr__", "__str__", "__hash__")


@dataclass
class Dependencies:
    """The reads of a call that began at the time `start`."""

    start: int
    attributes: dict[tuple[int, str], tuple[Any, str, Any]] = field(default_factory=dict)
    """The owner, the name and the value of each attribute that the evaluator has read."""
    tensors: dict[int, tuple[Tensor, Contents]] = field(default_factory=dict)
    """The Tensors from before the call, with what each held when it was first read."""
    fixed: dict[int, Any] = field(default_factory=dict)
    """Objects that no renaming may touch: those from globals, and those that a library has seen."""
    is_repeatable: bool = True

    def add_tensor(self, tensor: Tensor, contents: Contents) -> None:
        if birth_of(tensor) < self.start:
            self.tensors.setdefault(id(tensor), (tensor, contents))

    def fix(self, *values: Any) -> None:
        self.fixed.update(zip(map(id, values), values))

    def include(self, inner: "Dependencies") -> None:
        self.attributes |= inner.attributes
        self.fixed |= inner.fixed
        self.is_repeatable &= inner.is_repeatable
        for tensor, contents in inner.tensors.values():
            self.add_tensor(tensor, contents)


def inspected_by(function: Any, is_operator: bool, arguments: Iterable[Any]) -> Iterable[Any]:
    """The objects of which a direct call may read anything, such as a name or an address.

    An operator reads only what a renaming compares, and so does a Cell when it is called.
    """
    if not is_operator:
        return receiver_of(function), *reachable(arguments)
    name = getattr(function, "__name__", "__call__")
    if name == "construct" or (name.startswith("_") and name not in _SHOWING):
        return ()
    return (value for value in reachable(arguments) if isinstance(value, CellBase))


def has_own_fields(tensor: Tensor) -> bool:
    return not _TENSOR_BOOKKEEPING.issuperset(vars(tensor))


class Renaming:
    """Pairs the objects of one call with those of another.

    `shared` has the objects that both calls reach as they are, and gains those found meanwhile.
    """

    def __init__(self, shared: dict[int, Any]) -> None:
        self._shared = shared
        self._pairs: dict[int, tuple[Any, Any]] = {}
        self._images: set[int] = set()

    def __getitem__(self, old: Any) -> Any:
        """What stands for `old`. One that has no partner yet was not reached through the call."""
        if id(old) in self._pairs:
            return self._pairs[id(old)][1]
        self._share(old)
        return old

    def _share(self, value: Any) -> None:
        for _ in state_of([value], self._shared):
            pass

    def is_consistent(self) -> bool:
        """Whether no renamed object can also be reached in a way that is not renamed."""
        shared = self._shared.keys()
        return shared.isdisjoint(self._pairs) and shared.isdisjoint(self._images)

    def add(self, old: Any, new: Any) -> bool:
        """Pair two objects and all that they hold, or return False if they differ."""
        if type(old) is Dim or type(new) is Dim:
            return type(old) is type(new) and identical(old, new)
        if isinstance(old, ATOMS):
            return old is new or (same(old, new) and not (fields_of(old) or fields_of(new)))
        if id(old) in self._pairs:
            return self._pairs[id(old)][1] is new
        if old is new:
            self._share(old)
            return True
        if type(old) is not type(new) or id(new) in self._images:
            return False
        self._pairs[id(old)] = old, new
        self._images.add(id(new))
        ours, theirs = _parts(old), _parts(new)
        if ours is None or theirs is None or len(ours) != len(theirs):
            return False
        return _have_equal_data(old, new) and all(map(self.add, ours, theirs))


def _have_equal_data(old: Any, new: Any) -> bool:
    if isinstance(old, Tensor):
        return old.dtype is new.dtype and same_shape(old.shape, new.shape)
    return not isinstance(old, np.ndarray) or has_elements(old, new)


def _parts(value: Any) -> list[Any] | None:
    """What can be read from `value` without the evaluator, or None if that is not known."""
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind is np.ndarray:
        return None if value.dtype.hasobject else []
    is_known = isinstance(value, Tensor | Versioned | tuple | slice) or kind in (list, dict)
    if not is_known and (
        kind is object or any(is_library(x.__module__) for x in kind.__mro__[:-1])
    ):
        return None
    parts = [*members(value)]
    for name in (*(fields_of(value) or ()), *slots_of(kind)):
        if name not in (_TENSOR_BOOKKEEPING if isinstance(value, Tensor) else BOOKKEEPING):
            held = stored(value, name)
            parts += name, ... if _is_read_by_the_program_alone(value, name, held) else held
    return parts


def _is_read_by_the_program_alone(owner: Any, name: str, value: Any) -> bool:
    """Such an attribute, like the index of a layer, may differ unless the evaluator has read it."""
    if isinstance(owner, Parameter):
        # Apart from the optimizers, msir reads this only for messages.
        return name == "name"
    is_atom = isinstance(value, ATOMS)
    return is_atom and isinstance(owner, Versioned) and not is_watched(owner, name, value)
