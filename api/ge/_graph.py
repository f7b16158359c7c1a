"""Graph: a connected set of nodes, with its inputs and outputs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.ge.control import NetOutput
from msir.dialects.ge.node import nearest
from msir.ge._operator import Operator, Source, SubgraphBuilder
from msir.ge._records import node_def, nodes_from
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.modules import module_of
from msir.lowering.importers.ge.plan import plan_of
from msir.lowering.importers.ge.records import GraphDef, OutputRef, Slot
from msir.runtime.files import write_whole

_CONTROL = -1
"""The port of a control edge."""


class Graph:
    """The nodes that its inputs and its added nodes are connected to, along data and control edges."""

    def __init__(self, name: str = "graph") -> None:
        self._name = name
        self._inputs: Sequence[Operator] | None = None
        self._outputs: Sequence[Source] | None = None
        self._added: list[Operator] = []

    def get_name(self) -> str:
        return self._name

    def set_inputs(self, nodes: Iterable[Operator]) -> Self:
        """The Data nodes by `index`, and any Const or Variable that they are not connected to."""
        if self._inputs is not None:
            raise GraphError(f"graph '{self._name}' has its inputs already")
        inputs = _listed(nodes, "set_inputs")
        if not inputs or not all(isinstance(node, Operator) for node in inputs):
            raise GraphError(f"set_inputs needs a list of at least one node, got {inputs!r}")
        if len(set(inputs)) < len(inputs):
            raise GraphError(f"set_inputs lists a node twice: {inputs!r}")
        self._inputs = inputs
        return self

    def set_outputs(self, outputs: Iterable[Any]) -> Self:
        """Nodes, for all of their outputs; or pairs of a node and a name, an index or indices."""
        if self._inputs is None:
            raise GraphError(f"graph '{self._name}' needs set_inputs before set_outputs")
        self._outputs = [
            source for item in _listed(outputs, "set_outputs") for source in _sources(item)
        ]
        return self

    def add_op(self, node: Operator) -> Self:
        """Make `node` a part of the graph, whether or not an input is connected to it."""
        self._added.append(_node(node))
        return self

    def add_node_by_op(self, node: Operator) -> Operator:
        self.add_op(node)
        return node

    def add_data_edge(self, source: Operator, output: int, target: Operator, input: int) -> Self:
        if (slot := _node(target)._slot("input", input)) in target._sources:
            raise target._error(f"has an edge on '{slot}' already; call remove_edge first")
        target._connect(slot, source, output)
        return self

    def add_control_edge(self, source: Operator, target: Operator) -> Self:
        _node(target).add_control_input(source)
        return self

    def remove_edge(self, source: Operator, output: int, target: Operator, input: int) -> Self:
        """Both ports are -1 for a control edge. The two nodes stay in the graph."""
        source, target = _node(source), _node(target)
        if (output, input) == (_CONTROL, _CONTROL):
            if source not in target._after:
                raise target._error(f"has no control edge from '{source._name}'")
            target._after = [node for node in target._after if node is not source]
        else:
            slot = target._slot("input", input)
            if target._sources.get(slot) != source._output(output):
                raise target._error(f"has no edge from '{source._name}:{output}' on '{slot}'")
            del target._sources[slot]
        return self.add_op(source).add_op(target)

    def remove_node(self, node: Operator) -> Self:
        """Remove it with all its edges, and from the graph's inputs. It must give no output."""
        nodes = self.get_all_nodes()
        if node not in nodes:
            raise GraphError(f"graph '{self._name}' has no node {node!r}")
        if any(source.node is node for source in self._outputs or ()):
            raise node._error(f"is an output of graph '{self._name}'; call set_outputs first")
        for other in node._followers:
            other._sources = {k: v for k, v in other._sources.items() if v.node is not node}
            other._after = [earlier for earlier in other._after if earlier is not node]
        node._sources, node._after = {}, []
        self._added = [other for other in nodes if other is not node]
        self._inputs = self._inputs and [other for other in self._inputs if other is not node]
        return self

    def get_all_nodes(self) -> list[Operator]:
        return _connected([*(self._inputs or ()), *self._added])

    def find_op_by_name(self, name: str) -> Operator:
        nodes = {node.get_name(): node for node in self.get_all_nodes()}
        if name not in nodes:
            raise GraphError(f"graph '{self._name}' has no node '{name}'{nearest(name, nodes)}")
        return nodes[name]

    def to_module(self, *, insert_casts: bool = False) -> ModuleOp:
        """Verify the graph, and give it as `ge` IR."""
        return module_of(plan_of(self._snapshot()), insert_casts).module

    def save_to_file(self, path: str | os.PathLike[str]) -> None:
        """Write a ModelDef: as text if the name ends in `.txt` or `.pbtxt`, and else as AIR."""
        from msir.lowering.exporters.air.writing import serialize
        from msir.lowering.importers.air.schema import is_text

        if (name := os.fspath(path)).lower().endswith(".om"):
            raise GraphError("an .om file needs Huawei's kernels; save the graph as .air")
        plan_of(snapshot := self._snapshot())
        write_whole(name, serialize(snapshot, is_text(name)))

    def load_from_file(self, path: str | os.PathLike[str]) -> Self:
        """Become the graph of a ModelDef, with its name, inputs and outputs."""
        from msir.lowering.importers.air.reading import read_graph

        return self._become(read_graph(path))

    def _become(self, record: GraphDef) -> Self:
        def builder_of(subgraph: GraphDef) -> SubgraphBuilder:
            graph = Graph()._become(subgraph)
            return lambda: graph

        nodes = nodes_from(record.nodes, builder_of)
        self._name, self._added = record.name, list(nodes.values())
        self._inputs = [nodes[name] for name in record.inputs]
        self._outputs = [Source(nodes[name], slot) for name, slot in record.outputs]
        return self

    def _snapshot(self) -> GraphDef:
        """The graph as the importer takes it. Later changes to the nodes do not affect it."""
        nodes = self.get_all_nodes()
        has_sink = any(node._prototype is NetOutput for node in nodes)
        if self._inputs is None or (self._outputs is None and not has_sink):
            raise GraphError(f"graph '{self._name}' needs set_inputs and then set_outputs")
        members, outputs = set(nodes), self._outputs or ()
        for node, _ in outputs:
            if node not in members:
                raise node._error(
                    f"is an output of graph '{self._name}', but none of its inputs is connected to it"
                )
        return GraphDef(
            self._name,
            [node_def(node, _subgraph) for node in nodes],
            [node._name for node in self._inputs],
            [OutputRef(node._name, slot) for node, slot in outputs],
        )


