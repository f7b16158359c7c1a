"""The graphs of an exported program, from their JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import msir.lowering.importers.torch.operators  # noqa: F401
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, names_in
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.aliases import functional_form, functionalised
from msir.lowering.importers.torch.archive import example_of, record_of
from msir.lowering.importers.torch.table import TABLE
from msir.lowering.importers.torch.traced import Placement, Traced, naming, position_in

_KEYWORD = 2
_PLACEMENTS = ("as_scalar_type", "as_device", "as_layout", "as_memory_format")
_LITERALS = ("as_int", "as_bool", "as_string", "as_ints", "as_bools", "as_strings", "as_int_lists")
_SETTLED = ("aten._assert_tensor_metadata",)
"""Exporting has made these checks already."""


def _operator(target: str) -> str:
    return re.sub(r"^(torch\.ops\.|_)", "", target).removesuffix(".default")


def _without_placements(argument: Argument) -> Argument:
    return None if isinstance(argument, Placement) else argument


@dataclass
class Reader:
    """Reads one graph. A region that is inlined shares the lists, and has a `prefix` of its own."""

    nodes: list[Node] = field(default_factory=list)
    records: dict[str, Traced] = field(default_factory=dict)
    examples: dict[str, Any] = field(default_factory=dict)
    """For each value, its record with the sizes of the example, or the number that it was."""
    prefix: str = ""
    given: Mapping[str, Argument] = field(default_factory=dict)
    """The arguments of an inlined region, by the names of its inputs."""

    def _ref(self, name: str) -> Argument:
        return self.given.get(name, Ref(self.prefix + name))

    def argument(self, entry: Mapping[str, Any]) -> Argument:
        ((kind, value),) = entry.items()
        match kind:
            case "name" | "as_name":
                return self._ref(value)
            case "as_none":
                return None
            case "as_float":
                # JSON has no infinities, so they are strings.
                return float(value)
            case "as_floats":
                return [*map(float, value)]
            case "as_graph":
                return _body(value["graph"], value["name"])
            case "as_tensor" | "as_optional_tensor" | "as_sym_int" | "as_sym_float" | "as_sym_bool":
                return self.argument(value)
            case (
                "as_tensors"
                | "as_optional_tensors"
                | "as_sym_ints"
                | "as_sym_floats"
                | "as_sym_bools"
            ):
                return [*map(self.argument, value)]
        if kind in _PLACEMENTS:
            return Placement(kind.removeprefix("as_"), value)
        if kind not in _LITERALS:
            raise unsupported(f"an argument of the kind {kind}")
        return value

    def read(self, graph: Mapping[str, Any]) -> list[Argument]:
        """Add the nodes of `graph`, and give its outputs."""
        for name, meta in graph["tensor_values"].items():
            with naming(f"the value '{name}'", None):
                record = self.records[self.prefix + name] = record_of(meta)
            shape = tuple(map(example_of, meta["sizes"]))
            self.examples[self.prefix + name] = record._replace(shape=shape)
        for name, entry in graph["sym_int_values"].items():
            self.examples[self.prefix + name] = example_of(entry)
        for entry in graph["nodes"]:
            operator, position = (
                _operator(entry["target"]),
                position_in(entry["metadata"].get("stack_trace")),
            )
            outputs = [*self._output_names(entry["outputs"])]
            name = self.prefix + entry["name"] if entry.get("name") else next(iter(outputs), "")
            source = [*map(self.records.get, outputs)]
            node = Node(operator, (), outputs, {}, name, position=position, source=source)
            with naming(f"{operator} '{name}'", position):
                self._add(node, entry["inputs"])
        return [*map(self.argument, graph["outputs"])]

    def _output_names(self, entries: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        for output in map(self.argument, entries):
            yield from names_in(output) if output is not None else [""]

    def _add(self, node: Node, inputs: Sequence[Mapping[str, Any]]) -> None:
        entries = [entry["arg"] for entry in inputs]
        if node.operator == "higher_order.wrap_with_set_grad_enabled":
            keeps_gradient = self.argument(entries[0])
            return self._inline(
                node, entries[1:], "aten.alias" if keeps_gradient else "aten.detach"
            )
        if node.operator == "higher_order.wrap_with_autocast":
            if self.argument(entries[2]):
                raise unsupported("autocast", "call run_decompositions() before saving the program")
            return self._inline(node, entries[4:], "aten.alias")
        if node.operator in _SETTLED:
            return
        positional = [self.argument(e["arg"]) for e in inputs if e.get("kind") != _KEYWORD]
        named = {e["name"]: self.argument(e["arg"]) for e in inputs if e.get("kind") == _KEYWORD}
        node = replace(node, inputs=positional, attributes=named)
        if (
            node.operator not in TABLE.rules
            and not functional_form(node.operator)
            and find_spec("torch")
        ):
            from msir.lowering.importers.torch.decomposing import decomposed

            node = decomposed(node, self.examples)
        plain = {name: _without_placements(value) for name, value in node.attributes.items()}
        node.inputs = [*map(_without_placements, node.inputs)]
        node.attributes = {name: value for name, value in plain.items() if value is not None}
        self.nodes.append(node)

    def _inline(self, node: Node, entries: Sequence[Mapping[str, Any]], closing: str) -> None:
        """A region may write to its inputs, which only shows once it is inlined."""
        body, arguments = entries[0]["as_graph"]["graph"], map(self.argument, entries[1:])
        given = dict(zip(input_names(body), arguments, strict=True))
        results = replace(self, prefix=f"{node.name}/", given=given).read(body)
        for name, record, result in zip(node.outputs, node.source, results):
            operator = closing if record else "aten.alias"
            self.nodes.append(
                replace(node, operator=operator, inputs=[result], outputs=name, source=[record])
            )


def input_names(graph: Mapping[str, Any]) -> list[str]:
    """A constant input has no name."""
    return [next(iter(names_in(Reader().argument(entry))), "") for entry in graph["inputs"]]


def _body(graph: Mapping[str, Any], name: str) -> Graph:
    reader = Reader()
    outputs = reader.read(graph)
    body = functionalised(Graph(name, input_names(graph), reader.nodes, outputs), reader.records)
    if body.written:
        raise unsupported("a body that writes to its inputs")
    return body.graph
