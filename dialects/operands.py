"""Helpers for the ops of all dialects: a fast `isinstance`, and parsing operands without types."""

from abc import ABCMeta

from xdsl.ir import SSAValue
from xdsl.parser import Parser


class OpClass(ABCMeta):
    """A metaclass with the fast instance checks of `type`, which passes call constantly.

    `ABCMeta` is several times slower, and before a negative answer for `Operation` it would query
    each of our hundreds of op classes.
    """

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def parse_operand(parser: Parser) -> SSAValue:
    """Parse an operand. It must be defined already, since its type comes from its definition."""
    start = parser.pos
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined before this use", start)
    return values[operand.index]