def _node(value: object) -> Operator:
    if not isinstance(value, Operator):
        raise GraphError(f"expected a node, got {value!r}")
    return value


def _predecessors(node: Operator) -> set[Operator]:
    return {*(source.node for source in node._sources.values()), *node._after}


def _connected(starts: Sequence[Operator]) -> list[Operator]:
    """The nodes connected to these by data and control edges in either direction, oldest first."""
    found, pending, predecessors = set(starts), list(starts), cache(_predecessors)
    while pending:
        node = pending.pop()
        successors = {other for other in node._followers if node in predecessors(other)}
        new = (predecessors(node) | successors) - found
        found |= new
        pending += new
    return sorted(found, key=lambda node: node._serial)


def _subgraph(node: Operator, slot: Slot) -> GraphDef:
    if not isinstance(graph := node._builders[slot](), Graph):
        raise node._error(f"needs a Graph from the builder of '{slot}', got {type(graph).__name__}")
    return graph._snapshot()


def _listed(items: Iterable[Any], call: str) -> list[Any]:
    if not isinstance(items, Iterable):
        raise GraphError(f"{call} needs a list, got {items!r}")
    return list(items)


def _sources(item: Any) -> Iterator[Source]:
    match item:
        case Operator():
            is_dynamic = any(port.kind == "dynamic" for port in item._prototype.outputs)
            if is_dynamic and not item._counts["output"]:
                # This raises, with the call that is missing.
                item._output(None)
            yield from (Source(item, slot) for slot in item._slots("output"))
        case (Operator() as node, [*which]):
            yield from map(node._output, which) if which else _sources(node)
        case (Operator() as node, which):
            yield node._output(which)
        case _:
            raise GraphError(
                f"an output is a node, or a pair of a node and its outputs, got {item!r}"
            )
