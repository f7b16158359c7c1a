"""Telling weights from the constants of a graph, so that they become arguments."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from msir.dialects.dtypes import Array, spec_of_array
from msir.lowering.importers.core.graph import (
    Graph,
    Node,
    Weight,
    names_in,
    walk_graphs,
    walk_nodes,
)
from msir.lowering.importers.core.rules import Ints, Rule, Table

LARGEST_LITERAL = 256


@dataclass
class Weights:
    """The arrays by name. Those in `frozen`, and those of integers, are not to be trained."""

    arrays: dict[str, Array] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)


def lift_weights(main: Graph, table: Table, data: Collection[str]) -> Weights:
    """Replace by Weights the float constants that are no scalars, and every large constant.

    Whatever decides a shape stays a constant, unless that shape also needs the inputs `data`.
    """
    ruled = [(node, rule) for node in walk_nodes(main) if (rule := table.find(node))]
    static = _static_names(ruled, data)
    frozen = {name for node, rule in ruled for name in _inputs_at(node, rule.frozen)}
    literal = {name for node, rule in ruled for name in _inputs_at(node, rule.literal)}
    weights = Weights()
    for graph in walk_graphs(main):
        for name, held in graph.constants.items():
            if isinstance(held, Weight) or name in static or name in graph.inputs:
                continue
            is_learned = held.ndim > 0 and held.size > 0 and spec_of_array(held).dtype.is_float
            is_large = held.size > LARGEST_LITERAL and (name not in literal or held.any())
            if is_learned or is_large:
                # Two bodies may use one name.
                label = _unused(name, weights.arrays)
                weights.arrays[label], graph.constants[name] = held, Weight(label)
                if name in frozen:
                    weights.frozen.add(label)
    return weights


def _unused(name: str, taken: Collection[str]) -> str:
    if name not in taken:
        return name
    return next(numbered for n in count(1) if (numbered := f"{name}_{n}") not in taken)


def _inputs_at(node: Node, positions: Ints) -> list[str]:
    return names_in([x for at, x in enumerate(node.inputs) if at in positions])


def _read_by(node: Node, rule: Rule) -> list[str]:
    return names_in([x for at, x in enumerate(node.inputs) if at not in rule.types])


def _reached(
    starts: Iterable[str],
    edges: Iterable[tuple[Sequence[str], Sequence[str]]],
    barred: Collection[str] = (),
) -> set[str]:
    """The names that can be reached, where an edge leads from each of a group to all of another."""
    targets = defaultdict(list)
    for sources, group in edges:
        for name in sources:
            targets[name].append(group)
    found, pending = set[str](), list(starts)
    while pending:
        if (name := pending.pop()) and name not in found and name not in barred:
            found.add(name)
            pending += (target for group in targets[name] for target in group)
    return found


def _static_names(ruled: Sequence[tuple[Node, Rule]], data: Collection[str]) -> set[str]:
    """The names of the values that some shape is computed from, unless that needs data anyway."""
    forward = ((_read_by(node, rule), node.output_names) for node, rule in ruled)
    needed = (
        name
        for node, rule in ruled
        for name in _inputs_at(node, rule.known + rule.sizes + rule.reads)
    )
    backward = (edge for node, rule in ruled for edge in _dependences(node, rule))
    return _reached(needed, backward, _reached(data, forward))


def _dependences(node: Node, rule: Rule) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Pairs of some values, and those that are needed to know any of them."""
    bodies = node.bodies
    for body in bodies:
        yield from ((linked, linked) for linked in (rule.links or _by_position)(node, body))
    if not bodies or rule.links is None:
        yield node.output_names, _read_by(node, rule)


def _by_position(node: Node, body: Graph) -> Iterator[Sequence[str]]:
    """A body's inputs stand for the node's last inputs, and its outputs for the node's outputs."""
    for given, taken in zip(node.inputs[::-1], body.inputs[::-1]):
        yield *names_in(given), taken
    for name, given in zip(node.output_names, body.outputs):
        yield name, *names_in(given)
