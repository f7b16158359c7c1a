"""Staging an ONNX graph, node by node, into the graph that is being built."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx
from onnx import AttributeProto, defs, helper
from xdsl.dialects.builtin import NameLoc, StringAttr
from xdsl.ir import SSAValue

import msir.lowering.importers.onnx.operators  # noqa: F401
from msir.lowering.ge_passes.run_time_shapes import sizes_of
from msir.lowering.importers.onnx.opsets import Opsets, domain_of, opsets_of, version_of
from msir.lowering.importers.onnx.rules import (
    Rule,
    add_sources,
    find_rule,
    known,
    parameter_name,
)
from msir.lowering.importers.onnx.types import array_of, type_of, unsupported
from msir.runtime.tensor import Tensor, spec_of_tensor, wrap
from msir.runtime.tensor.graph import current_graph

_HINTS = ("consumed_inputs", "output_sequence")
"""Attributes of the first opsets that say what a runtime may overwrite or skip. No value changes."""

_NOT_EXPANDED = ("Bernoulli", "SequenceMap")
"""Their functions need operators without a rule, which would show only when they are expanded."""


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def walk_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in bodies_of(node):
            yield from walk_nodes(body)


def walk_graphs(main: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield main
    for node in walk_nodes(main):
        yield from bodies_of(node)


def rule_for(node: onnx.NodeProto, opsets: Opsets) -> Rule | None:
    version = version_of(node, opsets)
    return None if version is None or domain_of(node) else find_rule(node.op_type, version)


def schema_of(node: onnx.NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    domain, version = domain_of(node), version_of(node, opsets)
    if version is None or not defs.has(node.op_type, version, domain):
        return None
    return defs.get_schema(node.op_type, version, domain)


def defining_schema(node: onnx.NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    """The schema of an operator that ONNX defines by a function over other operators."""
    schema = None if node.op_type in _NOT_EXPANDED else schema_of(node, opsets)
    return schema if schema is not None and _function_versions(schema) else None


def _function_versions(schema: Any) -> list[int]:
    return sorted(
        {*schema.function_opset_versions, *schema.context_dependent_function_opset_versions}
    )


@dataclass(frozen=True)
class GraphStager:
    """Stages nodes, given the values in scope. In a function, `attributes` are the caller's.

    `deciding` gains the run-time values that decide an extent, or the path of a node that failed.
    """

    opsets: Opsets
    deciding: set[SSAValue]
    values: MutableMapping[str, Tensor] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] | None = None

    def run_graph(self, graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        if len(inputs) != len(graph.input):
            raise ValueError(
                f"the graph '{graph.name}' takes {len(graph.input)} inputs, got {len(inputs)}"
            )
        values = {tensor.name: wrap(array_of(tensor)) for tensor in graph.initializer}
        values.update(zip((value.name for value in graph.input), inputs))
        inner = replace(self, values=ChainMap(values, self.values))
        for node in graph.node:
            inner._run(node)
        return [inner._value(output.name) for output in graph.output]

    def _value(self, name: str) -> Tensor:
        if name not in self.values:
            raise ValueError(f"nothing gives the value '{name}'")
        return self.values[name]

    def _run(self, node: onnx.NodeProto) -> None:
        graph = current_graph()
        assert graph is not None
        name = node.name or next(iter(node.output), "")
        in_function = self.attributes is not None
        outer = graph.location.location if isinstance(graph.location, NameLoc) else graph.location
        try:
            with graph.at(graph.location if in_function else NameLoc(StringAttr(name), outer)):
                results = self._results(node)
            if any(node.output[len(results) :]):
                raise unsupported(f"output {len(results)}")
        except Exception as error:
            place = node.op_type if in_function else f"{node.op_type} '{name}'"
            error.args = (f"{place}: {error}",)
            raise
        self.values.update(
            (name, y) for name, y in zip(node.output, results) if name and y is not None
        )

    def _results(self, node: onnx.NodeProto) -> Sequence[Tensor | None]:
        # Inside a function, the name of an input that the caller left out has no value.
        find = self._value if self.attributes is None else self.values.get
        inputs = [find(name) if name else None for name in node.input]
        attributes = dict(self._attributes(node))
        if (rule := rule_for(node, self.opsets)) is not None:
            return self._apply(rule, inputs, attributes, len(node.output))
        if (schema := defining_schema(node, self.opsets)) is None:
            raise unsupported("this operator")
        return self._expand(schema, node, inputs, attributes)

    def _attributes(self, node: onnx.NodeProto) -> Iterator[tuple[str, AttributeProto]]:
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                yield attribute.name, attribute
            elif self.attributes and attribute.ref_attr_name in self.attributes:
                yield attribute.name, self.attributes[attribute.ref_attr_name]

    def _apply(
        self,
        rule: Rule,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
        outputs: int,
    ) -> Sequence[Tensor]:
        options: dict[str, Any] = {"outputs": outputs} if "outputs" in rule.parameters else {}
        for name, attribute in attributes.items():
            if name in _HINTS:
                continue
            if parameter_name(name) not in rule.parameters:
                raise unsupported(f"the attribute '{name}'")
            options[parameter_name(name)] = self._plain(helper.get_attribute_value(attribute))
        arguments = [
            None if x is None else self._argument(rule, at, x) for at, x in enumerate(inputs)
        ]
        while arguments and arguments[-1] is None:
            arguments.pop()
        try:
            results = rule.function(*arguments, **options)
            return [results] if isinstance(results, Tensor) else list(results)
        except Exception:
            for at, x in enumerate(inputs):
                if at in rule.controls and x is not None:
                    add_sources(x, self.deciding)
            raise

    def _argument(self, rule: Rule, at: int, x: Tensor) -> Any:
        if at in rule.sizes + rule.reads:
            add_sources(x, self.deciding)
        if at in rule.known:
            return self._plain(known(x).tolist())
        return sizes_of(x) if at in rule.sizes else x

    def _plain(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self._plain, value))
            case bytes():
                return value.decode(errors="replace")
            case onnx.TensorProto():
                return wrap(array_of(value))
            case onnx.GraphProto():
                return partial(self.run_graph, value)
        return value

    def _function(
        self,
        schema: Any,
        node: onnx.NodeProto,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
    ) -> onnx.FunctionProto:
        """ONNX's definition of `node`, which may depend on its attributes and its inputs' types."""
        versions = _function_versions(schema)
        opset = version_of(node, self.opsets) or 0
        version = max((v for v in versions if v <= opset), default=versions[0])
        if version in schema.function_opset_versions:
            return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
        wired = ["" if x is None else name for name, x in zip(node.input, inputs)]
        call = helper.make_node(node.op_type, wired, node.output, domain=schema.domain)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [onnx.TypeProto() if x is None else type_of(spec_of_tensor(x)) for x in inputs]
        body = schema.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), [type.SerializeToString() for type in types]
        )
        return onnx.FunctionProto.FromString(body)

    def _expand(
        self,
        schema: Any,
        node: onnx.NodeProto,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
    ) -> list[Tensor | None]:
        function = self._function(schema, node, inputs, attributes)
        if not function.node:
            raise unsupported("this combination of inputs and attributes")
        values = {name: x for name, x in zip(function.input, inputs) if x is not None}
        defaults = {
            name: entry.default_value
            for name, entry in schema.attributes.items()
            if entry.default_value.type
        }
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        inner = GraphStager(opsets, self.deciding, values, {**defaults, **attributes})
        for step in function.node:
            inner._run(step)
        return [
            inner._value(name) if wanted else None
            for name, wanted in zip(function.output, node.output)
        ]
