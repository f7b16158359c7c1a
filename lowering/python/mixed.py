"""Values that are a Python number on some paths and a Tensor on others, as a total that starts at 0.

Such a value is a Choice, and an operation on it is evaluated for each option, which is exact. These
are the places that need it to be one Tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msir.lowering.python import control
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import Choice, describe, is_numeric, reachable
from msir.runtime import number
from msir.runtime.tensor import Tensor, spec_of_tensor
from msir.runtime.tensor import control as checks
from msir.runtime.tensor.trees import map_leaves

_MOST_SPLIT = 3
"""Splitting on more values than this would evaluate one call too many times."""


def is_mixed(value: Any) -> bool:
    return (
        isinstance(value, Choice)
        and all(map(is_numeric, value.options))
        and any(isinstance(option, Tensor) for option in value.options)
    )


def _widest(choice: Choice) -> Tensor:
    """Return the option that the others would broadcast to, which is the one that a loop gives."""
    tensors = [option for option in choice.options if isinstance(option, Tensor)]
    return max(reversed(tensors), key=lambda tensor: (tensor.ndim, tensor.size))


def _reject(option: Any, wanted: Tensor) -> TypeError:
    return TypeError(f"this must be a {describe(wanted)} in a graph, but it is {describe(option)}")


def narrowed(choice: Choice) -> Tensor:
    """Return the widest Tensor of `choice`, and check at run time that it is the one chosen."""
    widest = _widest(choice)
    for position, option in enumerate(choice.options):
        if option is not widest:
            checks.check(choice.selector != position, TypeError, str(_reject(option, widest)))
    return widest


def shape_owner(choice: Choice) -> Any:
    """Return what to read the shape of `choice` from. A shape must be a constant."""
    shapes = {option.shape for option in choice.options if isinstance(option, Tensor)}
    return narrowed(choice) if is_mixed(choice) and len(shapes) > 1 else choice


def as_tensors(state: EvaluatorState, tree: Any) -> Any:
    """Replace each mixed value in `tree` by a Tensor, which a number fills."""

    def promote(value: Any) -> Any:
        if not is_mixed(value):
            return value
        widest = _widest(value)

        def filled(option: Any) -> Tensor:
            if isinstance(option, Tensor):
                if spec_of_tensor(option) != spec_of_tensor(widest):
                    raise _reject(option, widest)
                return option
            exact = number.as_scalar(option)
            converted = exact.astype(widest.dtype)
            if not widest.dtype.is_inexact:
                is_exact = converted.astype(exact.dtype) == exact
                checks.check(is_exact, TypeError, str(_reject(option, widest)))
            return converted.broadcast_to(widest.shape)

        return control.distribute(state, value, filled)

    return map_leaves(promote, tree) if any(map(is_mixed, reachable([tree]))) else tree


def split_nested(state: EvaluatorState, values: Sequence[Any], function: Callable[..., Any]) -> Any:
    """As `control.case_split`, and also on the mixed values in the containers among `values`."""
    found = [value for value in reachable(values) if is_mixed(value)]
    if all(any(choice is value for value in values) for choice in found):
        return control.case_split(state, values, function)

    def substituted(*options: Any) -> Any:
        chosen = dict(zip(map(id, found), options))
        resolved = [
            map_leaves(lambda leaf: chosen.get(id(leaf), leaf), value)
            if any(map(is_mixed, reachable([value])))
            else value
            for value in values
        ]
        state.register(*resolved)
        return control.case_split(state, resolved, function)

    if len(found) > _MOST_SPLIT:
        return substituted(*map(narrowed, found))
    return control.case_split(state, found, substituted)
