"""The records of a GE graph as a ModelDef."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Spec, spec_of_array
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.prototype import REQUIRED
from msir.lowering.importers.air.schema import (
    DESC_DTYPES,
    LIST_FIELDS,
    PARENT_INDEX,
    Message,
    proto,
)
from msir.lowering.importers.air.values import Opaque
from msir.lowering.importers.core.files import LARGEST_MESSAGE
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.records import UNDEFINED, Desc, GraphDef, NodeDef, OutputRef, Slot

_UNSET = Desc(Spec((), t.F32), None)
"""What GE writes for a desc that nobody has set."""
_FIELDS = {bool: "b", int: "i", float: "f", str: "s", bytes: "bt", DType: "dt"}
_LIST_FIELDS = {
    Kind.INT: "i",
    Kind.FLOAT: "f",
    Kind.BOOL: "b",
    Kind.STRING: "s",
    Kind.ASCEND_STRING: "s",
    Kind.TYPE: "dt",
    Kind.TENSOR: "t",
    Kind.NAMED_ATTRS: "na",
}
_ASSERT_PORTS = {"condition": "input_condition", "x": "input_data"}
"""GE's Assert has the inputs of msir's under other names."""


def serialize(graph: GraphDef, text: bool = False) -> bytes:
    """`graph` must have been planned, which checks its wiring and its nesting."""
    writer = _Writer()
    writer.model.name = graph.name
    writer.graph(graph, None)
    if text:
        return text_format.MessageToString(writer.model).encode()
    data: bytes = writer.model.SerializeToString()
    return data


class _Writer:
    def __init__(self) -> None:
        self.model = proto.ModelDef()
        self._names: set[str] = set()
        self._room = LARGEST_MESSAGE

    def graph(self, graph: GraphDef, parent: NodeDef | None) -> str:
        """Append a graph, and then its subgraphs. Give the name that it has in the file."""
        name = graph.name
        while name in self._names:
            name += f"_{len(self._names)}"
        self._names.add(name)
        message = self.model.graph.add(name=name)
        indices = {
            OutputRef(node.name, slot): at
            for node in graph.nodes
            for at, slot in enumerate(node.outputs)
        }

        def edge(source: OutputRef | None) -> str:
            return "" if source is None else f"{source.node}:{indices[source]}"

        message.input.extend(f"{name}:0" for name in graph.inputs)
        message.output.extend(map(edge, graph.outputs))
        for number, node in enumerate(graph.nodes):
            op = message.op.add(name=node.name, type=node.kind, id=number)
            op.input.extend(map(edge, node.inputs.values()))
            op.input.extend(f"{name}:-1" for name in node.control_inputs)
            self._attributes(op, node)
            _ports(op, node)
            if parent is not None and node.operator is ge.Data:
                op.attr[PARENT_INDEX].i = _parent_index(node, parent)
            for build in filter(None, node.subgraphs.values()):
                op.subgraph_name.append(self.graph(build(), node))
        return name

    def _attributes(self, op: Message, node: NodeDef) -> None:
        for name, value in node.extras.items():
            _set(op.attr[name], value)
        for attr in node.operator.attrs:
            value = node.attrs.get(attr.name, attr.default)
            if value is None or value is REQUIRED:
                continue
            if isinstance(value, np.ndarray):
                self._room -= value.nbytes
                if self._room < 0:
                    raise GraphError("the weights are over 2 GiB, which is the limit of a ModelDef")
            _set(op.attr[attr.name], attr.kind.normalise(value), attr.kind)
            if attr.kind is Kind.TENSOR and (desc := node.output_descs.get(Slot("y"))):
                op.attr[attr.name].t.desc.layout = desc.layout or "ND"


def _parent_index(data: NodeDef, parent: NodeDef) -> int:
    if data.parent_index is not None:
        return data.parent_index
    return int(data.attrs.get("index", 0)) + sum(slot.number is None for slot in parent.inputs)


def _ports(op: Message, node: NodeDef) -> None:
    renamed = _ASSERT_PORTS if node.operator is ge.Assert else {}
    sides: Sequence[tuple[str, Sequence[Slot], Mapping[Slot, Desc]]] = (
        ("input", [*node.inputs], node.input_descs),
        ("output", node.outputs, node.output_descs),
    )
    for side, slots, descs in sides:
        for slot in slots:
            _describe(getattr(op, f"{side}_desc").add(), descs.get(slot, _UNSET))
        if slots:
            names = (str(slot._replace(port=renamed.get(slot.port, slot.port))) for slot in slots)
            _set(op.attr[f"_{side}_name_key"], tuple(names))
            _set(op.attr[f"_{side}_name_value"], tuple(range(len(slots))))
    if optional := tuple(port.name for port in node.operator.inputs if port.kind == "optional"):
        _set(op.attr["_opt_input"], optional)


def _describe(message: Message, desc: Desc) -> None:
    shape, dtype = _UNSET.spec if desc.spec == Spec((), UNDEFINED) else desc.spec
    message.dtype, message.layout = DESC_DTYPES.index(dtype), desc.layout or "ND"
    message.shape.dim.extend(shape)
    _set(message.attr["origin_format"], message.layout)
    _set(message.attr["origin_shape"], shape, Kind.LIST_INT)
    if desc.ranges:
        _set(message.attr["shape_range"], desc.ranges)


def _set(attr: Message, value: Any, kind: Kind | None = None) -> None:
    """`kind` tells what an empty list is a list of."""
    match value:
        case Opaque():
            attr.MergeFromString(value.data)
        case np.ndarray():
            _store(attr.t, value)
        case dict():
            _name(attr.func, value)
        case tuple() if kind is Kind.BYTES:
            attr.bt = bytes(value)
        case tuple():
            _set_list(attr, value, kind.item if kind else None)
        case _:
            setattr(attr, _FIELDS[type(value)], _scalar(value))


def _set_list(attr: Message, items: tuple[Any, ...], kind: Kind | None) -> None:
    if (kind and kind.item) or (items and isinstance(items[0], tuple)):
        is_float = kind is Kind.LIST_FLOAT or any(type(n) is float for row in items for n in row)
        rows, letter = (attr.list_list_float, "f") if is_float else (attr.list_list_int, "i")
        rows.SetInParent()
        for row in items:
            getattr(rows, f"list_list_{letter}").add(**{f"list_{letter}": row})
        return
    attr.list.SetInParent()
    if kind is None and not items:
        return
    field = _LIST_FIELDS[kind] if kind else _FIELDS[type(items[0])]
    attr.list.val_type = [*LIST_FIELDS].index(field) + 1
    for item in items:
        if field in ("t", "na"):
            (_store if field == "t" else _name)(getattr(attr.list, field).add(), item)
        else:
            getattr(attr.list, field).append(_scalar(item))


def _scalar(value: Any) -> Any:
    if isinstance(value, DType):
        return value.code
    return value.encode() if isinstance(value, str) else value


def _store(tensor: Message, array: Array) -> None:
    _describe(tensor.desc, Desc(spec_of_array(array), None))
    del tensor.desc.attr["origin_format"]
    tensor.data = array.tobytes()


def _name(named: Message, attrs: Mapping[str, Any]) -> None:
    named.SetInParent()
    for name, value in attrs.items():
        _set(named.attr[name], value)
