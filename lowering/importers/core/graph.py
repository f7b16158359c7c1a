"""The neutral graph: what a reader makes of a file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msir.dialects.diagnostics import Position
from msir.dialects.dtypes import Array

Found = TypeVar("Found")

Argument = Any
"""A Ref, a Weight, a Graph, an array, a list or a tuple of Arguments, or any other literal.

A rule receives the value for a Ref, a Tensor for a Weight or an array, a function from a list of
inputs to a list of outputs for a Graph, and a tuple for a list.
"""


@dataclass(frozen=True)
class Ref:
    """The value of this name, in the same graph or in one around it. It need not be a Tensor."""

    name: str


@dataclass(frozen=True)
class Weight:
    """The network's weight of this name."""

    name: str


@dataclass(eq=False)
class Node:
    """One use of an operator.

    `outputs` names each result, with "" for one that is not wanted. A single string instead names
    whatever the rule returns, be it a tuple.
    """

    operator: str
    inputs: Sequence[Argument] = ()
    outputs: Sequence[str] | str = ()
    attributes: Mapping[str, Argument] = field(default_factory=dict)
    name: str = ""
    """The location of its ops. A node without a name has that of the node around it."""
    version: int = 0
    position: Position | None = None
    """The line of the program that the node was traced from."""
    source: Any = None
    """The reader's own record of the node, for rules that ask for their `context`."""

    @property
    def output_names(self) -> Sequence[str]:
        return [self.outputs] if isinstance(self.outputs, str) else self.outputs

    @property
    def bodies(self) -> list["Graph"]:
        return list(find(Graph, [*self.inputs, *self.attributes.values()]))


@dataclass(eq=False)
class Graph:
    """Nodes, in an order in which they can run. Several nodes may share one Graph as their body."""

    name: str = ""
    inputs: Sequence[str] = ()
    nodes: Sequence[Node] = field(default=(), repr=False)
    outputs: Sequence[Argument] = ()
    constants: dict[str, Array | Weight] = field(default_factory=dict, repr=False)


def find(kind: type[Found], argument: Argument) -> Iterator[Found]:
    """The instances of `kind` in an Argument, through its lists."""
    if isinstance(argument, kind):
        yield argument
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from find(kind, item)


def names_in(argument: Argument) -> list[str]:
    return [ref.name for ref in find(Ref, argument)]


def walk_graphs(main: Graph) -> list[Graph]:
    """`main` and the bodies in it, each once, in the order of their first use."""
    seen: dict[Graph, None] = {}
    pending = [main]
    while pending:
        if (graph := pending.pop()) not in seen:
            seen[graph] = None
            pending += reversed([body for node in graph.nodes for body in node.bodies])
    return list(seen)


def walk_nodes(main: Graph) -> list[Node]:
    return [node for graph in walk_graphs(main) for node in graph.nodes]
