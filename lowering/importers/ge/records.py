"""The records that describe a GE graph, as it is given and after it is planned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msir.dialects import ge as dialect
from msir.dialects.diagnostics import Position
from msir.dialects.dtypes import BY_GE_NAME, Shape, Spec
from msir.dialects.ge.unknowns import is_ranked
from msir.lowering.importers.ge.errors import GraphError

UNDEFINED = BY_GE_NAME["DT_UNDEFINED"]
"""The dtype of a desc that leaves it to inference."""


class Slot(NamedTuple):
    """A port, or one numbered element of a dynamic port."""

    port: str
    number: int | None = None

    def __str__(self) -> str:
        return self.port if self.number is None else f"{self.port}{self.number}"


class Desc(NamedTuple):
    """The type and the format that a graph declares for a slot."""

    spec: Spec
    layout: str | None
    """The format as IR spells it, or None for ND."""
    ranges: tuple[tuple[int, int], ...] = ()
    """The least and the greatest size of each axis, if they are given. A greatest of -1 is open."""

    @property
    def limits(self) -> list[tuple[int, int | None]]:
        """The same for each axis of a shape of known rank, from its extents and its ranges."""
        ranges = self.ranges or [(0, -1)] * self.spec.ndim
        shape = self.spec.shape if is_ranked(self.spec) else [-1] * len(self.ranges)
        return [
            (n, n) if n >= 0 else (least, None if greatest < 0 else greatest)
            for n, (least, greatest) in zip(shape, ranges)
        ]

    def admits(self, shape: Shape) -> bool:
        """Whether the known extents of `shape` lie within the ranges."""
        return not self.ranges or (
            len(shape) == len(self.ranges)
            and all(
                n < 0 or least <= n <= (n if greatest is None else greatest)
                for n, (least, greatest) in zip(shape, self.limits)
            )
        )

    @property
    def shape_text(self) -> str:
        return f"{list(self.spec.shape)}" + f" in the ranges {list(self.ranges)}" * bool(
            self.ranges
        )

    def __str__(self) -> str:
        shape, dtype = self.spec
        text = f"TensorDesc(Shape({list(shape)}), FORMAT_{self.layout or 'ND'}, {dtype.ge_name})"
        return f"{text}.set_shape_range({list(self.ranges)})" if self.ranges else text


@dataclass(frozen=True, eq=False, repr=False)
class NodeInfo:
    """The part of a node that does not refer to other nodes or graphs."""

    operator: type[dialect.Operator]
    name: str
    is_named: bool
    """Whether the user chose the name."""
    position: Position
    attrs: Mapping[str, Any]
    extras: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """The attributes outside the prototype."""
    parent_index: int | None
    outputs: Sequence[Slot]
    input_descs: Mapping[Slot, Desc]
    output_descs: Mapping[Slot, Desc]

    @property
    def kind(self) -> str:
        return self.operator.__name__

    def error(self, message: str) -> GraphError:
        return GraphError(f"{self.kind} {message} (node '{self.name}')")


class OutputRef(NamedTuple):
    """An output of the node with this name."""

    node: str
    output: Slot


@dataclass(frozen=True, eq=False, repr=False)
class NodeDef(NodeInfo):
    """A node as it is given. Nothing about it has been checked."""

    inputs: Mapping[Slot, OutputRef | None]
    """Every input slot, in the order of the prototype. An unwired slot holds None."""
    input_order: Sequence[Slot]
    """The input slots in the positions at which they were created."""
    control_inputs: Sequence[str]
    subgraphs: Mapping[Slot, Callable[[], GraphDef] | None]
    """Each is built on demand, so that the planner can refuse unbounded nesting."""


class GraphDef(NamedTuple):
    """A graph as it is given. Its edges refer to nodes by name."""

    name: str
    nodes: Sequence[NodeDef]
    """In the order of their creation, which breaks ties in the topological sort."""
    inputs: Sequence[str]
    outputs: Sequence[OutputRef]
    """If there are none, they are the inputs of its NetOutput."""


class Edge(NamedTuple):
    step: Step
    output: Slot


@dataclass(frozen=True, eq=False, repr=False)
class Step(NodeInfo):
    """A node whose wiring is checked, and whose attributes have their defaults filled in."""

    inputs: Mapping[Slot, Edge]
    """The wired input slots, in the order of the prototype."""
    subgraphs: Mapping[Slot, Plan]


class Plan(NamedTuple):
    """A graph whose wiring is checked, and whose types are not inferred yet."""

    name: str
    steps: Sequence[Step]
    """In topological order."""
    inputs: Sequence[Step]
    """The Data nodes, by index."""
    outputs: Sequence[Edge]
