"""Recovering branches from Switch and Merge.

A Switch sends its input to one output, and leaves the others *dead*. A node with a dead input is dead
too, except for a Merge, which passes on its live input. So each node has a *guard*: the choices under
which it is live. A Merge of the arms of one predicate becomes a result of an If or a Case.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msir.lowering.importers.core.rules import Ints, unsupported
from msir.lowering.importers.tensorflow.operations import (
    FORWARD,
    Block,
    Operation,
    Operations,
    Port,
    in_order,
    origin,
)
from msir.lowering.importers.tensorflow.values import array_of

_SWITCHES = ("Switch", "_SwitchN")


class _Choice(NamedTuple):
    predicate: Port
    arm: int
    switch: str
    """The type of the operation that chooses."""
    arms: int


_Guard = frozenset[_Choice]


class _Group(NamedTuple):
    """What the Merges of one If or Case share."""

    level: Ints
    guard: _Guard
    first_choice: _Choice


class _Analysis:
    """The guard and the level of each operation. A guard of None is never met.

    Two branches on one predicate may follow each other, and so cannot be one If. A *level* counts, for
    each depth of nesting, the branches that come before. It never falls along an edge and rises at a
    Merge, so no Merge needs another of its own level.
    """

    def __init__(self, operations: Operations) -> None:
        self.operations = operations
        self.guards: dict[str, _Guard | None] = defaultdict(frozenset)
        self.levels: dict[str, Ints] = defaultdict(tuple)
        self.groups: dict[_Group, dict[str, list[Port]]] = defaultdict(dict)
        """For each Merge of a group, its inputs in the order of the arms."""
        self.rewritten: Operations = {}

    def guard_of(self, port: Port) -> _Guard | None:
        guard, op = self.guards[port.node], self.operations.get(port.node)
        if guard is None or op is None or op.type not in _SWITCHES:
            return guard
        predicate = origin(self.operations, op.input(1))
        source = self.operations.get(predicate.node)
        if op.type == "Switch" and source is not None and source.type == "Const":
            is_true = array_of(source.required("value"), source.name).all()
            return guard if port.slot == is_true else None
        choice = _Choice(predicate, port.slot, op.type, op.attribute("num_outs", 2))
        return _all_of([guard, frozenset({choice})])

    def add(self, op: Operation) -> None:
        self.levels[op.name] = max((self.levels[name] for name in op.needs), default=())
        if op.type == "Merge":
            self._add_merge(op)
            return
        guards = [*map(self.guard_of, op.inputs), *(self.guards[name] for name in op.needs)]
        self.guards[op.name] = _all_of(guards)
        self.rewritten[op.name] = replace(op, type=FORWARD) if op.type in _SWITCHES else op

    def _add_merge(self, op: Operation) -> None:
        live = {port: guard for port in op.inputs if (guard := self.guard_of(port)) is not None}
        if not live:
            self.guards[op.name] = None
            return
        shared = self.guards[op.name] = frozenset.intersection(*live.values())
        controls = [
            name for name in op.controls if (own := self.guards[name]) is not None and own <= shared
        ]
        self.rewritten[op.name] = Operation(op.name, "Identity", [*live], controls)
        if len(live) == 1:
            return
        arms = sorted((choice, port) for port, guard in live.items() for choice in guard - shared)
        expected = [arms[0][0]._replace(arm=arm) for arm in range(len(live))] if arms else []
        if not arms or [choice for choice, _ in arms] != expected or expected[0].arms != len(live):
            raise unsupported(f"Merge '{op.name}', whose inputs are not the arms of one branch,")
        depth = len(shared)
        *outer, count = (*self.levels[op.name], *[0] * (depth + 1))[: depth + 1]
        level = self.levels[op.name] = (*outer, count + 1)
        self.groups[_Group(level, shared, expected[0])][op.name] = [port for _, port in arms]

    def add_branch(self, group: _Group) -> None:
        merges, first = self.groups[group], group.first_choice
        name = f"{next(iter(merges))}#branch"
        blocks = [
            self._arm(first._replace(arm=arm), results)
            for arm, results in enumerate(zip(*merges.values()))
        ]
        kind, blocks = ("If", blocks[::-1]) if first.switch == "Switch" else ("Case", blocks)
        self.rewritten[name] = Operation(name, kind, [first.predicate], blocks=blocks)
        self.guards[name] = group.guard
        for slot, merge in enumerate(merges):
            self.rewritten[merge].inputs = [Port(name, slot)]

    def _arm(self, choice: _Choice, results: Sequence[Port]) -> Block:
        def find(name: str) -> Operation | None:
            return self.rewritten[name] if choice in (self.guards[name] or ()) else None

        return Block.of(find, results)


def _all_of(guards: Sequence[_Guard | None]) -> _Guard | None:
    if any(guard is None for guard in guards):
        return None
    choices = frozenset[_Choice]().union(*filter(None, guards))
    return choices if len({choice.predicate for choice in choices}) == len(choices) else None


def with_branches(
    operations: Operations,
    results: Sequence[Port],
    effects: Sequence[str] = (),
    parameters: Sequence[str] = (),
) -> Block:
    """A block without Switch and Merge, from operations that have no loops in that form."""
    analysis = _Analysis(operations)
    for op in in_order(operations.get, [*effects, *(port.node for port in results)]):
        analysis.add(op)
    for port in [*results, *map(Port, effects)]:
        if analysis.guard_of(port) != frozenset():
            raise ValueError(f"'{port}' is inside a branch, so it does not always have a value")
    for group in sorted(analysis.groups, key=lambda group: group.level):
        analysis.add_branch(group)
    return Block.of(analysis.rewritten.get, results, effects, parameters)
