"""Tables from a format's operators to functions on Tensors, and helpers for those functions."""

import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Block, SSAValue

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.graph import Graph, Node
from msir.lowering.rewriting import inputs_of
from msir.runtime.tensor import Tensor, contents, wrap
from msir.runtime.tensor.extents import known_elements

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = tuple[int, ...]
Subgraph = Callable[[Sequence[Any]], list[Any]]
Links = Callable[[Node, Graph], Iterable[Sequence[str]]]


@dataclass(frozen=True)
class Rule:
    """`function` takes a node's inputs by position and its attributes by name.

    Trailing inputs that are None are left out. A parameter called `outputs` receives the number of
    the node's outputs, and one called `context` a `walk.Context`. The fields of type Ints hold
    positions of inputs, and leave alone an input that is no Tensor.
    """

    function: Callable[..., Any]
    parameters: Collection[str] | None = None
    """What `function` takes by name. Other attributes are refused. With None, it takes them all."""
    known: Ints = ()
    """Needed to compile the node. They come as Python numbers, like attributes."""
    sizes: Ints = ()
    """They decide extents, may be computed from data, and come as Sizes."""
    reads: Ints = ()
    """They decide extents too, but come as Tensors."""
    controls: Ints = ()
    """They decide which path runs."""
    types: Ints = ()
    """Only their shapes and dtypes are read."""
    frozen: Ints = ()
    """A weight in this place is not trained."""
    links: Links | None = None
    """For `lift_weights`: the groups of names that stand for one value, outside a body and inside."""
    literal: Ints = ()
    """Integer zeros in this place are no weight, so that the rule can leave them out."""


class Table:
    """The rules of one format, by operator and version.

    `ignored` names the attributes that change no value. `fallback` may make a rule for a node that
    has none in the table.
    """

    def __init__(
        self,
        ignored: Collection[str] = (),
        fallback: Callable[[Node], Rule | None] = lambda node: None,
    ) -> None:
        self.ignored, self._fallback = ignored, fallback
        self.rules: dict[str, dict[float, Rule]] = {}
        """For each operator, its rules by the first version that each no longer covers."""

    def rule(
        self,
        *names: str,
        known: Ints = (),
        sizes: Ints = (),
        reads: Ints = (),
        controls: Ints = (),
        types: Ints = (),
        frozen: Ints = (),
        links: Links | None = None,
        literal: Ints = (),
        also: Collection[str] = (),
        before: float = inf,
    ) -> Callable[[Function], Function]:
        """Register a function. `also` names the attributes that it takes through `**`.

        A rule with `before` gives the meaning that the operator had in the versions below that one.
        """

        def register(function: Function) -> Function:
            parameters = frozenset({*inspect.signature(function).parameters, *also})
            made = Rule(
                function, parameters, known, sizes, reads, controls, types, frozen, links, literal
            )
            for name in names:
                self.rules.setdefault(name, {})[before] = made
            return function

        return register

    def find(self, node: Node) -> Rule | None:
        rules = self.rules.get(node.operator, {})
        ends = [end for end in rules if node.version < end]
        return rules[min(ends)] if ends else self._fallback(node)


def unsupported(what: str, *hints: str) -> NotImplementedError:
    return refusal(NotImplementedError(f"{what} is not supported"), *hints)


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
        raise unsupported(f"{attribute} = {value!r}")
    return choices[value]
