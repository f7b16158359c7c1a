"""What the ops of our dialects share: a quick `isinstance`, and operands without their types."""

from abc import ABCMeta

from xdsl.ir import SSAValue
from xdsl.parser import Parser


class OpClass(ABCMeta):
    """Passes ask for an op's class all the time, and `ABCMeta` is several times slower to answer.

    Before it says that something is no `Operation`, it would also ask each of our hundreds of ops.
    """

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def parse_operand(parser: Parser) -> SSAValue:
    """A value that is defined already, and so has a type."""
    start = parser.pos
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined before this use", start)
    return values[operand.index]
