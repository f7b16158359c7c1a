"""The ops of a plug-in's dialect, as operators that have a definition and a gradient.

An IRDL op gets an adapter: an operator that IR never holds, under which the rule tables know it.
Staging the adapter builds the op itself, so dispatch, the tape and the passes need no other path.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef
from xdsl.utils.exceptions import VerifyException

from msir.dialects import dtypes, ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec, tensor_type
from msir.dialects.ge.attributes import encode
from msir.dialects.ge.node import nearest
from msir.dialects.ge.prototype import DynamicInput, DynamicOutput, Input, OptionalInput, Output
from msir.lowering.rewriting import before, replace, result_specs, tensor_of, value_of
from msir.runtime.tensor import dispatch, rules, spec_of_tensor, wrap
from msir.runtime.tensor.graph import Graph, building, current_graph, new_block


class Adapter(ge.Operator):
    """Its nodes hold xDSL's attributes as they are. The result types come from the definition."""

    op_class: ClassVar[type[IRDLOperation]]
    attribute_names: ClassVar[Sequence[str]]
    portable = False

    @classmethod
    def node_for(cls, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> ge.Node:
        for unknown in attrs.keys() - set(cls.attribute_names):
            advice = nearest(unknown, cls.attribute_names)
            raise TypeError(f"{cls.__name__} has no attribute '{unknown}'{advice}")
        fields = _attribute_fields(cls.op_class)
        values = {name: attrs.get(name, field.default_value) for name, field in fields.items()}
        for name, value in values.items():
            if value is None and not isinstance(fields[name], OptionalDef):
                raise TypeError(f"{cls.__name__} needs its attribute '{name}'")
            values[name] = value if isinstance(value, Attribute | None) else encode(value)
        return ge.Node(cls, ge.Node.of(cls, inputs, {}).inputs, values)

    @classmethod
    def from_node(
        cls, node: ge.Node, ports: Sequence[Sequence[SSAValue]], results: Sequence[Spec]
    ) -> Any:
        definition = cls.op_class.get_irdl_definition()
        types = [tensor_type(spec) for spec in results]
        is_grouped = [port.kind for port in cls.outputs] == ["dynamic"]
        written: dict[str, dict[str, Attribute]] = {"attribute": {}, "property": {}}
        for field, (name, place) in definition.accessor_names.items():
            if node.attrs[field] is not None:
                written[place][name] = node.attrs[field]
        return cls.op_class.build(
            operands=[
                list(values) if port.kind == "dynamic" else next(iter(values), None)
                for port, values in zip(cls.inputs, ports)
            ],
            result_types=[types] if is_grouped else types,
            attributes=written["attribute"],
            properties=written["property"],
        )

    @staticmethod
    def infer(_node: ge.Node) -> list[Spec]:
        operator = _node.operator
        if operator not in rules.composite:
            raise TypeError("has no definition; give it one with @passes.composite")
        graph = Graph(new_block(_node.operands))
        if (outer := current_graph()) is not None:
            graph.symbols = outer.symbols
        try:
            with building(graph):
                tensors = _node.with_operands(map(wrap, graph.block.args))
                specs = [spec_of_tensor(y) for y in dispatch.defined(tensors)]
            graph.emit(_node.with_operands(graph.block.args), specs)
            assert graph.block.last_op is not None
            graph.block.last_op.verify()
        except VerifyException as error:
            # xDSL puts the whole op in front of the rule that it breaks.
            raise TypeError(f"does not verify: {error.__cause__ or error}") from None
        finally:
            graph.block.drop_all_references()
        return specs


_ADAPTERS: dict[type[Operation], type[Adapter]] = {}


def _attribute_fields(kind: type[IRDLOperation]) -> dict[str, Any]:
    definition = kind.get_irdl_definition()
    places: dict[str, Any] = {"attribute": definition.attributes, "property": definition.properties}
    return {field: places[at][name] for field, (name, at) in definition.accessor_names.items()}


def operator_for(kind: type[Operation]) -> type[ge.Operator]:
    """`kind` itself if it is a `ge` operator, and otherwise its adapter."""
    if isinstance(kind, type) and issubclass(kind, ge.Operator):
        return kind
    if not (isinstance(kind, type) and issubclass(kind, IRDLOperation)):
        raise TypeError(f"an operator is a class of `ge` or of an IRDL op, got {kind!r}")
    if kind not in _ADAPTERS:
        _ADAPTERS[kind] = _adapter(kind)
    return _ADAPTERS[kind]


def _adapter(kind: type[IRDLOperation]) -> type[Adapter]:
    definition = kind.get_irdl_definition()
    is_variadic = [isinstance(result, VariadicDef) for _, result in definition.results]
    if definition.regions or not is_variadic or (any(is_variadic) and len(is_variadic) > 1):
        raise TypeError(
            f"{kind.name} cannot have rules on Tensors, which need an op without regions, "
            "and with either single results or one group of them"
        )
    adapter: Any = type(kind.name, (Adapter,), {"name": kind.name, "op_class": kind})
    # Ports that are set afterwards keep the adapter out of the dialect `ge`.
    adapter.inputs = [_port(name, operand) for name, operand in definition.operands]
    output = DynamicOutput if any(is_variadic) else Output
    adapter.outputs = [output(name, dtypes.ORDINARY) for name, _ in definition.results]
    adapter.accepted = {port.name: port.dtypes for port in adapter.inputs}
    adapter.groups, adapter.in_place = {}, set()
    adapter.attribute_names = [*definition.accessor_names]
    found: type[Adapter] = adapter
    return found


def _port(name: str, operand: object) -> Input | OptionalInput | DynamicInput:
    if isinstance(operand, OptionalDef):
        return OptionalInput(name, dtypes.ORDINARY)
    return (DynamicInput if isinstance(operand, VariadicDef) else Input)(name, dtypes.ORDINARY)


def has_rules(op: Operation) -> bool:
    adapter = _ADAPTERS.get(type(op))
    return adapter in rules.composite or adapter in rules.gradient


def node_of(op: Operation) -> ge.Node:
    """A `ge` operator, or an op that `has_rules`, as a node of SSA values."""
    if isinstance(op, ge.Operator):
        return op.node()
    adapter = _ADAPTERS[type(op)]
    inputs = {port.name: getattr(op, port.name) for port in adapter.inputs}
    return ge.Node(adapter, inputs, {name: getattr(op, name) for name in adapter.attribute_names})


def expand_foreign(op: Operation, kind: type[Graph] = Graph) -> None:
    with before(op, kind):
        node = node_of(op).map(tensor_of)
        if node.operator not in rules.composite:
            error = NotImplementedError(f"{op.name} has a gradient, but no definition")
            raise refusal(error, "give it one with @passes.composite, or lower it in a pass")
        replace(op, [value_of(y) for y in dispatch.expand(node, result_specs(op))])


def expand_all_foreign(module: ModuleOp) -> None:
    """Replace each op that has rules by its definition, which may hold others."""
    while _ADAPTERS and (pending := [op for op in module.walk() if has_rules(op)]):
        for op in pending:
            expand_foreign(op)
