"""Recovering loops from frames.

Each variable of a loop is a cycle of nodes. Its Switch reads the loop's one LoopCond:

    Enter -> Merge -> Switch -> (the body) -> NextIteration -> Merge
                      Switch -> Exit

A *frame* is all that lies between the Enters and the Exits of one loop.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.tensorflow.branches import with_branches
from msir.lowering.importers.tensorflow.operations import (
    FORWARD,
    Operation,
    Operations,
    Port,
    is_back_edge,
    origin,
)

_Frame = tuple[str, ...]
"""The names of the loops around a node, from the outermost."""


def with_loops(ordered: Sequence[Operation]) -> Operations:
    """The operations outside all frames, and a While for each outermost frame."""
    frames: dict[str, _Frame] = defaultdict(tuple)
    members: dict[_Frame, Operations] = defaultdict(dict)
    exits: dict[_Frame, list[Operation]] = defaultdict(list)
    for op in ordered:
        home = frames[op.name] = max((frames[name] for name in op.needs), key=len, default=())
        if op.type == "Enter":
            # It stays outside, where the loop captures it.
            frames[op.name], op = (*home, op.required("frame_name")), replace(op, type="Identity")
        if op.type == "Exit" and home:
            frames[op.name] = home[:-1]
            exits[home].append(op)
        else:
            members[home][op.name] = op
    for frame in sorted(filter(None, members), key=len, reverse=True):
        members[frame[:-1]] |= _loop(frame[-1], members[frame], exits[frame])
    return members[()]


def _loop(label: str, inside: Operations, exits: Sequence[Operation]) -> Operations:
    """The While of one frame, and a copy of one of its results for each Exit."""
    refused = unsupported(f"the loop '{label}', which is not in the form of tf.while_loop,")
    conditions = [Port(op.name) for op in inside.values() if op.type == "LoopCond"]
    if len(conditions) != 1 or not exits:
        raise refused
    slots: dict[Port, int] = {}
    initial, following, plain = [], [], {}
    for op in inside.values():
        back = [port for port in op.inputs if is_back_edge(op, inside.get(port.node))]
        if back:
            if len(back) != 1 or len(op.inputs) != 2:
                raise refused
            slots[Port(op.name)] = len(slots)
            initial += [port for port in op.inputs if port not in back]
            following += back
        elif op.type == "Switch" and origin(inside, op.input(1)) in conditions:
            plain[op.name] = replace(op, type=FORWARD, inputs=op.inputs[:1])
        elif op.type in ("LoopCond", "NextIteration"):
            plain[op.name] = replace(op, type="Identity")
        else:
            plain[op.name] = op
    parameters = [port.node for port in slots]
    blocks = [with_branches(plain, results, (), parameters) for results in (conditions, following)]
    # Two copies of one function have frames of one name, but never nodes of one name.
    name = f"{conditions[0].node}#loop"
    outside = {name: Operation(name, "While", initial, blocks=blocks)}
    for op in exits:
        source = origin(inside, op.input(0))
        switch = plain.get(source.node)
        variable = switch and switch.type == FORWARD and origin(inside, switch.input(0))
        if source.slot or not variable or variable not in slots:
            raise refused
        outside[op.name] = Operation(op.name, "Identity", [Port(name, slots[variable])])
    return outside
