"""The signature of an eager call: all that decides what it computes, apart from the elements."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from msir.dialects.dtypes import DType, Spec
from msir.runtime.tensor.core import Tensor
from msir.runtime.tensor.storage import Storage

Signature = tuple[Hashable, ...]

_PLAIN = frozenset({int, str, type(None), DType})
"""The types whose values equal no value of another type that a signature holds."""


class NoSignature(Exception):
    """An argument, such as an array or a symbolic extent, cannot be part of a key."""


def describe(values: Iterable[Any], key: list[Any], operands: list[Storage]) -> None:
    """Append what stands for each value to `key`, and the Storage of each Tensor to `operands`."""
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            key.append(value)
        elif kind is Tensor or issubclass(kind, Tensor):
            operands.append(storage := value._storage)
            key.append(storage.spec)
        elif kind is tuple or kind is list:
            key += kind, len(value)
            describe(value, key, operands)
        elif kind is bool:
            key += kind, value
        elif kind is float:
            # Equality would take -0.0 for 0.0, and no NaN for itself.
            key += kind, value.hex()
        else:
            raise NoSignature


def with_tensors(values: Sequence[Any], tensors: Iterable[Any]) -> list[Any]:
    """`values`, with the next of `tensors` in the place of each Tensor or Spec."""
    supply = iter(tensors)

    def filled(value: Any) -> Any:
        if isinstance(value, Tensor | Spec):
            return next(supply)
        return type(value)(map(filled, value)) if type(value) in (tuple, list) else value

    return [*map(filled, values)]


def family_of(signature: Signature) -> Signature:
    """What the calls that differ only in the extents of their Tensors have in common."""
    return tuple([(x.dtype, len(x.shape)) if type(x) is Spec else x for x in signature])
