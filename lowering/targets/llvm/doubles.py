"""The exponential and the logarithm on float64 vectors, each within 1 ULP."""

import math

from msir.lowering.targets.llvm.builder import Builder, Value
from msir.lowering.targets.llvm.series import at_most, bits_of, float_of, fma, polynomial

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42ffp-1")
_LN2_LOW = float.fromhex("-0x1.718432a1b0e26p-35")

_ROUNDER = 1.5 * 2**52
"""Adding this leaves the nearest integer in the low bits."""
_ROUNDER_BITS = 0x4338 << 48
_ONE_BITS = 0x3FF << 52
_ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD


def exp(b: Builder, x: Value) -> Value:
    """2^n e^r, where x = n ln 2 + r."""
    # An underflow is slow, so a lane whose result is 0 computes something else.
    counts = b.op("fcmp uge", x, -746)
    x = b.select(counts, at_most(b, x, 710), 0)
    shifted = fma(b, x, 1 / math.log(2), _ROUNDER)
    n = b.op("fsub", shifted, _ROUNDER)
    r = fma(b, n, -_LN2_LOW, fma(b, n, -_LN2_HIGH, x))
    series = polynomial(b, r, [1 / math.factorial(k) for k in range(2, 14)])
    rest = fma(b, series, b.op("fmul", r, r), r)
    # Scaling in two steps reaches both the subnormal numbers and infinity.
    both = b.op("sub", bits_of(b, shifted), _ROUNDER_BITS - 2 * 1023)
    half = b.op("lshr", both, 1)
    first, second = (float_of(b, b.op("shl", e, 52)) for e in (half, b.op("sub", both, half)))
    return b.select(counts, b.op("fmul", fma(b, rest, first, first), second), 0)


def _split(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and f, where x = 2^n (1 + f), and 1 + f is from sqrt(1/2) to sqrt(2)."""
    subnormal = b.op("fcmp olt", x, 2.0**-1022)
    bits = bits_of(b, b.select(subnormal, b.op("fmul", x, 2.0**52), x))
    moved = b.op("add", bits, _ONE_BITS - _ROOT_OF_HALF_BITS)
    fraction = b.op("add", b.op("and", moved, (1 << 52) - 1), _ROOT_OF_HALF_BITS)
    # AVX2 can neither shift nor convert a signed 64-bit integer.
    biased = float_of(b, b.op("or", b.op("lshr", moved, 52), _ROUNDER_BITS))
    n = b.op("fsub", biased, _ROUNDER + 1023)
    return b.select(subnormal, b.op("fsub", n, 52), n), b.op("fsub", float_of(b, fraction), 1)


def log(b: Builder, x: Value) -> Value:
    n, f = _split(b, x)
    # ln(1 + f) = 2 atanh(s) = f - h + s (h + series), with h = f^2 / 2. The large terms are exact.
    s, h = b.op("fdiv", f, b.op("fadd", f, 2)), b.op("fmul", b.op("fmul", f, 0.5), f)
    square = b.op("fmul", s, s)
    tail = fma(b, polynomial(b, square, [2 / k for k in range(3, 23, 2)]), square, h)
    small = b.op("fsub", fma(b, s, tail, b.op("fmul", n, _LN2_LOW)), h)
    result = fma(b, n, _LN2_HIGH, b.op("fadd", f, small))
    result = b.select(b.op("fcmp oeq", x, math.inf), x, result)
    result = b.select(b.op("fcmp oeq", x, 0), -math.inf, result)
    return b.select(b.op("fcmp ult", x, 0), math.nan, result)
