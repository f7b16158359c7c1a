"""The commonest functions on float64 vectors. `tanh` is within 3 ULP, and the others within 1."""

import math

from msir.lowering.targets.llvm.builder import Builder, Value
from msir.lowering.targets.llvm.series import (
    at_most,
    bits_of,
    float_of,
    fma,
    polynomial,
    unless_huge,
)

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42ffp-1")
_LN2_LOW = float.fromhex("-0x1.718432a1b0e26p-35")

# Each is the float64 that is nearest to what those before it lack of pi / 2.
_QUARTER_TURN = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(2, 9)]

_ROUNDER = 1.5 * 2**52
"""Adding this leaves the nearest integer in the low bits."""
_ROUNDER_BITS = 0x4338 << 48
_ONE_BITS = 0x3FF << 52
_ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD


def _reduced(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and e^r - 1, where x = n ln 2 + r."""
    shifted = fma(b, x, 1 / math.log(2), _ROUNDER)
    n = b.op("fsub", shifted, _ROUNDER)
    r = fma(b, n, -_LN2_LOW, fma(b, n, -_LN2_HIGH, x))
    series = polynomial(b, r, [1 / math.factorial(k) for k in range(2, 14)])
    return b.op("sub", bits_of(b, shifted), _ROUNDER_BITS), fma(b, series, b.op("fmul", r, r), r)


def exp(b: Builder, x: Value) -> Value:
    # An underflow is slow, so a lane whose result is 0 computes something else.
    counts = b.op("fcmp uge", x, -746)
    n, rest = _reduced(b, b.select(counts, at_most(b, x, 710), 0))
    # Scaling in two steps reaches both the subnormal numbers and infinity.
    both = b.op("add", n, 2 * 1023)
    half = b.op("lshr", both, 1)
    first, second = (float_of(b, b.op("shl", e, 52)) for e in (half, b.op("sub", both, half)))
    return b.select(counts, b.op("fmul", fma(b, rest, first, first), second), 0)


def tanh(b: Builder, x: Value) -> Value:
    n, rest = _reduced(b, b.op("fmul", at_most(b, b.intrinsic("fabs", x), 20), 2))
    scale = float_of(b, b.op("shl", b.op("add", n, 1023), 52))
    expm1 = fma(b, rest, scale, b.op("fsub", scale, 1))
    return b.intrinsic("copysign", b.op("fdiv", expm1, b.op("fadd", expm1, 2)), x)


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


def _quarter_turns(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """Bits that end in those of n, then r, and what r lacks, where x = n pi / 2 + r."""
    shifted = fma(b, x, 2 / math.pi, _ROUNDER)
    n, (first, second, third) = b.op("fsub", _ROUNDER, shifted), _QUARTER_TURN
    exact, step = b.intrinsic("fma", n, first, x), b.op("fmul", n, second)
    r = b.op("fadd", exact, step)
    step_error = b.intrinsic("fma", n, second, b.op("fsub", 0, step))
    sum_error = b.op("fadd", b.op("fsub", exact, r), step)
    return bits_of(b, shifted), r, fma(b, n, third, b.op("fadd", step_error, sum_error))


def _wave(b: Builder, function: str, x: Value) -> Value:
    """The sine or the cosine of r, with a sign, by the quadrant of x."""
    if not b.target.has_fma:
        return b.each_lane(function, x)
    n, r, low = _quarter_turns(b, x)
    square = b.op("fmul", r, r)
    half = b.op("fmul", square, 0.5)
    rough = b.op("fsub", 1, half)
    odd = b.op("fmul", b.op("fmul", r, square), polynomial(b, square, _SINE))
    sine = b.op("fadd", r, fma(b, low, rough, odd))
    lost = b.op("fsub", b.op("fsub", b.op("fsub", 1, rough), half), b.op("fmul", low, r))
    even = fma(b, b.op("fmul", square, square), polynomial(b, square, _COSINE), lost)
    quadrant = b.op("add", n, int(function == "cos"))
    chosen = b.select(b.convert("trunc", quadrant, "i1"), b.op("fadd", rough, even), sine)
    sign = b.op("shl", b.op("lshr", quadrant, 1), 63)
    return unless_huge(b, function, x, 2.0**20, float_of(b, b.op("xor", bits_of(b, chosen), sign)))


def sin(b: Builder, x: Value) -> Value:
    return b.select(b.op("fcmp oeq", x, 0), x, _wave(b, "sin", x))


def cos(b: Builder, x: Value) -> Value:
    return _wave(b, "cos", x)
