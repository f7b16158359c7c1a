"""Operands that are written without their types."""

from xdsl.ir import SSAValue
from xdsl.parser import Parser


def parse_operand(parser: Parser) -> SSAValue:
    """A value that is defined already, and so has a type."""
    start = parser.pos
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined before this use", start)
    return values[operand.index]
