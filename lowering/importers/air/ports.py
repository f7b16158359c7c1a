"""Matching the positions of a node's inputs and outputs with the ports of its prototype."""

from collections.abc import Sequence

from msir.dialects.ge.prototype import Port, Subgraph
from msir.lowering.importers.air.schema import Message
from msir.lowering.importers.air.values import attribute
from msir.lowering.importers.ge.records import Slot


def slots_of(ports: Sequence[Port | Subgraph], count: int) -> list[Slot]:
    """The slots of `ports`, in order. A dynamic port gets what the others leave of `count`."""
    spare = count - sum(port.kind != "dynamic" for port in ports)
    return _numbered(ports, {port.name: spare for port in ports})


def _numbered(ports: Sequence[Port | Subgraph], counts: dict[str, int]) -> list[Slot]:
    return [
        Slot(port.name, number)
        for port in ports
        for number in (range(counts[port.name]) if port.kind == "dynamic" else [None])
    ]


def placed(
    op: Message, side: str, ports: Sequence[Port], count: int
) -> tuple[list[Slot], list[Slot]]:
    """A side's slots in the order of the prototype, and in the order of the node's positions.

    The names in the node decide, if they are the prototype's. Other nodes, such as those that GE
    makes itself, go by position.
    """
    names, positions = (attribute(op, f"_{side}_name_{part}", ()) for part in ("key", "value"))
    if _is_a_numbering(names, positions) and len(names) >= count:
        counts = {
            port.name: sum(
                name.startswith(port.name) and name[len(port.name) :].isdecimal() for name in names
            )
            for port in ports
        }
        by_name = {str(slot): slot for slot in _numbered(ports, counts)}
        if by_name.keys() >= {*names}:
            return [*by_name.values()], [by_name[name] for _, name in sorted(zip(positions, names))]
    if sum(port.kind == "dynamic" for port in ports) > 1:
        raise ValueError(f"needs the names of its {side}s, since several of its ports are dynamic")
    slots = slots_of(ports, count)
    return slots, slots


def _is_a_numbering(names: object, positions: object) -> bool:
    return (
        isinstance(names, tuple)
        and isinstance(positions, tuple)
        and all(isinstance(name, str) for name in names)
        and len({*names}) == len(names) == len(positions)
        and {*positions} == {*range(len(names))}
    )
