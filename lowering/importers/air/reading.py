"""A ModelDef as the records of a GE graph."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge as dialect
from msir.dialects.diagnostics import Position, refusal, register_source
from msir.dialects.dtypes import Spec, spec_of_array
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.control import NetOutput
from msir.dialects.ge.variants import Constant
from msir.lowering.importers.air import ports, values
from msir.lowering.importers.air.errors import NotRunnable
from msir.lowering.importers.air.listing import listing, obstacles
from msir.lowering.importers.air.offline import MAGIC, read_offline_model
from msir.lowering.importers.air.schema import PARENT_INDEX, PORT_ATTRS, Message, is_text, proto
from msir.lowering.importers.core.files import FilePath, read_message
from msir.lowering.importers.ge.errors import GraphError, blaming
from msir.lowering.importers.ge.plan import DEEPEST_NESTING
from msir.lowering.importers.ge.prototypes import Operators, every_operator
from msir.lowering.importers.ge.records import UNDEFINED, Desc, GraphDef, NodeDef, OutputRef, Slot

_X, _Y = Slot("x"), Slot("y")
_MOST_OUTPUTS = 2**16


def read_graph(path: FilePath) -> GraphDef:
    """The main graph of a file, with its subgraphs. Its wiring and types are not checked yet."""
    file = os.fspath(path)
    if fnmatchcase(Path(file).name.lower(), "ge_onnx*.pbtxt"):
        raise ValueError(f"{file} is a dump for viewers; give the ge_proto dump of the same stage")
    with open(file, "rb") as stream:
        is_offline = stream.read(len(MAGIC)) == MAGIC or file.lower().endswith(".om")
    if is_offline:
        model = read_offline_model(file)
    else:
        model = read_message(file, proto.ModelDef, "a GE model", ["graph"], is_text(file))
    if not model.graph[0].op:
        raise ValueError(f"{file} is not a GE model: its graph has no nodes")
    operators: Operators = {**every_operator(), "FileConstant": dialect.Const}
    reasons = ["it is compiled into kernels for an Ascend device"] * is_offline
    if reasons := [*reasons, *obstacles(model)]:
        source = "the model that it was compiled from" if is_offline else "a full, early dump"
        message = f"{file} can be shown but not run: {'; '.join(reasons)}. Use {source}"
        raise NotRunnable(message, listing(model, operators))
    _check_operators(model, operators)
    # Errors name the node, and have no line to quote.
    register_source(file, "")
    subgraphs = {graph.name: graph for graph in model.graph[1:]}
    return _Reader(file, operators, subgraphs).graph(model.graph[0], 0)


def _check_operators(model: Message, operators: Operators) -> None:
    missing = Counter(
        op.type for graph in model.graph for op in graph.op if op.type not in operators
    )
    if missing:
        listed = ", ".join(
            f"{name} ({count} nodes)" if count > 1 else name
            for name, count in sorted(missing.items())
        )
        error = NotImplementedError(f"these operators are not supported: {listed}")
        raise refusal(
            error, "ge.load_ops reads their prototypes, and ge.define gives them a meaning"
        )


def _edge(text: str) -> tuple[str, int]:
    name, _, index = text.rpartition(":")
    if not name or not (index == "-1" or (index.isdecimal() and int(index[:9]) < _MOST_OUTPUTS)):
        raise ValueError(f"has the edge {text!r}, which is not written node:output")
    return name, int(index)


@dataclass
class _Reader:
    file: str
    operators: Operators
    subgraphs: Mapping[str, Message]
    used: set[str] = field(default_factory=set)

    @contextmanager
    def _at(self, op: Message) -> Iterator[None]:
        """The messages raised inside continue a sentence that begins with the operator's name."""
        with blaming(op.name, Position(self.file, 0, 0)):
            try:
                yield
            except GraphError:
                raise
            except (TypeError, ValueError) as error:
                raise ValueError(f"{op.type} {error}") from None

    def graph(self, graph: Message, depth: int) -> GraphDef:
        for name, count in Counter(op.name for op in graph.op).items():
            if count > 1 or not name:
                raise GraphError(f"graph '{graph.name}' has {count} nodes named '{name}'")
        outputs = self._outputs(graph)

        def source(text: str) -> OutputRef:
            name, index = _edge(text)
            if name not in outputs:
                raise ValueError(f"refers to the node '{name}', which is not in the graph")
            if not 0 <= index < len(outputs[name][1]):
                raise ValueError(f"refers to output {index} of '{name}', which has no such output")
            return OutputRef(name, outputs[name][1][index])

        nodes = []
        for op in graph.op:
            with self._at(op):
                after = [_edge(text)[0] for text in op.input if text.endswith(":-1")]
                for unknown in {*after} - outputs.keys():
                    raise ValueError(f"refers to the node '{unknown}', which is not in the graph")
                edges = [text for text in op.input if not text.endswith(":-1")]
                wired = [source(text) if text else None for text in edges]
                nodes.append(self._node(op, wired, after, outputs[op.name], depth))
        if not depth:
            nodes = _with_indices(nodes, [text.rpartition(":")[0] for text in graph.input])
        sinks = {node.name for node in nodes if node.operator is NetOutput}
        listed = [text for text in graph.output if text.rpartition(":")[0] not in sinks]
        try:
            results = list(map(source, listed))
        except ValueError as error:
            raise GraphError(f"an output of graph '{graph.name}' {error}") from None
        data = [node for node in nodes if node.operator is dialect.Data]
        inputs = [node.name for node in sorted(data, key=lambda node: node.attrs.get("index", 0))]
        return GraphDef(graph.name, nodes, inputs, results)

    def _outputs(self, graph: Message) -> dict[str, tuple[list[Slot], list[Slot]]]:
        """A node that has no descs has at least the outputs that are used, or that it counts."""
        used: dict[str, int] = {}
        for text in (*graph.output, *(text for op in graph.op for text in op.input)):
            name, _, index = text.rpartition(":")
            if index.isdecimal() and int(index[:9]) < _MOST_OUTPUTS:
                used[name] = max(used.get(name, 0), int(index) + 1)
        found = {}
        for op in graph.op:
            with self._at(op):
                stated = values.attribute(op, "num_split", values.attribute(op, "num", 0))
                least = min(Kind.INT.normalise(stated), _MOST_OUTPUTS)
                count = len(op.output_desc) or max(used.get(op.name, 0), least)
                found[op.name] = ports.placed(op, "output", self.operators[op.type].outputs, count)
        return found

    def _node(
        self,
        op: Message,
        wired: list[OutputRef | None],
        after: Sequence[str],
        outputs: tuple[list[Slot], list[Slot]],
        depth: int,
    ) -> NodeDef:
        operator = self.operators[op.type]
        slots, order = ports.placed(op, "input", operator.inputs, len(wired))
        if any(wired[len(order) :]):
            raise ValueError(f"has {len(wired)} inputs, but its prototype has {len(order)}")
        if operator is NetOutput and depth:
            order = _by_parent_index(op, order)
        sources = dict(zip(order, wired))
        attrs = self._attrs(op, operator)
        structural = {*PORT_ATTRS, PARENT_INDEX, *(attr.name for attr in operator.attrs)}
        parent_index = values.attribute(op, PARENT_INDEX) if operator is dialect.Data else None
        node = NodeDef(
            operator=operator,
            name=op.name,
            is_named=True,
            position=Position(self.file, 0, 0),
            attrs=attrs,
            extras={
                name: values.attribute(op, name) for name in sorted(op.attr.keys() - structural)
            },
            parent_index=None if parent_index is None else Kind.INT.normalise(parent_index),
            outputs=outputs[0],
            input_descs={
                slot: _stated(values.desc_of(desc))
                for slot, desc in zip(order, op.input_desc)
                if sources.get(slot)
            },
            output_descs={
                slot: _stated(values.desc_of(desc))
                for slot, desc in zip(outputs[1], op.output_desc)
            },
            inputs={slot: sources.get(slot) for slot in slots},
            input_order=slots,
            control_inputs=after,
            subgraphs=self._subgraphs(op, operator, depth),
        )
        return _with_source_descs(node, op, depth)

    def _attrs(self, op: Message, operator: type[dialect.Operator]) -> dict[str, Any]:
        get = partial(values.attribute, op)
        if op.type == "FileConstant":
            dtype = values.declared_value(op.attr["dtype"], Kind.TYPE, self.file)
            spec = Spec(Kind.LIST_INT.normalise(get("shape")), dtype)
            location = get("location") or get("file_path")
            return {"value": values.external_array(spec, self.file, location, get("offset", 0))}
        attrs = {}
        for attr in operator.attrs:
            if attr.name in op.attr:
                try:
                    value = values.declared_value(op.attr[attr.name], attr.kind, self.file)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"has a wrong attribute '{attr.name}': {error}") from None
                if value is not None:
                    attrs[attr.name] = value
        return attrs

    def _subgraphs(self, op: Message, operator: type[dialect.Operator], depth: int) -> Any:
        slots = ports.slots_of(operator.subgraphs, len(op.subgraph_name))
        if len(slots) != len(op.subgraph_name):
            raise ValueError(f"has {len(op.subgraph_name)} subgraphs, but needs {len(slots)}")
        if slots and depth == DEEPEST_NESTING:
            raise ValueError(f"has subgraphs nested more than {depth} deep")
        found = {}
        for slot, name in zip(slots, op.subgraph_name):
            if name not in self.subgraphs:
                raise ValueError(f"needs the subgraph '{name}'; the file lacks it, or is cut short")
            if name in self.used:
                raise ValueError(f"uses the subgraph '{name}', which has another parent")
            self.used.add(name)
            found[slot] = partial(_itself, self.graph(self.subgraphs[name], depth + 1))
        return found


