"""From ONNX's graphs and nodes to neutral ones."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, helper

from msir.dialects.dtypes import Array
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, Weight
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.core.weights import LARGEST_LITERAL
from msir.lowering.importers.onnx.opsets import Opsets, domain_of, version_of
from msir.lowering.importers.onnx.types import array_of


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def walk_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in bodies_of(node):
            yield from walk_nodes(body)


def parameter_name(attribute: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", attribute)


class NodeSource(NamedTuple):
    """What it takes to expand a node by ONNX's function for its operator."""

    node: onnx.NodeProto
    attributes: Mapping[str, AttributeProto]
    opsets: Opsets


@dataclass(frozen=True)
class Converter:
    """In a function, `attributes` are the caller's, and `absent` the inputs that it left out."""

    opsets: Opsets
    read_tensor: Callable[[onnx.TensorProto], Array] = array_of
    attributes: Mapping[str, AttributeProto] | None = None
    absent: Collection[str] = ()

    def graph(self, graph: onnx.GraphProto) -> Graph:
        if graph.sparse_initializer:
            raise unsupported("a sparse initializer")
        constants: dict[str, Array | Weight] = {
            tensor.name: self.read_tensor(tensor) for tensor in graph.initializer
        }
        nodes = []
        for node in map(self.node, reversed(graph.node)):
            if (literal := _literal(node)) is not None and literal.size > LARGEST_LITERAL:
                constants[node.outputs[0]] = literal
            else:
                nodes.append(node)
        inputs, outputs = [x.name for x in graph.input], [Ref(y.name) for y in graph.output]
        return Graph(graph.name, inputs, nodes[::-1], outputs, constants)

    def node(self, node: onnx.NodeProto) -> Node:
        attributes = dict(self._attributes(node))
        in_function = self.attributes is not None
        return Node(
            f"{domain_of(node)}.{node.op_type}".lstrip("."),
            [Ref(name) if name and name not in self.absent else None for name in node.input],
            list(node.output),
            {
                parameter_name(name): self._argument(helper.get_attribute_value(attribute))
                for name, attribute in attributes.items()
            },
            name="" if in_function else node.name or next(iter(node.output), ""),
            version=version_of(node, self.opsets) or 0,
            source=NodeSource(node, attributes, self.opsets),
        )

    def _attributes(self, node: onnx.NodeProto) -> Iterator[tuple[str, AttributeProto]]:
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                yield attribute.name, attribute
            elif self.attributes and attribute.ref_attr_name in self.attributes:
                yield attribute.name, self.attributes[attribute.ref_attr_name]

    def _argument(self, value: Any) -> Argument:
        match value:
            case list():
                return tuple(map(self._argument, value))
            case bytes():
                return value.decode(errors="replace")
            case onnx.TensorProto():
                return self.read_tensor(value)
            case onnx.GraphProto():
                return self.graph(value)
        return value


def _literal(node: Node) -> Array | None:
    if node.operator != "Constant" or len(node.outputs) != 1:
        return None
    match list(node.attributes.items()):
        case [("value", np.ndarray() as array)]:
            return array
        case [("value_floats", numbers)]:
            return np.array(numbers, np.float32)
        case [("value_ints", numbers)]:
            return np.array(numbers, np.int64)
    return None
