"""Graph: the inputs and the outputs that mark out a set of nodes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.ge.node import nearest
from msir.ge._emission import emit
from msir.ge._errors import GraphError
from msir.ge._operator import Operator, Source
from msir.ge._plan import plan_of, reached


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
        return reached(self._inputs or ())

    def find_op_by_name(self, name: str) -> Operator:
        nodes = {node.get_name(): node for node in self.get_all_nodes()}
        if name not in nodes:
            raise GraphError(f"graph '{self._name}' has no node '{name}'{nearest(name, nodes)}")
        return nodes[name]

    def to_module(self, *, insert_casts: bool = False) -> ModuleOp:
        """Verify the graph, and give it as `ge` IR."""
        return emit(plan_of(self), insert_casts=insert_casts).module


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
