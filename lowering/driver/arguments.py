"""The key of a call, by which its compilation is found, and the inputs that it passes."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from msir.dialects.dtypes import Shape, Spec
from msir.lowering.python.arguments import Mutable, is_record, scalar_of
from msir.lowering.python.objects import is_plain_tensor, tensor_attributes
from msir.lowering.python.values import ATOMS
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, spec_of_tensor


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


class Flattened:
    """`key` is equal for calls that one graph can serve.

    `tensors` are its inputs, and `objects` are all that it could change in place.
    """

    __slots__ = ("_positions", "key", "objects", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        self.key: Hashable = (
            (*map(self._visit, args),),
            (*zip(kwargs, map(self._visit, kwargs.values())),) if kwargs else (),
        )

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple([tensor.shape for tensor in self.tensors])

    def _visit(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Tensor):
            if kind is not Tensor and isinstance(value, Parameter):
                return Identity(value)
            if (position := self._positions.setdefault(id(value), len(self.objects))) < len(
                self.objects
            ):
                return "the same object as", position
            self.objects.append(value)
            self.tensors.append(value)
            # Most Tensors hold only their storage and their time of birth.
            if (kind is Tensor and len(value.__dict__) == 2) or is_plain_tensor(value):
                return value._storage.spec
            attributes = tensor_attributes(value).items()
            return (
                kind,
                spec_of_tensor(value),
                *((name, self._visit(item)) for name, item in attributes),
            )
        if isinstance(value, Mutable):
            self.tensors.append(scalar_of(value))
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
        elif kind not in (list, dict, np.ndarray) and not is_record(value):
            return Identity(value)
        if id(value) in self._positions:
            return "the same object as", self._positions[id(value)]
        self._positions[id(value)] = len(self.objects)
        self.objects.append(value)
        if kind is np.ndarray:
            return kind, value.shape, value.dtype, value.tobytes()
        if kind is list:
            return kind, *map(self._visit, value)
        entries = (value if kind is dict else vars(value)).items()
        return kind, *(
            (self._visit(key) if isinstance(key, ATOMS) else Identity(key), self._visit(item))
            for key, item in entries
        )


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
