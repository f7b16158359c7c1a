"""Taking the weights out of a graph and its bodies, so that they become arguments."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import onnx
from onnx import helper

from msir.dialects.dtypes import Array, spec_of_array
from msir.lowering.importers.onnx.opsets import Opsets, domain_of
from msir.lowering.importers.onnx.types import array_of, type_of
from msir.lowering.importers.onnx.walk import bodies_of, rule_for, walk_graphs, walk_nodes

_LARGEST_LITERAL = 256


@dataclass
class Weights:
    """The arrays by name, in the order of the graph's new inputs. `frozen` are not to be trained."""

    arrays: dict[str, Array] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)


def lift_weights(main: onnx.GraphProto, opsets: Opsets) -> Weights:
    """Make the weights the last inputs of `main`. Whatever decides a shape stays a constant."""
    static, statistics, taken = _static_names(main, opsets), _statistics(main), _value_names(main)
    weights = Weights()
    for graph in list(walk_graphs(main)):
        for name, array in _take_weights(graph, static):
            source = name
            if graph is not main:
                # Two bodies may use one name, and a body may not return a value from outside.
                source = _unused(name, taken)
                taken.add(source)
                graph.node.insert(0, helper.make_node("Identity", [source], [name]))
            main.input.append(helper.make_value_info(source, type_of(spec_of_array(array))))
            label = _unused(name, weights.arrays)
            weights.arrays[label] = array
            if name in statistics:
                weights.frozen.add(label)
    return weights


def _take_weights(graph: onnx.GraphProto, static: set[str]) -> list[tuple[str, Array]]:
    """Remove the float initializers that are no scalars, and every large tensor."""
    kept = static | {value.name for value in graph.input}
    initializers, literals = [], []
    for at, tensor in reversed(list(enumerate(graph.initializer))):
        array = array_of(tensor)
        is_learned = array.ndim > 0 and array.size > 0 and spec_of_array(array).dtype.is_float
        if tensor.name not in kept and (is_learned or array.size > _LARGEST_LITERAL):
            initializers.append((tensor.name, array))
            del graph.initializer[at]
    for at, node in reversed(list(enumerate(graph.node))):
        literal = _literal(node)
        if literal is not None and literal.size > _LARGEST_LITERAL and node.output[0] not in kept:
            literals.append((node.output[0], literal))
            del graph.node[at]
    return initializers[::-1] + literals


def _literal(node: onnx.NodeProto) -> Array | None:
    if node.op_type != "Constant" or domain_of(node) or len(node.output) != 1:
        return None
    match node.attribute[:]:
        case [onnx.AttributeProto(name="value", t=tensor)]:
            return array_of(tensor)
        case [onnx.AttributeProto(name="value_floats", floats=numbers)]:
            return np.array(numbers, np.float32)
        case [onnx.AttributeProto(name="value_ints", ints=numbers)]:
            return np.array(numbers, np.int64)
    return None


def _unused(name: str, taken: Collection[str]) -> str:
    if name not in taken:
        return name
    return next(numbered for n in count(1) if (numbered := f"{name}_{n}") not in taken)


def _value_names(main: onnx.GraphProto) -> set[str]:
    names = {name for node in walk_nodes(main) for name in node.output}
    for graph in walk_graphs(main):
        names.update(value.name for value in graph.input)
        names.update(tensor.name for tensor in graph.initializer)
    return names


def _statistics(main: onnx.GraphProto) -> set[str]:
    norms = (node for node in walk_nodes(main) if node.op_type == "BatchNormalization")
    return {name for node in norms for name in node.input[3:]}


def _data_names(main: onnx.GraphProto) -> set[str]:
    """The names of the values that depend on the elements of an input with several axes."""
    names = {value.name for value in main.input if len(value.type.tensor_type.shape.dim) > 1}
    for node in walk_nodes(main):
        read = node.input[:1] if node.op_type == "CastLike" else node.input
        if node.op_type not in ("Shape", "Size") and not names.isdisjoint(read):
            names.update(filter(None, node.output))
    return names


def _static_names(main: onnx.GraphProto, opsets: Opsets) -> set[str]:
    """The names of the values that some shape is computed from, unless that needs data anyway."""
    nodes, data = list(walk_nodes(main))[::-1], _data_names(main)
    names: set[str] = set()
    while True:
        before = len(names)
        for node in nodes:
            names |= {name for name in _static_sources(node, opsets, names) if name} - data
        if len(names) == before:
            return names


def _static_sources(node: onnx.NodeProto, opsets: Opsets, static: set[str]) -> Iterator[str]:
    """The names whose values `node` needs, for its own shapes or for those in `static`."""
    if rule := rule_for(node, opsets):
        yield from (
            name for at, name in enumerate(node.input) if at in rule.known + rule.sizes + rule.reads
        )
    if bodies := bodies_of(node):
        for body in bodies:
            for linked in _passed_through(node, body):
                if not static.isdisjoint(linked):
                    yield from linked
        if node.op_type == "If" and not static.isdisjoint(node.output):
            yield from node.input
    elif node.op_type not in ("Shape", "Size") and not static.isdisjoint(node.output):
        yield from node.input[:1] if node.op_type == "CastLike" else node.input


def _passed_through(node: onnx.NodeProto, body: onnx.GraphProto) -> Iterator[tuple[str, ...]]:
    """The groups of names that stand for one value, outside `body` and inside."""
    takes, gives = ([value.name for value in values] for values in (body.input, body.output))
    if node.op_type == "Loop":
        # The iteration number and the condition come first.
        yield from zip(node.input[2:], takes[2:], gives[1:])
        yield from zip(node.output, gives[1:])
        return
    scanned = sum(entry.i for entry in node.attribute if entry.name == "num_scan_inputs")
    yield from zip(node.input, takes)
    yield from zip(takes[: len(takes) - scanned], gives)
    yield from zip(node.output, gives)
