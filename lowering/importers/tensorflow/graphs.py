"""From blocks of TensorFlow's operations to neutral graphs."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msir.dialects.dtypes import Array
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, Weight
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.tensorflow.functions import CALL
from msir.lowering.importers.tensorflow.operations import (
    FORWARD,
    IDENTITIES,
    Block,
    Operation,
    Port,
)
from msir.lowering.importers.tensorflow.values import DTYPES, array_of, type_name

RENAMED = {"DstT": "dst_type", "Tout": "out_type", "Targmax": "out_type", "Truncate": "truncate"}
"""The attributes that rules take under another name."""
_HANDLES = ("resource", "variant")


class Converter:
    """Calls are inlined, and copies are left out. All constants belong to the main graph."""

    def __init__(self) -> None:
        self._copies: dict[Port, Port] = {}
        self._forwarded: dict[str, Port] = {}
        self._literals: dict[str, Operation] = {}
        self._constants: dict[str, Array | Weight] = {}
        self._refused: dict[str, Node] = {}
        self._output_counts = Counter[str]()

    def main_graph(self, block: Block) -> Graph:
        self._count_outputs(block)
        graph = self._graph("main", block)
        graph.nodes, graph.constants = [*self._refused.values(), *graph.nodes], self._constants
        return graph

    def _count_outputs(self, block: Block) -> None:
        for node, slot in [*block.results, *(x for op in block.operations for x in op.inputs)]:
            self._output_counts[node] = max(self._output_counts[node], slot + 1)
        for inner in (inner for op in block.operations for inner in op.blocks):
            self._count_outputs(inner)

    def _graph(self, name: str, block: Block) -> Graph:
        nodes = [node for op in block.operations for node in self._nodes(op)]
        return Graph(name, block.parameters, nodes, [*map(self._reference, block.results)])

    def _source(self, port: Port) -> Port:
        return self._forwarded.get(port.node) or self._copies.get(port, port)

    def _copy(self, name: str, sources: Sequence[Port]) -> None:
        if (count := self._output_counts[name]) > len(sources):
            raise unsupported(f"output {count - 1} of the node '{name}'")
        self._copies |= {Port(name, slot): self._source(x) for slot, x in enumerate(sources)}

    def _reference(self, port: Port) -> Ref:
        name = str(self._source(port))
        if (op := self._literals.get(name)) and name not in self._constants:
            if (operator := _operator(op)) == "Const":
                self._constants[name] = array_of(op.required("value"), name)
            else:
                self._refused[name] = Node(operator)
        return Ref(name)

    def _outputs(self, op: Operation) -> list[str]:
        return [str(Port(op.name, slot)) for slot in range(self._output_counts[op.name])]

    def _nodes(self, op: Operation) -> Iterator[Node]:
        if op.type in IDENTITIES:
            self._copy(op.name, [op.input(0)])
        elif op.type == "IdentityN":
            self._copy(op.name, op.inputs)
        elif op.type == FORWARD:
            self._forwarded[op.name] = self._source(op.input(0))
        elif op.type == "Const":
            self._literals[op.name] = op
        elif op.type == CALL:
            yield from (node for inner in op.blocks[0].operations for node in self._nodes(inner))
            self._copy(op.name, op.blocks[0].results)
        elif op.type == "While":
            yield from self._loop(op)
        elif op.type in ("If", "Case"):
            arms = {"branches": [self._graph(op.name, block) for block in op.blocks]}
            yield Node(op.type, [self._reference(op.input(0))], self._outputs(op), arms, op.name)
        elif op.type == "Assert":
            yield self._assertion(op)
        elif op.type != "NoOp":
            names = (name for name in op.attributes if not name.startswith("_"))
            attributes = {RENAMED.get(name, name): op.attribute(name) for name in sorted(names)}
            inputs = [*map(self._reference, op.inputs)]
            yield Node(_operator(op), inputs, self._outputs(op), attributes, op.name)

    def _loop(self, op: Operation) -> Iterator[Node]:
        """TensorFlow carries weights and shapes round a loop. Captured instead, they stay known."""
        test, body = (self._graph(op.name, block) for block in op.blocks)
        if len(body.outputs) != len(op.inputs) or len(test.outputs) != 1:
            raise ValueError(f"the functions of the loop '{op.name}' do not fit its variables")
        carried = []
        for slot, (name, first) in enumerate(zip(body.inputs, op.inputs)):
            if body.outputs[slot] == Ref(name):
                self._copies[Port(op.name, slot)] = self._source(first)
                yield Node("Identity", [self._reference(first)], [name])
            else:
                carried.append(slot)
        test.inputs = body.inputs = [body.inputs[slot] for slot in carried]
        body.outputs = [body.outputs[slot] for slot in carried]
        inputs = [self._reference(op.inputs[slot]) for slot in carried]
        outputs = [str(Port(op.name, slot)) for slot in carried]
        yield Node("While", inputs, outputs, {"cond": test, "body": body}, op.name)

    def _assertion(self, op: Operation) -> Node:
        """Its strings become literals, since no Tensor holds one."""
        shown: list[Argument] = []
        for port in op.inputs[1:]:
            literal = self._literals.get(self._source(port).node)
            if literal and literal.attribute("dtype") == "string":
                shown += [x.decode(errors="replace") for x in literal.required("value").string_val]
            else:
                shown.append(self._reference(port))
        return Node("Assert", [self._reference(op.input(0)), *shown], name=op.name)


def _operator(op: Operation) -> str:
    """An operator on a type that msir lacks gets a name that no table has, and so is listed."""
    types = {type_name(value.type) for value in op.attributes.values() if value.HasField("type")}
    lacking = sorted(types - {*DTYPES, *(() if op.type == "Const" else _HANDLES)})
    return f"{op.type} on {lacking[0]}" if lacking else op.type
