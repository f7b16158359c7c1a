"""Half precision, and inline float32 functions, which LLVM would call lane by lane."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from msir.dialects.dtypes import BF16, DType
from msir.lowering.targets.llvm.builder import Builder, Operand, Value, constant

_ROUNDER = 1.5 * 2**23
"""Adding this leaves the nearest integer in the low bits of a float32."""

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH

# The same for pi in float64. The sine of the float that is nearest to pi is what that lacks.
_PI_HIGH = math.floor(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
# Each is the float32 that is nearest to what those before it lack of pi.
_PI_PARTS = (3.1415927, -8.742278e-08, -3.430249e-15)

# Chebyshev interpolants: of erf(x) / x - 1 in x^2 up to 1, and of ln erfc(x) in x - 1 up to 4.
_ERF_NEAR = (
    0.128379166,
    -0.376126267,
    0.112835947,
    -0.026854212,
    0.00518908742,
    -0.000801686428,
    7.87587504e-05,
)
_ERF_FAR = (
    -1.8496055,
    -2.63896807,
    -0.843100849,
    -0.0415904572,
    0.0101048603,
    -0.0020817321,
    0.000336385937,
    -3.8454646e-05,
    2.63924396e-06,
    -7.58268783e-08,
)


def _bits(b: Builder, x: Value) -> Value:
    return b.convert("bitcast", x, "i32")


def _float(b: Builder, bits: Value) -> Value:
    return b.convert("bitcast", bits, "float")


def _fma(b: Builder, x: Operand, y: Operand, z: Operand) -> Value:
    return b.intrinsic("fmuladd", x, y, z)


def _polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total = _fma(b, x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = _fma(b, total, x, coefficient)
    return total


def _at_most(b: Builder, x: Value, bound: float) -> Value:
    """NaN stays."""
    return b.select(b.op("fcmp olt", bound, x), bound, x)


def _at_least(b: Builder, x: Value, bound: float) -> Value:
    return b.select(b.op("fcmp ogt", bound, x), bound, x)


def _power_of_two(b: Builder, exponent: Value) -> Value:
    return _float(b, b.op("shl", b.op("add", exponent, 127), 23))


def _reduced(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and e^r - 1, where x = n ln 2 + r."""
    shifted = _fma(b, x, 1 / math.log(2), _ROUNDER)
    n = b.op("fsub", shifted, _ROUNDER)
    r = _fma(b, n, -_LN2_LOW, _fma(b, n, -_LN2_HIGH, x))
    return b.op("sub", _bits(b, shifted), 0x4B400000), _expm1_near_zero(b, r)


def _expm1_near_zero(b: Builder, r: Value) -> Value:
    series = _polynomial(b, r, [1 / math.factorial(k) for k in range(2, 8)])
    return _fma(b, series, b.op("fmul", r, r), r)


def exp(b: Builder, x: Value) -> Value:
    # An underflow can take a hundred cycles, and a masked softmax would meet one in every vector.
    counts = b.op("fcmp uge", x, -104)

    def computed() -> Value:
        power = _scaled(b, *_reduced(b, b.select(counts, _at_most(b, x, 89), 0)))
        return b.select(counts, power, 0)

    if x.lanes < b.target.vectorizing.least_lanes_to_skip_exp:
        return computed()
    return b.choose(b.any(counts), computed, lambda: constant(0, "float", x.lanes))


def _scaled(b: Builder, n: Value, rest: Value) -> Value:
    """2^n (1 + rest)."""
    # Scaling in two steps reaches both the subnormal numbers and infinity.
    both = b.op("add", n, 2 * 127)
    half = b.op("lshr", both, 1)
    first, second = (_float(b, b.op("shl", e, 23)) for e in (half, b.op("sub", both, half)))
    return b.op("fmul", _fma(b, rest, first, first), second)


def tanh(b: Builder, x: Value) -> Value:
    n, rest = _reduced(b, b.op("fmul", _at_most(b, b.intrinsic("fabs", x), 10), 2))
    scale = _power_of_two(b, n)
    expm1 = _fma(b, rest, scale, b.op("fsub", scale, 1))
    return b.intrinsic("copysign", b.op("fdiv", expm1, b.op("fadd", expm1, 2)), x)


