"""Expanding an operator that has no rule by the function that ONNX defines it with."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from msir.lowering.importers.core.graph import Graph, Node, Ref
from msir.lowering.importers.core.rules import Rule, unsupported
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.onnx.graphs import Converter, NodeSource
from msir.lowering.importers.onnx.opsets import opsets_of, schema_of, version_of
from msir.lowering.importers.onnx.types import type_of
from msir.runtime.tensor import Tensor, spec_of_tensor


def expansion(node: Node) -> Rule | None:
    source: NodeSource = node.source
    schema = schema_of(source.node, source.opsets)
    if schema is None or not _function_versions(schema):
        return None
    return Rule(_expand, {"context", *node.attributes})


def _function_versions(schema: Any) -> list[int]:
    return sorted(
        {*schema.function_opset_versions, *schema.context_dependent_function_opset_versions}
    )


def _function(schema: Any, source: NodeSource, inputs: Sequence[Any]) -> onnx.FunctionProto:
    """ONNX's definition of a node, which may depend on its attributes and its inputs' types."""
    node, versions = source.node, _function_versions(schema)
    opset = version_of(node, source.opsets) or 0
    version = max((v for v in versions if v <= opset), default=versions[0])
    if version in schema.function_opset_versions:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    wired = ["" if x is None else name for name, x in zip(node.input, inputs)]
    call = helper.make_node(node.op_type, wired, node.output, domain=schema.domain)
    for name, attribute in source.attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    types = [onnx.TypeProto() if x is None else type_of(spec_of_tensor(x)) for x in inputs]
    body = schema.get_context_dependent_function_with_opset_version(
        version, call.SerializeToString(), [type.SerializeToString() for type in types]
    )
    return onnx.FunctionProto.FromString(body)


def _expand(*inputs: Tensor | None, context: Context, **attributes: Any) -> list[Any]:
    """The function refers to the attributes as ONNX stores them, which the node's source has."""
    source: NodeSource = context.node.source
    schema: Any = schema_of(source.node, source.opsets)
    function = _function(schema, source, inputs)
    if not function.node:
        raise unsupported("this combination of inputs and attributes")
    given = {name: x for name, x in zip(function.input, inputs) if x is not None}
    defaults = {
        name: entry.default_value
        for name, entry in schema.attributes.items()
        if entry.default_value.type
    }
    converter = Converter(
        {**source.opsets, **opsets_of(function.opset_import)},
        attributes={**defaults, **source.attributes},
        absent=set(function.input) - given.keys(),
    )
    outputs = [
        Ref(name) if wanted else None for name, wanted in zip(function.output, source.node.output)
    ]
    graph = Graph(function.name, list(given), [*map(converter.node, function.node)], outputs)
    return context.walker.run_graph(graph, list(given.values()))
