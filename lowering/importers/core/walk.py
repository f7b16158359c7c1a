"""Staging a neutral graph, node by node, into the graph that is being built."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, NameLoc, StringAttr
from xdsl.ir import SSAValue

from msir.dialects.diagnostics import refusal, where_raised
from msir.dialects.names import suggest_name
from msir.lowering.ge_passes.run_time_shapes import sizes_of
from msir.lowering.importers.core.graph import Argument, Graph, Node, Ref, Weight, walk_nodes
from msir.lowering.importers.core.rules import Rule, Table, add_sources, known, unsupported
from msir.runtime.tensor import Tensor, storage_of, wrap
from msir.runtime.tensor.graph import current_graph


def check_operators(graph: Graph, table: Table) -> None:
    """Refuse, in one message, every operator of `graph` and its bodies that has no rule."""
    missing = Counter(node.operator for node in walk_nodes(graph) if table.find(node) is None)
    if missing:
        listed = ", ".join(
            f"{name} ({count} nodes)" if count > 1 else name
            for name, count in sorted(missing.items())
        )
        error = refusal(NotImplementedError(f"these operators are not supported: {listed}"))
        places = (node.position for node in walk_nodes(graph) if node.operator in missing)
        where_raised(error).extend([*filter(None, places)][:1])
        raise error


class Context(NamedTuple):
    """What a rule's parameter `context` receives."""

    node: Node
    walker: "Walker"


@dataclass(frozen=True)
class Walker:
    """Stages nodes, given the values in scope.

    `deciding` gains the run-time values that decide an extent, or the path of a node that failed.
    """

    table: Table
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    deciding: set[SSAValue] = field(default_factory=set)
    values: ChainMap[str, Any] = field(default_factory=ChainMap)

    def run_graph(self, graph: Graph, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != len(graph.inputs):
            raise ValueError(
                f"the graph '{graph.name}' takes {len(graph.inputs)} inputs, got {len(inputs)}"
            )
        values = {name: self.resolve(held) for name, held in graph.constants.items()}
        values.update(zip(graph.inputs, inputs))
        inner = replace(self, values=self.values.new_child(values))
        for node in graph.nodes:
            inner.run_node(node)
        return [inner.resolve(output) for output in graph.outputs]

    def resolve(self, argument: Argument) -> Any:
        """What a rule receives for `argument`."""
        match argument:
            case Ref(name):
                if name not in self.values:
                    raise ValueError(f"nothing gives the value '{name}'")
                return self.values[name]
            case Weight(name):
                return self.weights[name]
            case np.ndarray():
                return wrap(argument)
            case Graph():
                return partial(self.run_graph, argument)
            case list() | tuple():
                return tuple(map(self.resolve, argument))
        return argument

    def run_node(self, node: Node) -> None:
        try:
            if (rule := self.table.find(node)) is None:
                raise unsupported("this operator")
            with _location_of(node):
                self._bind(node, self._apply(rule, node))
        except Exception as error:
            place = f"{node.operator} '{node.name}'" if node.name else node.operator
            error.args = (f"{place}: {error}",)
            if node.position is not None:
                where_raised(error).append(node.position)
            raise

    def _bind(self, node: Node, result: Any) -> None:
        if isinstance(node.outputs, str):
            self._define(node.outputs, result)
            return
        results = list(result) if isinstance(result, list | tuple | Iterator) else [result]
        if any(node.outputs[len(results) :]):
            raise unsupported(f"output {len(results)}")
        for name, y in zip(node.outputs, results):
            if name:
                self._define(name, y)

    def _define(self, name: str, value: Any) -> None:
        self.values[name] = value
        if isinstance(value, Tensor):
            suggest_name(storage_of(value).staged, name)

    def _apply(self, rule: Rule, node: Node) -> Any:
        inputs = [*map(self.resolve, node.inputs)]
        arguments = [self._argument(rule, at, x) for at, x in enumerate(inputs)]
        while arguments and arguments[-1] is None:
            arguments.pop()
        try:
            return rule.function(*arguments, **self._options(rule, node))
        except Exception:
            for at, x in enumerate(inputs):
                if at in rule.controls and isinstance(x, Tensor):
                    add_sources(x, self.deciding)
            raise

    def _options(self, rule: Rule, node: Node) -> dict[str, Any]:
        special = {"outputs": len(node.output_names), "context": Context(node, self)}
        options = {name: special[name] for name in special if name in (rule.parameters or ())}
        for name, attribute in node.attributes.items():
            if name in self.table.ignored:
                continue
            if rule.parameters is not None and name not in rule.parameters:
                raise unsupported(f"the attribute '{name}'")
            options[name] = self.resolve(attribute)
        return options

    def _argument(self, rule: Rule, at: int, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if at in rule.sizes + rule.reads:
            add_sources(x, self.deciding)
        if at in rule.known:
            return self.resolve(known(x).tolist())
        return sizes_of(x) if at in rule.sizes else x


def _location_of(node: Node) -> AbstractContextManager[Any]:
    graph = current_graph()
    if graph is None or not node.name:
        return nullcontext()
    outer = graph.location.location if isinstance(graph.location, NameLoc) else graph.location
    if (at := node.position) is not None:
        outer = FileLineColLoc(StringAttr(at.file), IntAttr(at.line), IntAttr(at.column))
    return graph.at(NameLoc(StringAttr(node.name), outer))