def _split(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and f, where x = 2^n (1 + f), and 1 + f is from sqrt(1/2) to sqrt(2)."""
    subnormal = b.op("fcmp olt", x, 2.0**-126)
    bits = _bits(b, b.select(subnormal, b.op("fmul", x, 2.0**23), x))
    # These are the bits of sqrt(1/2).
    n = b.op("ashr", b.op("sub", bits, 0x3F3504F3), 23)
    f = b.op("fsub", _float(b, b.op("sub", bits, b.op("shl", n, 23))), 1)
    return b.convert("sitofp", b.select(subnormal, b.op("sub", n, 23), n), "float"), f


def log(b: Builder, x: Value) -> Value:
    exponent, f = _split(b, x)
    # ln(1 + f) = 2 atanh(s) = f - s (f - series), as 2 s = f - s f.
    s = b.op("fdiv", f, b.op("fadd", f, 2))
    square = b.op("fmul", s, s)
    negated = _fma(
        b, _polynomial(b, square, [2 / 3, 2 / 5, 2 / 7, 2 / 9]), square, b.op("fsub", 0, f)
    )
    result = _fma(b, exponent, _LN2_HIGH, _fma(b, exponent, _LN2_LOW, _fma(b, s, negated, f)))
    result = b.select(b.op("fcmp oeq", x, math.inf), x, result)
    result = b.select(b.op("fcmp oeq", x, 0), -math.inf, result)
    return b.select(b.op("fcmp ult", x, 0), math.nan, result)


def log1p(b: Builder, x: Value) -> Value:
    total = b.op("fadd", x, 1)
    lost = b.op("fdiv", b.op("fsub", x, b.op("fsub", total, 1)), total)
    result = b.op("fadd", log(b, total), b.select(b.op("fcmp ord", lost, lost), lost, 0))
    return b.select(b.op("fcmp oeq", x, 0), x, result)


def erf(b: Builder, x: Value) -> Value:
    size = _at_most(b, b.intrinsic("fabs", x), 4)
    near = _fma(b, _polynomial(b, b.op("fmul", size, size), _ERF_NEAR), size, size)
    n, rest = _reduced(b, _polynomial(b, b.op("fsub", size, 1), _ERF_FAR))
    scale = _power_of_two(b, n)
    far = b.op("fsub", 1, _fma(b, rest, scale, scale))
    return b.intrinsic("copysign", b.select(b.op("fcmp ult", size, 1), near, far), x)


def _wide(b: Builder, x: Value) -> Value:
    return b.convert("fpext", x, "double")


def power(b: Builder, x: Value, y: Value) -> Value:
    """2^(y log2 |x|), with the exponent in float64, since its error grows with its size."""
    size = b.intrinsic("fabs", x)
    n, f = (_wide(b, part) for part in _split(b, size))
    s = b.op("fdiv", f, b.op("fadd", f, 2))
    logarithm = _fma(
        b, s, _polynomial(b, b.op("fmul", s, s), [2 / k / math.log(2) for k in range(1, 15, 2)]), n
    )
    logarithm = b.select(b.op("fcmp ueq", size, math.inf), _wide(b, size), logarithm)
    logarithm = b.select(b.op("fcmp oeq", size, 0), -math.inf, logarithm)
    exponent = _at_least(b, _at_most(b, b.op("fmul", logarithm, _wide(b, y)), 129), -151)
    shifted = b.op("fadd", b.convert("fptrunc", exponent, "float"), _ROUNDER)
    fraction = b.op("fsub", exponent, _wide(b, b.op("fsub", shifted, _ROUNDER)))
    r = b.convert("fptrunc", b.op("fmul", fraction, math.log(2)), "float")
    result = _scaled(b, b.op("sub", _bits(b, shifted), 0x4B400000), _expm1_near_zero(b, r))
    is_whole, half = b.op("fcmp oeq", b.intrinsic("floor", y), y), b.op("fmul", y, 0.5)
    is_one = b.op(
        "or",
        b.op("fcmp oeq", y, 0),
        b.op("or", b.op("fcmp oeq", x, 1), b.op("and", b.op("fcmp oeq", x, -1), is_whole)),
    )
    result = b.select(is_one, constant(1, "float"), result)
    is_odd = b.op("fcmp one", b.intrinsic("floor", half), half)
    is_negative = b.op("and", b.op("fcmp olt", x, 0), b.op("fcmp one", size, math.inf))
    return b.select(
        is_whole,
        b.select(is_odd, b.intrinsic("copysign", result, x), result),
        b.select(is_negative, math.nan, result),
    )


def _half_turns(b: Builder, x: Value, shift: float) -> tuple[Value, Value]:
    """Bits that end in those of n, and r, where x = (n - shift) pi + r.

    Most of x cancels, so the products must not be rounded: they are fused, or else in float64.
    """
    scaled = _fma(b, x, 1 / math.pi, shift) if shift else b.op("fmul", x, 1 / math.pi)
    shifted = b.op("fadd", scaled, _ROUNDER)
    turns = b.op("fsub", b.op("fsub", shifted, _ROUNDER), shift)
    if b.target.has_fma:
        for part in _PI_PARTS:
            x = b.intrinsic("fma", turns, -part, x)
        return _bits(b, shifted), x
    turns = _wide(b, turns)
    r = _fma(b, turns, -_PI_LOW, _fma(b, turns, -_PI_HIGH, _wide(b, x)))
    return _bits(b, shifted), b.convert("fptrunc", r, "float")


def _wave(b: Builder, x: Value, function: str) -> Value:
    """With x = n pi + r, or half a turn less for the cosine, this is sin r or its negative."""
    is_cosine = function == "cos"
    n, r = _half_turns(b, x, 0.5 * is_cosine)
    square = b.op("fmul", r, r)
    series = _polynomial(b, square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 7)])
    sine = _fma(b, b.op("fmul", r, square), series, r)
    signed = _float(b, b.op("xor", _bits(b, sine), b.op("shl", n, 31)))
    inline = signed if is_cosine else b.select(b.op("fcmp oeq", x, 0), x, signed)
    is_huge = b.op("fcmp ugt", b.intrinsic("fabs", x), 2.0**20)
    return b.choose(
        b.any(is_huge), lambda: b.select(is_huge, b.each_lane(function, x), inline), lambda: inline
    )


INLINE: dict[str, Callable[..., Value]] = {
    "pow": power,
    "sin": partial(_wave, function="sin"),
    "cos": partial(_wave, function="cos"),
    "exp": exp,
    "tanh": tanh,
    "log": log,
    "log1p": log1p,
    "erf": erf,
}


def widen_half(b: Builder, stored: Value, dtype: DType) -> Value:
    """The float32 that the 16 bits of a half stand for."""
    bits = b.convert("zext", stored, "i32")
    if dtype is BF16:
        return _float(b, b.op("shl", bits, 16))
    size = b.op("and", bits, 0x7FFF)
    moved = b.op("shl", size, 13)
    finite = _bits(b, b.op("fmul", _float(b, moved), 2.0**112))
    unsigned = b.select(b.op("icmp uge", size, 0x7C00), b.op("or", moved, 0x7F800000), finite)
    return _float(b, b.op("or", unsigned, b.op("shl", b.op("and", bits, 0x8000), 16)))


def narrow_half(b: Builder, x: Value, dtype: DType) -> Value:
    """The 16 bits of the half that is nearest to a float32, ties to even."""

    def rounded(bits: Value, dropped: int) -> Value:
        odd = b.op("and", b.op("lshr", bits, dropped), 1)
        return b.op("lshr", b.op("add", b.op("add", bits, odd), (1 << dropped - 1) - 1), dropped)

    bits, is_nan = _bits(b, x), b.op("fcmp uno", x, x)
    if dtype is BF16:
        return b.convert("trunc", b.select(is_nan, 0x7FC0, rounded(bits, 16)), "i16")
    size = b.intrinsic("fabs", x)
    normal = b.intrinsic("umin", rounded(b.op("sub", _bits(b, size), 112 << 23), 13), 0x7C00)
    # Beside 0.5, the last place of a float32 is that of a subnormal half.
    subnormal = b.op("sub", _bits(b, b.op("fadd", size, 0.5)), 0x3F000000)
    unsigned = b.select(
        is_nan, 0x7E00, b.select(b.op("fcmp olt", size, 2.0**-14), subnormal, normal)
    )
    return b.convert(
        "trunc", b.op("or", unsigned, b.op("and", b.op("lshr", bits, 16), 0x8000)), "i16"
    )


def narrow_to_odd(b: Builder, x: Value) -> Value:
    """A float64 as a float32 from which rounding again gives what rounding once would."""
    nearest = b.convert("fptrunc", x, "float")
    back = b.convert("fpext", nearest, "double")
    overshot = b.op("fcmp ogt", b.intrinsic("fabs", back), b.intrinsic("fabs", x))
    truncated = b.op("sub", _bits(b, nearest), b.convert("zext", overshot, "i32"))
    return _float(b, b.op("or", truncated, b.convert("zext", b.op("fcmp one", back, x), "i32")))
