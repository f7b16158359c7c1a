"""Exact integer division.

MindSpore's kernels round 64-bit operands to doubles, and do not give 0 for a divisor of 0.
"""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.runtime.functions import arithmetic as f
from msir.runtime.tensor import Tensor

_QUOTIENTS, _REMAINDERS = (ge.RealDiv, ge.FloorDiv), (ge.Mod, ge.FloorMod)


def is_integer_division(op: ge.Operator) -> bool:
    is_division = isinstance(op, _QUOTIENTS + _REMAINDERS)
    return is_division and op.typed_node().operands[0].dtype.is_integer


def exact_division(node: ge.Node) -> Tensor:
    dtype = node.operands[0].dtype
    a, given = (x if dtype is t.U64 else x.astype(t.I64) for x in node.operands)
    b = given + (given == 0).astype(given.dtype)
    if dtype is t.U64:
        quotient = _wide_quotient(a, b)
    else:
        divide = _wide_quotient if dtype is t.I64 else _rounded_quotient
        quotient = divide(abs(a).astype(t.U64), abs(b).astype(t.U64)).astype(t.I64)
        are_opposite = (a ^ b) < 0
        if node.operator in (ge.FloorDiv, ge.FloorMod):
            quotient = quotient + (are_opposite & (quotient * abs(b) != abs(a))).astype(t.I64)
        quotient = f.where(are_opposite, -quotient, quotient)
    y: Tensor = a - quotient * b if node.operator in _REMAINDERS else quotient * (given != 0)
    return y.astype(dtype)


def _rounded_quotient(a: Tensor, b: Tensor) -> Tensor:
    """`a // b` on UInt64, which is exact if `a` is below 2**53."""
    return (a.astype(t.F64) / b.astype(t.F64)).astype(t.U64)


def _wide_quotient(a: Tensor, b: Tensor) -> Tensor:
    """`a // b` on UInt64."""
    # The margin outweighs the rounding, so the estimate is never too large. It leaves a remainder
    # below b + 2**25, whose excess over b is small enough to divide exactly.
    estimate = _rounded_quotient(a - (a >> 40), b)
    remainder = a - estimate * b
    is_short = (remainder >= b).astype(t.U64)
    return estimate + is_short + _rounded_quotient((remainder - b) * is_short, b)