def _itself(graph: GraphDef) -> GraphDef:
    return graph


def _stated(desc: Desc) -> Desc:
    """GE writes a Float32 scalar for a desc that nobody has set, so that states no type."""
    return desc._replace(spec=Spec((), UNDEFINED)) if desc.spec == Spec((), t.F32) else desc


def _with_source_descs(node: NodeDef, op: Message, depth: int) -> NodeDef:
    """The descs of inputs, constants and Variables are what defines their types."""
    descs = [*map(values.desc_of, (*op.output_desc, *op.input_desc))]
    if node.operator in (dialect.Const, Constant, dialect.Variable) and "value" in node.attrs:
        layouts = [desc.layout for desc in descs[:1]]
        if "value" in op.attr:
            layouts.append(values.layout_of(op.attr["value"].t.desc))
        layout = next(filter(None, layouts), None)
        return replace(node, output_descs={_Y: Desc(spec_of_array(node.attrs["value"]), layout)})
    if node.operator is not dialect.Variable and (depth or node.operator is not dialect.Data):
        return node
    typed = [desc for desc in descs if desc.spec.dtype is not UNDEFINED]
    if not typed:
        raise ValueError("needs a desc with a dtype")
    desc = next((desc for desc in typed if _stated(desc) is desc), typed[0])
    input_descs = {_X: desc} if node.operator is dialect.Data else {}
    return replace(node, input_descs=input_descs, output_descs={_Y: desc})


def _by_parent_index(op: Message, slots: list[Slot]) -> list[Slot]:
    """Each input of a subgraph's NetOutput says which output of the parent it gives."""
    indices = [values.attribute(desc, PARENT_INDEX) for desc in op.input_desc]
    if all(index is None for index in indices):
        return slots
    if len(indices) != len(slots) or {*indices} != {*range(len(slots))}:
        raise ValueError(f"needs each {PARENT_INDEX} from 0 on once, got {indices}")
    return [slots[index] for index in indices]


def _with_indices(nodes: list[NodeDef], listed: Sequence[str]) -> list[NodeDef]:
    """Data that do not number themselves are taken in the order of the graph's list, or the file's."""
    data = {
        node.name: node.attrs.get("index", 0) for node in nodes if node.operator is dialect.Data
    }
    if any(data.values()):
        return nodes
    order = dict.fromkeys(name for name in (*listed, *data) if name in data)
    indices = {name: at for at, name in enumerate(order)}
    return [
        replace(node, attrs={"index": indices[node.name]}) if node.name in data else node
        for node in nodes
    ]
