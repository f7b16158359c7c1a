"""Applying a function over sequences, and choosing one by the types of its arguments."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from msir.lowering.python.values import describe, python_type
from msir.runtime.sparse import COOTensor, CSRTensor
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = ["HyperMap", "Map", "MultitypeFuncGraph", "partial"]

Function = TypeVar("Function", bound=Callable[..., Any])

_TYPES: dict[str, Any] = {
    "Tensor": Tensor, "Number": int | float, "Bool": bool, "Int": int, "Float": float, "String": str, "Tuple": tuple,
    "List": list, "Dictionary": dict, "None": type(None), "COOTensor": COOTensor, "CSRTensor": CSRTensor,
    "Function": Callable, "RowTensor": (), "MapTensor": (),
}  # fmt: skip


def partial(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`func` with some arguments fixed."""
    return functools.partial(func, *args, **kwargs)


def _breadth(type_names: tuple[str, ...]) -> tuple[int, int]:
    """The narrowest definition wins: a bool is an Int too, and an Int a Number."""
    return type_names.count("Number"), type_names.count("Int")


class MultitypeFuncGraph(Versioned):
    """A function with one definition for each list of types. `read_value` passes Parameters by value."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name, self._read_value = name, read_value
        self._entries: tuple[tuple[tuple[str, ...], Callable[..., Any]], ...] = ()

    def register(self, *types: Any) -> Callable[[Function], Function]:
        type_names = tuple("Tensor" if kind is Tensor else kind for kind in types)
        for unknown in set(type_names) - _TYPES.keys():
            raise ValueError(f"there is no type '{unknown}'; there are {', '.join(_TYPES)}")

        def add(function: Function) -> Function:
            self._entries += ((type_names, function),)
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        def fits(names: tuple[str, ...]) -> bool:
            return len(names) == len(args) and all(
                issubclass(python_type(value), _TYPES[name]) for value, name in zip(args, names)
            )

        matches = [entry for entry in self._entries if fits(entry[0])]
        if not matches:
            raise TypeError(
                f"'{self.name}' has no definition for ({', '.join(map(describe, args))})"
            )
        _, function = min(matches, key=lambda entry: _breadth(entry[0]))
        if self._read_value:
            args = tuple(value.copy() if isinstance(value, Tensor) else value for value in args)
        return call(function, *args)


class Map(Versioned):
    """Apply `ops`, or else the first argument, to the items of sequences of one length."""

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        return self._over(*args) if self.ops is None else self._over(self.ops, *args)

    def _over(self, function: Callable[..., Any], *sequences: Any) -> Any:
        if len({len(sequence) for sequence in sequences}) != 1:
            raise ValueError(
                f"{type(self).__name__} needs sequences of one length, got {', '.join(map(describe, sequences))}"
            )
        order = -1 if self.reverse else 1
        rows = list(zip(*sequences))[::order]
        results = [self._item(function, *items) for items in rows][::order]
        return results if isinstance(sequences[0], list) else tuple(results)

    def _item(self, function: Callable[..., Any], *items: Any) -> Any:
        return call(function, *items)


class HyperMap(Map):
    """As Map, through nested sequences too."""

    def __call__(self, *args: Any) -> Any:
        return self._item(*args) if self.ops is None else self._item(self.ops, *args)

    def _item(self, function: Callable[..., Any], *items: Any) -> Any:
        nested = all(isinstance(item, tuple | list) for item in items)
        return self._over(function, *items) if nested else call(function, *items)
