"""Structural equality of statements: whether they do the same work, on whichever buffers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from msir.dialects.dtypes import spec_of
from msir.dialects.locations import positions
from msir.dialects.loop.buffers import Message, storage_of
from msir.dialects.loop.syntax import Numbers


class Structure(NamedTuple):
    number: int
    """Equal for ops that differ only in `inputs`, and in locations that no message shows."""
    inputs: list[SSAValue]
    """The values that the ops take from outside, in the order of their first use."""


class Structures:
    """Numbers the structures of ops. The ops must not change while it is in use."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        # Hashing an attribute is slow. Each entry holds its attribute, so that its id stays unique.
        self._attributes: dict[int, tuple[int, Attribute]] = {}

    def of(self, ops: Sequence[Operation]) -> Structure:
        names: dict[SSAValue, int] = {}
        inputs: list[SSAValue] = []
        key: list[Hashable] = []

        def visit(op: Operation) -> None:
            key.append(type(op))
            for value in op.operands:
                if value not in names:
                    inputs.append(value)
                    names[value] = -len(inputs)
                key.append(names[value])
            for name, attribute in op.attributes.items():
                key.append((name, self.attribute(attribute)))
            for name, attribute in op.properties.items():
                key.append((name, self.attribute(attribute)))
            if isinstance(op, Message):
                key.append(tuple(positions(op.location)))
            for region in op.regions:
                for block in region.blocks:
                    define(block.args)
                    for inner in block.ops:
                        visit(inner)
                key.append(None)
            define(op.results)

        def define(values: Sequence[SSAValue]) -> None:
            for value in values:
                names[value] = len(names)
                key.append((self.attribute(value.type),))

        for op in ops:
            visit(op)
        storages = [*map(storage_of, inputs)]
        key += [(self.attribute(x.type), storages.index(s)) for x, s in zip(inputs, storages)]
        return Structure(self.number(tuple(key)), inputs)

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def attribute(self, attribute: Attribute) -> Hashable:
        """A key that is equal only for attributes that mean the same."""
        if type(attribute) is Numbers or type(attribute) is StringAttr:
            return attribute.data
        known = self._attributes.get(id(attribute))
        if known is None:
            known = self._attributes[id(attribute)] = self.number(_exact(attribute)), attribute
        return known[0]


def _exact(attribute: Attribute) -> Hashable:
    if isinstance(attribute, MemRefType):
        return spec_of(attribute)
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        return str(attribute.type), attribute.data.data
    # Unlike equality, text tells 0.0 from -0.0.
    return str(attribute)
