"""Instantiating the functions of a graph's library, as the blocks of calls, branches and loops."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.tensorflow.branches import with_branches
from msir.lowering.importers.tensorflow.frames import with_loops
from msir.lowering.importers.tensorflow.operations import (
    SLOT,
    Block,
    Operation,
    Operations,
    Port,
    in_order,
    read_nodes,
)
from msir.lowering.importers.tensorflow.signatures import OUTPUTS

CALL = "msir.Call"
_MOST_NODES = 1_000_000
_DEEPEST = 64


class Library:
    """Each use of a function gets a copy of it, whose names start with that of the user."""

    def __init__(self, library: Any) -> None:
        self.functions = {function.signature.name: function for function in library.function}
        self._sizes: dict[str, int] = {}

    def main_block(self, operations: Operations, results: Sequence[Port]) -> Block:
        """All that `results` need, with control flow of every form as nested blocks."""
        used = in_order(operations.get, (port.node for port in results))
        size = sum(self._size(name, ()) for op in used for name in self._callees(op))
        if size > _MOST_NODES:
            raise ValueError(
                f"the graph's calls expand to {size:,} nodes, and the limit is {_MOST_NODES:,}"
            )
        return self._block(operations, results)

    def _callees(self, op: Operation) -> list[str]:
        match op.type.removeprefix("Stateless").removeprefix("Stateful"):
            case "PartitionedCall":
                return [op.required("f")]
            case "If":
                return [op.required("then_branch"), op.required("else_branch")]
            case "Case":
                return [*op.required("branches")]
            case "While":
                return [op.required("cond"), op.required("body")]
        return [op.type] if op.type in self.functions else []

    def _size(self, name: str, callers: tuple[str, ...]) -> int:
        if name not in self.functions:
            raise ValueError(f"the library lacks the function '{name}', so the file is cut short")
        if name in callers:
            raise unsupported(f"the recursive function '{name}'")
        if len(callers) >= _DEEPEST:
            raise unsupported(f"a nest of more than {_DEEPEST} functions")
        if name not in self._sizes:
            nodes = read_nodes(self.functions[name].node_def).values()
            inner = (self._size(f, (*callers, name)) for op in nodes for f in self._callees(op))
            self._sizes[name] = 1 + len(nodes) + sum(inner)
        return self._sizes[name]

    def _block(
        self,
        operations: Operations,
        results: Sequence[Port],
        effects: Sequence[str] = (),
        parameters: Sequence[str] = (),
    ) -> Block:
        used = in_order(operations.get, [*effects, *(port.node for port in results)])
        return with_branches(with_loops([*map(self._expanded, used)]), results, effects, parameters)

    def _expanded(self, op: Operation) -> Operation:
        if not (callees := self._callees(op)):
            return op
        kind, parameters = op.type.removeprefix("Stateless"), []
        if kind == "While":
            parameters = [f"{op.name}#{at}" for at in range(len(op.inputs))]
            arguments: Sequence[Port] = [*map(Port, parameters)]
        elif kind in ("If", "Case"):
            arguments = op.inputs[1:]
        else:
            kind, arguments = CALL, op.inputs
        prefixes = [f"{op.name}@{at}/" for at in range(len(callees))]
        blocks = [
            self._instance(name, prefix, arguments, parameters)
            for name, prefix in zip(callees, [f"{op.name}@"] if kind == CALL else prefixes)
        ]
        return replace(op, type=kind, attributes={}, blocks=blocks)

    def _instance(
        self, name: str, prefix: str, arguments: Sequence[Port], parameters: Sequence[str]
    ) -> Block:
        function = self.functions[name]
        taken = [argument.name for argument in function.signature.input_arg]
        if len(taken) != len(arguments):
            raise ValueError(
                f"the function '{name}' takes {len(taken)} inputs, got {len(arguments)}"
            )
        given, types = dict(zip(taken, arguments)), {n.name: n.op for n in function.node_def}

        def port_of(text: str) -> Port:
            """A function spells a port as `NODE:OUTPUT:INDEX`, where OUTPUT is a name."""
            match text.split(":"):
                case [argument] if argument in given:
                    return given[argument]
                case [node, output, index] if node in types and re.fullmatch(SLOT, index):
                    names = self.output_names(types[node])
                    first = names.index(output) if output in names else 0
                    return Port(prefix + node, first + int(index))
            raise ValueError(f"the function '{name}' reads '{text}', which nothing gives")

        results = [port_of(function.ret.get(y.name, "")) for y in function.signature.output_arg]
        effects = sorted(prefix + node for node in function.control_ret.values())
        operations = read_nodes(function.node_def, prefix, port_of)
        return self._block(operations, results, effects, parameters)

    def output_names(self, operator: str) -> Sequence[str]:
        """The names of an operator's outputs, if it has several."""
        if operator in self.functions:
            return [y.name for y in self.functions[operator].signature.output_arg]
        return OUTPUTS.get(operator, ())
