"""The arguments of a compiled function: which are inputs of the graph, and which are constants."""

import copy
from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from msir.dialects.dtypes import Spec
from msir.lowering.frontend.values import ATOMS
from msir.runtime import number
from msir.runtime.parameter import Parameter
from msir.runtime.sparse import SparseTensor
from msir.runtime.tensor import Tensor, wrap


class Mutable:
    """A number that is an input of the graph, so that a new value needs no compilation."""


class MutableInt(int, Mutable):
    pass


class MutableBool(MutableInt):
    """Python allows no subclass of bool."""

    def __repr__(self) -> str:
        return repr(bool(self))


class MutableFloat(float, Mutable):
    pass


def _scalar(value: Mutable) -> Tensor:
    return number.as_scalar(bool(value) if isinstance(value, MutableBool) else value)


class Identity:
    """An object as part of a key."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value

    def __repr__(self) -> str:
        return f"the {type(self.value).__name__} at {id(self.value):#x}"


def _is_record(value: Any) -> bool:
    return isinstance(value, SparseTensor) or (
        is_dataclass(value) and not isinstance(value, (type, *ATOMS)) and hasattr(value, "__dict__")
    )


class Flattened:
    """`key` is equal for calls that one graph can serve.

    `tensors` are its inputs, and `objects` are all that it could change in place.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        self.key: Hashable = (
            tuple([self._visit(value) for value in args]),
            tuple([(name, self._visit(value)) for name, value in kwargs.items()]),
        )

    def _visit(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Tensor):
            if isinstance(value, Parameter):
                return Identity(value)
        elif isinstance(value, Mutable):
            self.tensors.append(_scalar(value))
            return "mutable", self.tensors[-1].dtype
        elif isinstance(value, float | complex | np.generic | range):
            # Equality would take -0.0 for 0.0, and no NaN for itself.
            return kind, repr(value)
        elif isinstance(value, ATOMS):
            return kind, value
        elif isinstance(value, tuple):
            return kind, *map(self._visit, value)
        elif isinstance(value, slice):
            return kind, self._visit((value.start, value.stop, value.step))
        elif kind not in (list, dict, np.ndarray) and not _is_record(value):
            return Identity(value)
        if id(value) in self._positions:
            return "the same object as", self._positions[id(value)]
        self._positions[id(value)] = len(self.objects)
        self.objects.append(value)
        if isinstance(value, Tensor):
            self.tensors.append(value)
            return value._spec
        if kind is np.ndarray:
            return kind, value.shape, value.dtype, value.tobytes()
        if kind is list:
            return kind, *map(self._visit, value)
        entries = (value if kind is dict else vars(value)).items()
        return kind, *(
            (self._visit(key) if isinstance(key, ATOMS) else Identity(key), self._visit(item))
            for key, item in entries
        )


class StandIns:
    """Copies of arguments in which each input is an SSA value. They follow the order of Flattened."""

    def __init__(self, new_input: Callable[[Spec], Any], adopt: Callable[[Any], Any]) -> None:
        self.objects: list[Any] = []
        self._new_input, self._adopt = new_input, adopt
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Mutable):
            return number.Number(wrap(self._new_input(_scalar(value)._spec)))
        if isinstance(value, tuple):
            return tuple.__new__(kind, map(self, value))
        if isinstance(value, slice):
            return slice(*self((value.start, value.stop, value.step)))
        if isinstance(value, Parameter) or not (
            isinstance(value, Tensor) or kind in (list, dict, np.ndarray) or _is_record(value)
        ):
            return self._adopt(value)
        if id(value) not in self._copies:
            made = self._copies[id(value)] = (
                wrap(self._new_input(value._spec))
                if isinstance(value, Tensor)
                else copy.copy(value)
            )
            self.objects.append(made)
            if kind is list:
                made[:] = map(self, value)
            elif not isinstance(value, Tensor | np.ndarray):
                entries: Any = made if kind is dict else vars(made)
                entries.update({key: self(item) for key, item in entries.items()})
        return self._copies[id(value)]


def differences(old: Any, new: Any, names: list[str]) -> Iterator[str]:
    """How two keys differ, argument by argument."""
    before, after = (
        dict(zip([*names, *map(str, range(len(names), len(args)))], args)) | dict(kwargs)
        for args, kwargs in (old, new)
    )
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"argument {name} changed from {_shown(before.get(name))} to {_shown(after.get(name))}"


def _shown(key: Any) -> str:
    if key is None:
        return "nothing"
    if isinstance(key, Spec) or not isinstance(key, tuple):
        return str(key)
    kind, *rest = key
    if isinstance(kind, type) and issubclass(kind, ATOMS):
        return repr(rest[0]) if kind is str else str(rest[0])
    parts = [str(rest[0])] if kind is np.ndarray else [_shown(part) for part in rest]
    return f"{kind.__name__ if isinstance(kind, type) else _shown(kind)}({', '.join(parts)})"
