"""Checking the wiring of a graph, and sorting its nodes topologically."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msir.dialects import ge as dialect
from msir.dialects.ge.control import NetOutput
from msir.dialects.ge.variants import Variant
from msir.lowering.importers.ge.errors import GraphError, blaming
from msir.lowering.importers.ge.records import Edge, GraphDef, NodeDef, Plan, Slot, Step

DEEPEST_NESTING = 64


def plan_of(graph: GraphDef, depth: int = 0) -> Plan:
    for name, count in Counter(node.name for node in graph.nodes).items():
        if count > 1:
            raise GraphError(f"graph '{graph.name}' has {count} nodes named '{name}'")
    steps: dict[str, Step] = {}
    ordered: list[Step] = []
    for node in _topological_order(graph.nodes):
        with blaming(node.name, node.position):
            ordered += _restated(_step(node, steps, depth))
            steps[node.name] = ordered[-1]
    inputs = [steps[name] for name in graph.inputs if steps[name].operator is dialect.Data]
    for data in (step for step in steps.values() if step.operator is dialect.Data):
        with blaming(data.name, data.position):
            if data not in inputs:
                raise data.error("is connected to the graph, but is missing from set_inputs")
            if depth == 0:
                _check_main_input(data, inputs.index(data))
    outputs = [Edge(steps[name], slot) for name, slot in graph.outputs]
    if not outputs:
        sinks = [step for step in ordered if step.operator is NetOutput]
        if len(sinks) > 1:
            raise GraphError(f"graph '{graph.name}' has {len(sinks)} NetOutput nodes")
        outputs = [edge for sink in sinks for edge in sink.inputs.values()]
    return Plan(graph.name, ordered, inputs, outputs)


def _restated(step: Step) -> list[Step]:
    """A variant becomes a Const for each attribute that its base takes as an input, and its base."""
    if not issubclass(variant := step.operator, Variant):
        return [step]
    arrays, attrs = variant.restated(step.attrs)
    y = Slot("y")
    constants = {
        Slot(port): Step(
            operator=dialect.Const,
            name=f"{step.name}/{port}",
            is_named=False,
            position=step.position,
            attrs={"value": array},
            parent_index=None,
            outputs=[y],
            input_descs={},
            output_descs={},
            inputs={},
            subgraphs={},
        )
        for port, array in arrays.items()
    }
    edges = {**step.inputs, **{slot: Edge(constant, y) for slot, constant in constants.items()}}
    ports = [port.name for port in variant.base.inputs]
    hidden = variant.base.outputs[len(variant.outputs) :]
    defaults = {attr.name: attr.default for attr in variant.base.attrs}
    base = replace(
        step,
        operator=variant.base,
        attrs=defaults | attrs,
        inputs=dict(sorted(edges.items(), key=lambda item: ports.index(item[0].port))),
        outputs=[*step.outputs, *(Slot(port.name) for port in hidden)],
    )
    return [*constants.values(), base]


def _predecessors(node: NodeDef) -> list[str]:
    producers = (source.node for source in node.inputs.values() if source is not None)
    return list(dict.fromkeys([*producers, *node.control_inputs]))


def _topological_order(nodes: Sequence[NodeDef]) -> list[NodeDef]:
    """In-place updates run as late as possible, so an unordered reader sees the old value."""
    priority = {node.name: (bool(node.operator.in_place), at) for at, node in enumerate(nodes)}
    waiting = {node.name: len(_predecessors(node)) for node in nodes}
    successors = defaultdict(list)
    for node in nodes:
        for predecessor in _predecessors(node):
            successors[predecessor].append(node.name)
    ready = sorted(priority[name] for name, count in waiting.items() if not count)
    order = []
    while ready:
        _, at = heapq.heappop(ready)
        order.append(nodes[at])
        for successor in successors[nodes[at].name]:
            waiting[successor] -= 1
            if not waiting[successor]:
                heapq.heappush(ready, priority[successor])
    if len(order) < len(nodes):
        _refuse_cycle({node.name: node for node in nodes if waiting[node.name]})
    return order


def _refuse_cycle(unsorted: Mapping[str, NodeDef]) -> None:
    name = next(iter(unsorted))
    path: dict[str, int] = {}
    while name not in path:
        path[name] = len(path)
        name = next(other for other in _predecessors(unsorted[name]) if other in unsorted)
    cycle = " -> ".join(f"'{each}'" for each in [name, *reversed(list(path)[path[name] :])])
    with blaming(name, unsorted[name].position):
        raise GraphError(f"the graph has a cycle: {cycle}; a loop needs While")


def _step(node: NodeDef, earlier: Mapping[str, Step], depth: int) -> Step:
    _check_wiring(node)
    placeholders = [()] * len(node.operator.inputs)
    return Step(
        operator=node.operator,
        name=node.name,
        is_named=node.is_named,
        position=node.position,
        attrs=dialect.Node.of(node.operator, placeholders, node.attrs).attrs,
        extras=node.extras,
        parent_index=node.parent_index,
        outputs=node.outputs,
        input_descs=node.input_descs,
        output_descs=node.output_descs,
        inputs={
            slot: Edge(earlier[source.node], source.output)
            for slot, source in node.inputs.items()
            if source is not None
        },
        subgraphs={slot: _subgraph(node, slot, depth) for slot in node.subgraphs},
    )


def _check_wiring(node: NodeDef) -> None:
    if node.operator in (dialect.Data, dialect.Variable):
        if any(node.inputs.values()):
            raise node.error("takes no edge on 'x', which must stay unwired")
        return
    optional = {port.name for port in node.operator.inputs if port.kind == "optional"}
    for slot, source in node.inputs.items():
        if source is None and slot.port not in optional:
            raise node.error(f"needs its input '{slot}'; call {_setter(slot, 'input', 'source')}")
    slots = list(node.inputs)
    for found, wanted in zip(node.input_order, slots):
        if found != wanted:
            port = (wanted if wanted.number is not None else found).port
            count, at = sum(slot.port == port for slot in slots), slots.index(Slot(port, 0))
            got, declared = (", ".join(map(str, order)) for order in (node.input_order, slots))
            raise node.error(
                f"has its inputs in the order ({got}), but its prototype has ({declared}); "
                f"call create_dynamic_input_byindex_{port}({count}, {at})"
            )


def _setter(slot: Slot, what: str, argument: str) -> str:
    if slot.number is None:
        return f"set_{what}_{slot}({argument})"
    return f"set_dynamic_{what}_{slot.port}({slot.number}, {argument})"


def _subgraph(node: NodeDef, slot: Slot, depth: int) -> Plan:
    if (build := node.subgraphs[slot]) is None:
        call = _setter(slot, "subgraph_builder", "f")
        raise node.error(f"needs its subgraph '{slot}'; call {call}")
    if depth == DEEPEST_NESTING:
        raise node.error(f"has subgraphs nested more than {depth} deep")
    return plan_of(build(), depth + 1)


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
