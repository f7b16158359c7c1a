"""Following the small element types through a graph, since the Tensors that hold them hide them."""

from collections import ChainMap
from collections.abc import Mapping

import onnx

from msir.lowering.importers.core.graph import Graph, Node, names_in
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.graphs import bodies_of
from msir.lowering.importers.onnx.small_types import SMALL_TYPES

_MOVING = ("Flatten", "Identity", "Pad", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_READING = ("DequantizeLinear", "Shape", "Size")


def mark_types(
    graph: Graph, source: onnx.GraphProto, outer: Mapping[str, int] | None = None
) -> None:
    """Tell each CastLike and QuantizeLinear whose result is small what its type is."""
    declared = {x.name: x.type.tensor_type.elem_type for x in source.input}
    codes = ChainMap(
        declared | {x.name: x.data_type for x in source.initializer}, dict(outer or {})
    )
    for proto in source.node:
        if proto.op_type in ("Constant", "ConstantOfShape"):
            codes[proto.output[0]] = next((each.t.data_type for each in proto.attribute), 0)
    for node in graph.nodes:
        for body, attribute in zip(node.bodies, bodies_of(node.source.node)):
            mark_types(body, attribute, codes)
        inputs = [codes.get(x.name, 0) if x else 0 for x in node.inputs]
        if node.operator == "com.microsoft.GatherBlockQuantized" and inputs[0] in SMALL_TYPES:
            node.attributes = {**node.attributes, "is_packed": 0}
        if (code := _result_code(node, inputs)) in SMALL_TYPES:
            codes[node.outputs[0]] = code
            if node.operator == "CastLike":
                node.operator, node.inputs = "Cast", node.inputs[:1]
                node.attributes = {**node.attributes, "to": code}
            elif node.operator == "QuantizeLinear":
                node.operator = "msir.QuantizeSmall"
                node.attributes = {**node.attributes, "output_dtype": code}
    if outer is not None and any(
        codes.get(name) in SMALL_TYPES for name in names_in(graph.outputs)
    ):
        raise unsupported("a body that returns a value of under 8 bits, or an 8-bit float,")


def _result_code(node: Node, inputs: list[int]) -> int:
    match node.operator:
        case "Cast":
            code: int = node.attributes.get("to", 0)
            return code
        case "CastLike":
            return inputs[1]
        case "QuantizeLinear":
            return int(sum(inputs[2:]) or node.attributes.get("output_dtype", 0))
        case name if name in _MOVING:
            return inputs[0]
        case name if name not in _READING and "." not in name:
            if small := [SMALL_TYPES[code].name for code in inputs if code in SMALL_TYPES]:
                raise unsupported(f"{name} '{node.name}': an input of {small[0]}")
    return 0
