"""The circular functions and their inverses on float32 vectors, each within 4 ULP."""

import math
from collections.abc import Sequence

import numpy as np

from msir.lowering.targets.llvm.builder import Builder, Value, constant
from msir.lowering.targets.llvm.series import (
    ROUNDER,
    bits_of,
    float_of,
    fma,
    polynomial,
    unless_huge,
    wide,
)

# Pi in two float64 parts, the first so short that its product with a count of turns is exact.
# The sine of the float that is nearest to pi is what that lacks.
_PI_HIGH = math.floor(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
# Each is the float32 that is nearest to what those before it lack of pi.
_PI_PARTS = (3.1415927, -8.742278e-08, -3.430249e-15)

# Chebyshev interpolants of (f(x) - x) / x^3 in x^2: for atan up to x = 1, and for asin up to 1/2.
_ATAN = (
    -0.333333317,
    0.199997393,
    -0.142785687,
    0.110337641,
    -0.0865688042,
    0.0625016943,
    -0.0358715389,
    0.0135077714,
    -0.0023869973,
)
_ASIN = (0.166666724, 0.0749885507, 0.0450013801, 0.0265545422, 0.0380850236)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 7)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(6)]


def _half_turns(b: Builder, x: Value, shift: float) -> tuple[Value, Value]:
    """Bits that end in those of n, and r, where x = (n - shift) pi + r.

    Most of x cancels, so the products must not be rounded: they are fused, or else in float64.
    """
    scaled = fma(b, x, 1 / math.pi, shift) if shift else b.op("fmul", x, 1 / math.pi)
    shifted = b.op("fadd", scaled, ROUNDER)
    turns = b.op("fsub", b.op("fsub", shifted, ROUNDER), shift)
    if b.target.has_fma:
        for part in _PI_PARTS:
            x = b.intrinsic("fma", turns, -part, x)
        return bits_of(b, shifted), x
    turns = wide(b, turns)
    r = fma(b, turns, -_PI_LOW, fma(b, turns, -_PI_HIGH, wide(b, x)))
    return bits_of(b, shifted), b.convert("fptrunc", r, "float")


def _odd_series(b: Builder, x: Value, square: Value, coefficients: Sequence[float]) -> Value:
    return fma(b, b.op("fmul", x, square), polynomial(b, square, coefficients), x)


def _wave(b: Builder, x: Value, shift: float) -> Value:
    """With x = (n - shift) pi + r, this is sin r, or its negative if n is odd."""
    n, r = _half_turns(b, x, shift)
    sine = _odd_series(b, r, b.op("fmul", r, r), _SINE)
    return float_of(b, b.op("xor", bits_of(b, sine), b.op("shl", n, 31)))


def sin(b: Builder, x: Value) -> Value:
    return unless_huge(b, "sin", x, 2.0**20, b.select(b.op("fcmp oeq", x, 0), x, _wave(b, x, 0)))


def cos(b: Builder, x: Value) -> Value:
    return unless_huge(b, "cos", x, 2.0**20, _wave(b, x, 0.5))


def tan(b: Builder, x: Value) -> Value:
    """With x = n pi / 2 + r, this is tan r, or -1 / tan r if n is odd."""
    n, doubled = _half_turns(b, b.op("fadd", x, x), 0)
    r = b.op("fmul", doubled, 0.5)
    square, is_odd = b.op("fmul", r, r), b.convert("trunc", n, "i1")
    sine, cosine = _odd_series(b, r, square, _SINE[:5]), polynomial(b, square, _COSINE)
    above = b.select(is_odd, b.op("fsub", 0, cosine), sine)
    ratio = b.op("fdiv", above, b.select(is_odd, sine, cosine))
    return unless_huge(b, "tan", x, 2.0**19, b.select(b.op("fcmp oeq", x, 0), x, ratio))


def _from(b: Builder, turn: float, is_reflected: Value, angle: Value) -> Value:
    """`turn - angle` where `is_reflected`, with what float32 lacks of `turn`."""
    rounded = float(np.float32(turn))
    reflected = b.op("fsub", rounded, b.op("fsub", angle, turn - rounded))
    return b.select(is_reflected, reflected, angle)


def _is_signed(b: Builder, x: Value) -> Value:
    return b.op("icmp slt", bits_of(b, x), 0)


def _in_first_quadrant(b: Builder, rise: Value, run: Value) -> Value:
    is_steep = b.op("fcmp ogt", rise, run)
    slope = b.op("fdiv", b.select(is_steep, run, rise), b.select(is_steep, rise, run))
    # The quotient of two zeros or of two infinities would be NaN.
    level = b.select(b.op("fcmp oeq", rise, 0), rise, 1)
    slope = b.select(b.op("fcmp oeq", rise, run), level, slope)
    return _from(b, math.pi / 2, is_steep, _odd_series(b, slope, b.op("fmul", slope, slope), _ATAN))


def atan(b: Builder, x: Value) -> Value:
    angle = _in_first_quadrant(b, b.intrinsic("fabs", x), constant(1, "float", x.lanes))
    return b.intrinsic("copysign", angle, x)


def atan2(b: Builder, y: Value, x: Value) -> Value:
    angle = _in_first_quadrant(b, b.intrinsic("fabs", y), b.intrinsic("fabs", x))
    return b.intrinsic("copysign", _from(b, math.pi, _is_signed(b, x), angle), y)


def _nearer_angle(b: Builder, x: Value) -> tuple[Value, Value]:
    """Whether |x| is above 1/2, and then acos |x| = 2 asin sqrt((1 - |x|) / 2), or else asin |x|."""
    size = b.intrinsic("fabs", x)
    is_large = b.op("fcmp ogt", size, 0.5)
    square = b.select(is_large, fma(b, size, -0.5, 0.5), b.op("fmul", size, size))
    angle = _odd_series(b, b.select(is_large, b.intrinsic("sqrt", square), size), square, _ASIN)
    return is_large, b.select(is_large, b.op("fadd", angle, angle), angle)


def asin(b: Builder, x: Value) -> Value:
    return b.intrinsic("copysign", _from(b, math.pi / 2, *_nearer_angle(b, x)), x)


def acos(b: Builder, x: Value) -> Value:
    is_large, angle = _nearer_angle(b, x)
    of_size = _from(b, math.pi / 2, b.op("xor", is_large, 1), angle)
    return _from(b, math.pi, _is_signed(b, x), of_size)
