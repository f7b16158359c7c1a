"""Graph: a connected set of nodes, with its inputs and outputs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp

from msir.dialects import ge as dialect
from msir.dialects.ge.node import nearest
from msir.dialects.symbolic import ShapeEnv
from msir.ge._operator import Operator, Source, plain
from msir.ge._tensor import Tensor
from msir.lowering.ge_passes.declare_symbols import declare_arguments
from msir.lowering.importers.ge.emission import declared_inputs, emit, free_axes
from msir.lowering.importers.ge.errors import GraphError, blaming
from msir.lowering.importers.ge.plan import plan_of
from msir.lowering.importers.ge.records import Desc, GraphDef, NodeDef, OutputRef, Slot
from msir.lowering.python.arguments import declare_axis


class Graph:
    """The nodes that its inputs are connected to, along data and control edges."""

    def __init__(self, name: str = "graph") -> None:
        self._name = name
        self._inputs: Sequence[Operator] | None = None
        self._outputs: Sequence[Source] | None = None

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

    def get_all_nodes(self) -> list[Operator]:
        return _connected(self._inputs or ())

    def find_op_by_name(self, name: str) -> Operator:
        nodes = {node.get_name(): node for node in self.get_all_nodes()}
        if name not in nodes:
            raise GraphError(f"graph '{self._name}' has no node '{name}'{nearest(name, nodes)}")
        return nodes[name]

    def to_module(self, *, insert_casts: bool = False) -> ModuleOp:
        """Verify the graph, and give it as `ge` IR."""
        plan = plan_of(self._snapshot())
        module, declared = emit(plan, insert_casts=insert_casts).module, declared_inputs(plan)
        if any(desc.ranges for desc in declared):
            # Only a symbol can carry a range.
            env, specs = ShapeEnv(), []
            for desc in declared:
                axes = zip(free_axes(desc, desc.spec.ndim), desc.limits)
                shape = [declare_axis(axis, env, -1) if axis else n for axis, (n, _) in axes]
                specs.append(desc.spec.reshaped(shape))
            declare_arguments(module, specs, env)
        return module

    def _snapshot(self) -> GraphDef:
        """The graph as the importer takes it. Later changes to the nodes do not affect it."""
        if self._inputs is None or self._outputs is None:
            raise GraphError(f"graph '{self._name}' needs set_inputs and then set_outputs")
        nodes = _connected(self._inputs)
        members = set(nodes)
        for node, _ in self._outputs:
            if node not in members:
                raise node._error(
                    f"is an output of graph '{self._name}', but none of its inputs is connected to it"
                )
        return GraphDef(
            self._name,
            list(map(_node_def, nodes)),
            [node._name for node in self._inputs],
            [OutputRef(node._name, slot) for node, slot in self._outputs],
        )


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


def _node_def(node: Operator) -> NodeDef:
    wired = {
        slot: OutputRef(other._name, output) for slot, (other, output) in node._sources.items()
    }
    return NodeDef(
        operator=node._prototype,
        name=node._name,
        is_named=node._is_named,
        position=node._position,
        attrs={name: plain(value) for name, value in node._attrs.items()},
        parent_index=node._parent_index,
        outputs=node._slots("output"),
        input_descs={slot: desc._record for slot, desc in node._descs["input"].items()},
        output_descs=_output_descs(node),
        inputs={slot: wired.get(slot) for slot in node._slots("input")},
        input_order=list(node._input_order),
        control_inputs=[other._name for other in node._after],
        subgraphs={
            slot: partial(_subgraph, node, slot) if slot in node._builders else None
            for slot in node._slots("subgraph")
        },
    )


def _output_descs(node: Operator) -> dict[Slot, Desc]:
    """The `value` of a Const or a Variable supplies a missing desc or format for `y`."""
    descs = {slot: desc._record for slot, desc in node._descs["output"].items()}
    value, y = node._attrs.get("value"), Slot("y")
    if node._prototype in (dialect.Const, dialect.Variable) and isinstance(value, Tensor):
        with blaming(node._name, node._position):
            node._check_format(y, value._desc)
        declared = descs.get(y, value._desc._record)
        descs[y] = declared._replace(layout=declared.layout or value._desc._layout)
    return descs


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
