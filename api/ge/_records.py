"""Converting the builder's nodes to the importer's records, and back."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msir.dialects import ge as dialect
from msir.dialects.ge.variants import Constant
from msir.ge._attributes import from_plain, plain
from msir.ge._desc import TensorDesc
from msir.ge._operator import Operator, Source, SubgraphBuilder
from msir.ge._tensor import Tensor
from msir.ge.op import _class_of
from msir.lowering.importers.ge.errors import blaming
from msir.lowering.importers.ge.records import Desc, GraphDef, NodeDef, OutputRef, Slot


def node_def(node: Operator, subgraph: Callable[[Operator, Slot], GraphDef]) -> NodeDef:
    wired = {
        slot: OutputRef(other._name, output) for slot, (other, output) in node._sources.items()
    }
    return NodeDef(
        operator=node._prototype,
        name=node._name,
        is_named=node._is_named,
        position=node._position,
        attrs={name: plain(value) for name, value in node._attrs.items()},
        extras=dict(node._extras),
        parent_index=node._parent_index,
        outputs=node._slots("output"),
        input_descs={slot: desc._record for slot, desc in node._descs["input"].items()},
        output_descs=_output_descs(node),
        inputs={slot: wired.get(slot) for slot in node._slots("input")},
        input_order=list(node._input_order),
        control_inputs=[other._name for other in node._after],
        subgraphs={
            slot: partial(subgraph, node, slot) if slot in node._builders else None
            for slot in node._slots("subgraph")
        },
    )


def _output_descs(node: Operator) -> dict[Slot, Desc]:
    """The `value` of a Const or a Variable supplies a missing desc or format for `y`."""
    descs = {slot: desc._record for slot, desc in node._descs["output"].items()}
    value, y = node._attrs.get("value"), Slot("y")
    if node._prototype in (dialect.Const, Constant, dialect.Variable) and isinstance(value, Tensor):
        with blaming(node._name, node._position):
            node._check_format(y, value._desc)
        declared = descs.get(y, value._desc._record)
        descs[y] = declared._replace(layout=declared.layout or value._desc._layout)
    return descs


def nodes_from(
    records: Sequence[NodeDef], builder_of: Callable[[GraphDef], SubgraphBuilder]
) -> Mapping[str, Operator]:
    nodes = {record.name: _unwired(record) for record in records}
    for record, node in zip(records, nodes.values(), strict=True):
        for slot, source in record.inputs.items():
            if source is not None:
                node._sources[slot] = Source(nodes[source.node], source.output)
                nodes[source.node]._followers.append(node)
        for name in record.control_inputs:
            node.add_control_input(nodes[name])
        node._builders = {slot: builder_of(get()) for slot, get in record.subgraphs.items() if get}
    return nodes


def _unwired(record: NodeDef) -> Operator:
    node = _class_of(record.operator)(record.name)
    node._position, node._parent_index = record.position, record.parent_index
    node._attrs = {name: from_plain(value) for name, value in record.attrs.items()}
    node._extras = dict(record.extras)
    sides = {"input": record.inputs, "output": record.outputs, "subgraph": record.subgraphs}
    for side, slots in sides.items():
        for port in getattr(record.operator, f"{side}s"):
            if port.kind == "dynamic":
                node._counts[side][port.name] = sum(slot.port == port.name for slot in slots)
    node._input_order = list(record.input_order)
    for side, descs in (("input", record.input_descs), ("output", record.output_descs)):
        node._descs[side] = {slot: TensorDesc._of(desc) for slot, desc in descs.items()}
    return node
