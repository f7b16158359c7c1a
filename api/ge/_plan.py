"""A finished graph as a list of steps: a snapshot whose wiring is checked, and which has no types yet."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from msir.dialects import ge as dialect
from msir.dialects.diagnostics import Position
from msir.ge._errors import GraphError, blaming
from msir.ge._operator import Operator, Slot, plain
from msir.ge._tensor import Tensor, TensorDesc, copied

if TYPE_CHECKING:
    from msir.ge._graph import Graph

_DEEPEST_NESTING = 64


class Edge(NamedTuple):
    step: Step
    output: Slot


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    operator: type[dialect.Operator]
    name: str
    is_named: bool
    position: Position
    attrs: Mapping[str, Any]
    parent_index: int | None
    inputs: Mapping[Slot, Edge]
    """The slots that are wired, in the order of the prototype."""
    outputs: Sequence[Slot]
    input_descs: Mapping[Slot, TensorDesc]
    output_descs: Mapping[Slot, TensorDesc]
    subgraphs: Mapping[Slot, Plan]

    @property
    def kind(self) -> str:
        return self.operator.__name__

    def error(self, message: str) -> GraphError:
        return GraphError(f"{self.kind} {message} (node '{self.name}')")


class Plan(NamedTuple):
    name: str
    steps: Sequence[Step]
    """In an order in which they can run."""
    inputs: Sequence[Step]
    """The Data nodes, by index."""
    outputs: Sequence[Edge]


def plan_of(graph: Graph, depth: int = 0) -> Plan:
    if graph._inputs is None or graph._outputs is None:
        raise GraphError(f"graph '{graph.get_name()}' needs set_inputs and then set_outputs")
    nodes = reached(graph._inputs)
    for name, count in Counter(node._name for node in nodes).items():
        if count > 1:
            raise GraphError(f"graph '{graph.get_name()}' has {count} nodes named '{name}'")
    members = set(nodes)
    for node, _ in graph._outputs:
        if node not in members:
            raise node._error(
                f"is an output of graph '{graph.get_name()}', but none of its inputs is connected to it"
            )
    steps: dict[Operator, Step] = {}
    for node in _scheduled(nodes):
        with blaming(node._name, node._position):
            steps[node] = _step(node, steps, depth)
    inputs = [steps[node] for node in graph._inputs if node._prototype is dialect.Data]
    for data in (step for step in steps.values() if step.operator is dialect.Data):
        with blaming(data.name, data.position):
            if data not in inputs:
                raise data.error("is connected to the graph, but is missing from set_inputs")
            if depth == 0:
                _check_main_input(data, inputs.index(data))
    outputs = [Edge(steps[node], slot) for node, slot in graph._outputs]
    return Plan(graph.get_name(), list(steps.values()), inputs, outputs)


def _predecessors(node: Operator) -> list[Operator]:
    return list(dict.fromkeys([*(source.node for source in node._sources.values()), *node._after]))


def reached(starts: Sequence[Operator]) -> list[Operator]:
    """The nodes connected to these by data and control edges, in either direction."""
    found = dict.fromkeys(starts)
    pending = list(found)
    sources: dict[Operator, set[Operator]] = {}
    while pending:
        node = pending.pop()
        for follower in node._followers:
            if follower not in sources:
                sources[follower] = set(_predecessors(follower))
        for other in (*_predecessors(node), *(f for f in node._followers if node in sources[f])):
            if other not in found:
                found[other] = None
                pending.append(other)
    return sorted(found, key=lambda node: node._serial)


def _scheduled(nodes: Sequence[Operator]) -> list[Operator]:
    """Updates in place run as late as they can, so a reader without an edge sees the old value."""

    def priority(node: Operator) -> tuple[bool, int, Operator]:
        return bool(node._prototype.in_place), node._serial, node

    waiting = {node: len(_predecessors(node)) for node in nodes}
    followers = defaultdict(list)
    for node in nodes:
        for predecessor in _predecessors(node):
            followers[predecessor].append(node)
    ready = sorted(priority(node) for node in nodes if not waiting[node])
    order = []
    while ready:
        order.append(heapq.heappop(ready)[-1])
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, priority(follower))
    if len(order) < len(nodes):
        _refuse_cycle([node for node in nodes if waiting[node]])
    return order


def _refuse_cycle(stuck: Sequence[Operator]) -> None:
    members, node = set(stuck), stuck[0]
    path: dict[Operator, int] = {}
    while node not in path:
        path[node] = len(path)
        node = next(other for other in _predecessors(node) if other in members)
    cycle = " -> ".join(f"'{each._name}'" for each in [node, *reversed(list(path)[path[node] :])])
    with blaming(node._name, node._position):
        raise GraphError(f"the graph has a cycle: {cycle}; a loop needs While")


def _step(node: Operator, earlier: Mapping[Operator, Step], depth: int) -> Step:
    _check_wiring(node)
    attrs = {name: plain(value) for name, value in node._attrs.items()}
    placeholders = [()] * len(node._prototype.inputs)
    sources = {slot: node._sources[slot] for slot in node._slots("input") if slot in node._sources}
    return Step(
        operator=node._prototype,
        name=node._name,
        is_named=node._is_named,
        position=node._position,
        attrs=dialect.Node.of(node._prototype, placeholders, attrs).attrs,
        parent_index=node._parent_index,
        inputs={slot: Edge(earlier[other], output) for slot, (other, output) in sources.items()},
        outputs=node._slots("output"),
        input_descs=dict(node._descs["input"]),
        output_descs=_output_descs(node),
        subgraphs={slot: _subgraph(node, slot, depth) for slot in node._slots("subgraph")},
    )


def _output_descs(node: Operator) -> dict[Slot, TensorDesc]:
    """The `value` of a Const or of a Variable says what the desc of `y` does not."""
    descs, value, y = dict(node._descs["output"]), node._attrs.get("value"), Slot("y")
    if node.get_op_type() not in ("Const", "Variable") or not isinstance(value, Tensor):
        return descs
    node._check_format(y, value._desc)
    if descs.setdefault(y, value._desc)._layout is None:
        descs[y] = copied(descs[y]).set_format(value._desc.get_format())
    return descs


def _check_wiring(node: Operator) -> None:
    if node.get_op_type() in ("Data", "Variable"):
        if node._sources:
            raise node._error("takes no edge on 'x', which must stay unwired")
        return
    optional = {port.name for port in node._prototype.inputs if port.kind == "optional"}
    slots = node._slots("input")
    for slot in slots:
        if slot not in node._sources and slot.port not in optional:
            call = _setter(slot, "input", "source")
            raise node._error(f"needs its input '{slot}'; call {call}")
    for found, wanted in zip(node._input_order, slots):
        if found != wanted:
            port = (wanted if wanted.number is not None else found).port
            count, at = node._counts["input"][port], slots.index(Slot(port, 0))
            got, declared = (", ".join(map(str, order)) for order in (node._input_order, slots))
            raise node._error(
                f"has its inputs in the order ({got}), but its prototype has ({declared}); "
                f"call create_dynamic_input_byindex_{port}({count}, {at})"
            )


def _setter(slot: Slot, what: str, argument: str) -> str:
    if slot.number is None:
        return f"set_{what}_{slot}({argument})"
    return f"set_dynamic_{what}_{slot.port}({slot.number}, {argument})"


def _subgraph(node: Operator, slot: Slot, depth: int) -> Plan:
    from msir.ge._graph import Graph

    if slot not in node._builders:
        call = _setter(slot, "subgraph_builder", "f")
        raise node._error(f"needs its subgraph '{slot}'; call {call}")
    if depth == _DEEPEST_NESTING:
        raise node._error(f"has subgraphs nested more than {depth} deep")
    if not isinstance(graph := node._builders[slot](), Graph):
        raise node._error(f"needs a Graph from the builder of '{slot}', got {type(graph).__name__}")
    return plan_of(graph, depth + 1)


def _check_main_input(data: Step, position: int) -> None:
    if data.parent_index is not None:
        raise data.error("has a _parent_node_index, but is in no subgraph")
    if (index := data.attrs["index"]) != position:
        raise data.error(
            f"has index {index}, but is Data number {position} of set_inputs; "
            f"call set_attr_index({position})"
        )
    x, y = data.input_descs.get(Slot("x")), data.output_descs.get(Slot("y"))
    if x is None or y is None:
        call = "update_input_desc_x" if x is None else "update_output_desc_y"
        raise data.error(f"needs a desc on both 'x' and 'y'; call {call}")
    if x != y:
        raise data.error(f"needs equal descs, but 'x' has {x} and 'y' has {y}")
