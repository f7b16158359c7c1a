"""Trees of Tensors: nested tuples, lists and dicts."""

from collections.abc import Callable, Iterable
from typing import Any

from msir.runtime.tensor.core import Tensor


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, tuple | list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return []


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if not tensors_in(value):
        return value
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    items = [map_tensors(function, item) for item in value]
    return items if isinstance(value, list) else tuple.__new__(type(value), items)


def refilled(structure: Any, items: Iterable[Any]) -> Any:
    """`structure` with the next of `items` in the place of each Tensor."""
    supply = iter(items)
    return map_tensors(lambda _: next(supply), structure)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """As `map_tensors`, for every leaf, Tensor or not."""
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_leaves(function, item) for item in value]
        return items if isinstance(value, list) else tuple.__new__(type(value), items)
    return function(value)
