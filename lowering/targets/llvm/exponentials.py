"""Exponentials, logarithms and their kin on float32 vectors, each within 4 ULP."""

import math

from msir.lowering.targets.llvm.builder import Builder, Value, constant
from msir.lowering.targets.llvm.series import (
    ROUNDER,
    at_least,
    at_most,
    bits_of,
    float_of,
    fma,
    polynomial,
    wide,
)

# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH

# The minimax polynomial of 1 + ln(erfc(x)) / x up to 4, weighted by its effect on erf(x).
_LOG_ERFC = (
    -0.128379166,
    -0.636619568,
    -0.102776304,
    0.0191478208,
    0.000169511681,
    -0.00167568715,
    0.000637370569,
    -0.000118863514,
    9.38820813e-06,
)


def _power_of_two(b: Builder, exponent: Value) -> Value:
    return float_of(b, b.op("shl", b.op("add", exponent, 127), 23))


def _reduced(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and e^r - 1, where x = n ln 2 + r."""
    shifted = fma(b, x, 1 / math.log(2), ROUNDER)
    n = b.op("fsub", shifted, ROUNDER)
    r = fma(b, n, -_LN2_LOW, fma(b, n, -_LN2_HIGH, x))
    return b.op("sub", bits_of(b, shifted), 0x4B400000), _expm1_near_zero(b, r)


def _expm1_near_zero(b: Builder, r: Value) -> Value:
    series = polynomial(b, r, [1 / math.factorial(k) for k in range(2, 8)])
    return fma(b, series, b.op("fmul", r, r), r)


def exp(b: Builder, x: Value) -> Value:
    """A long vector takes a shorter path if no lane is extreme, or if all underflow."""
    if x.lanes < b.target.vectorizing.least_lanes_to_branch:
        return _any_exp(b, x)

    def moderate() -> Value:
        n, rest = _reduced(b, x)
        scale = _power_of_two(b, n)
        return fma(b, rest, scale, scale)

    def extreme() -> Value:
        zero = constant(0, "float", x.lanes)
        return b.choose(b.any(_has_exp(b, x)), lambda: _any_exp(b, x), lambda: zero)

    return b.choose(b.any(b.op("fcmp ogt", b.intrinsic("fabs", x), 87)), extreme, moderate)


def _has_exp(b: Builder, x: Value) -> Value:
    """Whether e^x is other than 0."""
    return b.op("fcmp uge", x, -104)


def _any_exp(b: Builder, x: Value) -> Value:
    # An underflow can take a hundred cycles, and a masked softmax would meet one in every vector.
    counts = _has_exp(b, x)
    power = _scaled(b, *_reduced(b, b.select(counts, at_most(b, x, 89), 0)))
    return b.select(counts, power, 0)


def _scaled(b: Builder, n: Value, rest: Value) -> Value:
    """2^n (1 + rest)."""
    # Scaling in two steps reaches both the subnormal numbers and infinity.
    both = b.op("add", n, 2 * 127)
    half = b.op("lshr", both, 1)
    first, second = (float_of(b, b.op("shl", e, 23)) for e in (half, b.op("sub", both, half)))
    return b.op("fmul", fma(b, rest, first, first), second)


def _moderate_expm1(b: Builder, x: Value) -> Value:
    """e^x - 1, where e^x is a normal number."""
    n, rest = _reduced(b, x)
    scale = _power_of_two(b, n)
    return fma(b, rest, scale, b.op("fsub", scale, 1))


def tanh(b: Builder, x: Value) -> Value:
    expm1 = _moderate_expm1(b, b.op("fmul", at_most(b, b.intrinsic("fabs", x), 10), 2))
    return b.intrinsic("copysign", b.op("fdiv", expm1, b.op("fadd", expm1, 2)), x)


def _split(b: Builder, x: Value) -> tuple[Value, Value]:
    """n and f, where x = 2^n (1 + f), and 1 + f is from sqrt(1/2) to sqrt(2)."""
    subnormal = b.op("fcmp olt", x, 2.0**-126)
    bits = bits_of(b, b.select(subnormal, b.op("fmul", x, 2.0**23), x))
    # These are the bits of sqrt(1/2).
    n = b.op("ashr", b.op("sub", bits, 0x3F3504F3), 23)
    f = b.op("fsub", float_of(b, b.op("sub", bits, b.op("shl", n, 23))), 1)
    return b.convert("sitofp", b.select(subnormal, b.op("sub", n, 23), n), "float"), f


def log(b: Builder, x: Value) -> Value:
    exponent, f = _split(b, x)
    # ln(1 + f) = 2 atanh(s) = f - s (f - series), as 2 s = f - s f.
    s = b.op("fdiv", f, b.op("fadd", f, 2))
    square = b.op("fmul", s, s)
    negated = fma(
        b, polynomial(b, square, [2 / 3, 2 / 5, 2 / 7, 2 / 9]), square, b.op("fsub", 0, f)
    )
    result = fma(b, exponent, _LN2_HIGH, fma(b, exponent, _LN2_LOW, fma(b, s, negated, f)))
    result = b.select(b.op("fcmp oeq", x, math.inf), x, result)
    result = b.select(b.op("fcmp oeq", x, 0), -math.inf, result)
    return b.select(b.op("fcmp ult", x, 0), math.nan, result)


def log1p(b: Builder, x: Value) -> Value:
    total = b.op("fadd", x, 1)
    lost = b.op("fdiv", b.op("fsub", x, b.op("fsub", total, 1)), total)
    result = b.op("fadd", log(b, total), b.select(b.op("fcmp ord", lost, lost), lost, 0))
    return b.select(b.op("fcmp oeq", x, 0), x, result)


def erf(b: Builder, x: Value) -> Value:
    """-expm1(ln erfc(x)), in which nothing cancels for any x."""
    size = at_most(b, b.intrinsic("fabs", x), 4)
    logarithm = fma(b, polynomial(b, size, _LOG_ERFC), size, b.op("fsub", -0.0, size))
    return b.intrinsic("copysign", _moderate_expm1(b, logarithm), x)


def power(b: Builder, x: Value, y: Value) -> Value:
    """2^(y log2 |x|), with the exponent in float64, since its error grows with its size."""
    size = b.intrinsic("fabs", x)
    n, f = (wide(b, part) for part in _split(b, size))
    s = b.op("fdiv", f, b.op("fadd", f, 2))
    logarithm = fma(
        b, s, polynomial(b, b.op("fmul", s, s), [2 / k / math.log(2) for k in range(1, 15, 2)]), n
    )
    logarithm = b.select(b.op("fcmp ueq", size, math.inf), wide(b, size), logarithm)
    logarithm = b.select(b.op("fcmp oeq", size, 0), -math.inf, logarithm)
    exponent = at_least(b, at_most(b, b.op("fmul", logarithm, wide(b, y)), 129), -151)
    shifted = b.op("fadd", b.convert("fptrunc", exponent, "float"), ROUNDER)
    fraction = b.op("fsub", exponent, wide(b, b.op("fsub", shifted, ROUNDER)))
    r = b.convert("fptrunc", b.op("fmul", fraction, math.log(2)), "float")
    result = _scaled(b, b.op("sub", bits_of(b, shifted), 0x4B400000), _expm1_near_zero(b, r))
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


def _half_expm1(b: Builder, x: Value) -> Value:
    """(e^x - 1) / 2, which overflows only where sinh x does. Below -20, e^x is lost beside 1."""
    n, rest = _reduced(b, at_least(b, at_most(b, x, 89.5), -20))
    quarter = _power_of_two(b, b.op("sub", n, 2))
    return b.op("fmul", fma(b, rest, quarter, b.op("fsub", quarter, 0.25)), 2)


def _unless_tiny(b: Builder, x: Value, result: Value) -> Value:
    """For a function that starts as x does. Its formula loses subnormal numbers and -0.0."""
    return b.select(b.op("fcmp olt", b.intrinsic("fabs", x), 2.0**-25), x, result)


def expm1(b: Builder, x: Value) -> Value:
    return _unless_tiny(b, x, b.op("fmul", _half_expm1(b, x), 2))


def sinh(b: Builder, x: Value) -> Value:
    """With t = e^x - 1, this is (t + t / (t + 1)) / 2, in which nothing cancels."""
    half = _half_expm1(b, b.intrinsic("fabs", x))
    finite = at_most(b, half, 2.0**30)
    size = fma(b, b.op("fdiv", finite, b.op("fadd", finite, 0.5)), 0.5, half)
    return _unless_tiny(b, x, b.intrinsic("copysign", size, x))


def cosh(b: Builder, x: Value) -> Value:
    n, rest = _reduced(b, at_most(b, b.intrinsic("fabs", x), 89.5))
    half = _scaled(b, b.op("sub", n, 1), rest)
    return b.op("fadd", half, b.op("fdiv", 0.25, at_most(b, half, 2.0**30)))


def _area(b: Builder, size: Value, excess: Value) -> Value:
    """ln(1 + excess), or ln(2 size) where the squares in `excess` could overflow."""
    is_large = b.op("fcmp ogt", size, 2.0**28)
    logarithm = log1p(b, b.select(is_large, size, excess))
    return b.select(is_large, b.op("fadd", logarithm, math.log(2)), logarithm)


def asinh(b: Builder, x: Value) -> Value:
    size, square = b.intrinsic("fabs", x), b.op("fmul", x, x)
    root = b.intrinsic("sqrt", b.op("fadd", square, 1))
    excess = b.op("fadd", size, b.op("fdiv", square, b.op("fadd", root, 1)))
    return b.intrinsic("copysign", _area(b, size, excess), x)


def acosh(b: Builder, x: Value) -> Value:
    above = b.op("fsub", x, 1)
    excess = b.op("fadd", above, b.intrinsic("sqrt", b.op("fmul", above, b.op("fadd", x, 1))))
    return b.select(b.op("fcmp olt", x, 1), math.nan, _area(b, x, excess))


def atanh(b: Builder, x: Value) -> Value:
    size = b.intrinsic("fabs", x)
    excess = b.op("fdiv", b.op("fadd", size, size), b.op("fsub", 1, size))
    return b.intrinsic("copysign", b.op("fmul", log1p(b, excess), 0.5), x)
