"""TensorFlow's nodes, with blocks for their control flow. Every name is unique in the whole model."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msir.lowering.importers.tensorflow.values import attribute_value

IDENTITIES = frozenset({"Identity", "PlaceholderWithDefault", "RefIdentity", "Snapshot"})
SLOT = "[0-9]{1,5}"
"""The number of an output. A longer one is a mistake, and would take memory."""
FORWARD = "msir.Forward"
"""What is left of a Switch: each of its outputs is its first input."""


class Port(NamedTuple):
    """One output of an operation."""

    node: str
    slot: int = 0

    @classmethod
    def parse(cls, text: str) -> "Port":
        match = re.fullmatch(f"(.+):({SLOT})", text)
        return cls(match[1], int(match[2])) if match else cls(text)

    def __str__(self) -> str:
        return f"{self.node}:{self.slot}" if self.slot else self.node


@dataclass(eq=False)
class Operation:
    name: str
    type: str
    inputs: Sequence[Port] = ()
    controls: Sequence[str] = ()
    """The operations that run before it, although it reads nothing of theirs."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """As they are in the file."""
    blocks: Sequence["Block"] = ()

    @property
    def needs(self) -> list[str]:
        captured = (name for block in self.blocks for name in block.captures)
        return [*(port.node for port in self.inputs), *self.controls, *captured]

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute_value(self.attributes[name]) if name in self.attributes else default

    def required(self, name: str) -> Any:
        if (value := self.attribute(name)) is None:
            raise ValueError(f"{self.type} '{self.name}' lacks the attribute '{name}'")
        return value

    def input(self, at: int) -> Port:
        if at >= len(self.inputs):
            raise ValueError(f"{self.type} '{self.name}' lacks its input {at}")
        return self.inputs[at]


Operations = dict[str, Operation]
Lookup = Callable[[str], Operation | None]


class Block(NamedTuple):
    """Operations in an order in which they can run, and the names that they take from outside."""

    parameters: Sequence[str]
    operations: Sequence[Operation]
    results: Sequence[Port]
    captures: Sequence[str]

    @classmethod
    def of(
        cls,
        find: Lookup,
        results: Sequence[Port],
        effects: Sequence[str] = (),
        parameters: Sequence[str] = (),
    ) -> "Block":
        """All that `results` and `effects` need. What `find` does not have is captured."""
        roots = [*effects, *(port.node for port in results)]
        operations = in_order(find, roots)
        inside = {*parameters, *(op.name for op in operations)}
        needed = dict.fromkeys([*roots, *(name for op in operations for name in op.needs)])
        return cls(parameters, operations, results, [name for name in needed if name not in inside])


def in_order(find: Lookup, roots: Iterable[str]) -> list[Operation]:
    """What `roots` need, each after its own needs. Only a NextIteration may come after its user."""
    order: list[Operation] = []
    is_done: dict[str, bool] = {}
    starts = [*roots]
    for start in starts:
        pending = [(start, False)]
        while pending:
            name, is_ready = pending.pop()
            if (op := find(name)) is None or is_done.get(name):
                continue
            if is_ready:
                order.append(op)
            elif name in is_done:
                raise ValueError(f"the node '{name}' depends on itself")
            else:
                pending.append((name, True))
                for need in reversed(op.needs):
                    if is_back_edge(op, find(need)):
                        starts.append(need)
                    else:
                        pending.append((need, False))
            is_done[name] = is_ready
    return order


def is_back_edge(user: Operation, source: Operation | None) -> bool:
    return user.type == "Merge" and source is not None and source.type == "NextIteration"


def origin(operations: Operations, port: Port) -> Port:
    """The port that `port` is a copy of."""
    while (op := operations.get(port.node)) and op.type in IDENTITIES:
        port = op.input(0)
    return port


def read_nodes(
    nodes: Iterable[Any], prefix: str = "", port_of: Callable[[str], Port] = Port.parse
) -> Operations:
    operations: Operations = {}
    for node in nodes:
        if not (node.name and node.op):
            raise ValueError("a node has no name or no operator, so the file is of another format")
        if (name := prefix + node.name) in operations:
            raise ValueError(f"two nodes have the name '{name}'")
        inputs = [port_of(text) for text in node.input if not text.startswith("^")]
        controls = [prefix + text[1:] for text in node.input if text.startswith("^")]
        operations[name] = Operation(name, node.op, inputs, controls, node.attr)
    return operations
