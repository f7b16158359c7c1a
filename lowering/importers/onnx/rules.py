"""The table from ONNX's operators to functions on Tensors."""

import inspect
import re
from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import Block, SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, DType
from msir.lowering.rewriting import inputs_of
from msir.runtime.tensor import Tensor, contents, wrap
from msir.runtime.tensor.extents import known_elements

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = tuple[int, ...]
Subgraph = Callable[[Sequence[Tensor]], list[Tensor]]


class Rule(NamedTuple):
    """`function` takes inputs by position and attributes by name, in snake case.

    The inputs at `known` are needed to compile the node, and come as Python numbers like attributes
    do. Those at `sizes` decide extents, and come as Sizes. Those at `reads` decide extents too, but
    come as Tensors. Those at `controls` decide which path runs. A parameter called `outputs`
    receives the number of the node's outputs.
    """

    function: Callable[..., Any]
    known: Ints
    sizes: Ints
    reads: Ints
    controls: Ints
    parameters: frozenset[str]


_RULES: dict[str, dict[float, Rule]] = {}
"""For each operator, its rules by the first opset that each no longer covers."""


def rule(
    name: str,
    known: Ints = (),
    sizes: Ints = (),
    reads: Ints = (),
    controls: Ints = (),
    also: Sequence[str] = (),
    before: float = inf,
) -> Callable[[Function], Function]:
    """`also` names the attributes that the function takes through `**`.

    A rule with `before` gives the meaning that the operator had in the opsets below that one.
    """

    def register(function: Function) -> Function:
        parameters = frozenset({*inspect.signature(function).parameters, *also})
        _RULES.setdefault(name, {})[before] = Rule(
            function, known, sizes, reads, controls, parameters
        )
        return function

    return register


def find_rule(name: str, opset: int) -> Rule | None:
    rules = _RULES.get(name, {})
    ends = [end for end in rules if opset < end]
    return rules[min(ends)] if ends else None


def parameter_name(attribute: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", attribute)


class ValueNeeded(TypeError):
    """A shape depends on a value that is only known when the graph runs, computed from `sources`."""

    sources: set[SSAValue]


def add_sources(tensor: Tensor, found: set[SSAValue]) -> None:
    """Add the values that `tensor` is computed from. `found` holds the sources of all its own."""
    pending = [contents(tensor)]
    while pending:
        if isinstance(value := pending.pop(), SSAValue) and value not in found:
            found.add(value)
            pending += () if isinstance(value.owner, Block) else inputs_of(value.owner)


def known(tensor: Tensor) -> Array:
    """The elements of `tensor`. If they follow from symbolic extents, the array holds objects."""
    if (elements := known_elements(tensor)) is not None:
        return elements
    error = ValueNeeded("a shape depends on a value that is only known when the model runs")
    error.sources = set()
    add_sources(tensor, error.sources)
    raise refusal(error)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    return wrap(np.asarray(value, dtype.numpy if dtype else None))


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def chosen(attribute: str, value: Any, choices: dict[Any, Any]) -> Any:
    if value not in choices:
        raise refusal(NotImplementedError(f"{attribute} = {value!r} is not supported"))
    return choices[value]
