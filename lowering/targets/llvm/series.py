"""The steps from which inline functions are built. LLVM would call those lane by lane."""

from collections.abc import Sequence

from msir.lowering.targets.llvm.builder import Builder, Operand, Value

ROUNDER = 1.5 * 2**23
"""Adding this leaves the nearest integer in the low bits of a float32."""


def bits_of(b: Builder, x: Value) -> Value:
    return b.convert("bitcast", x, "i32" if x.element == "float" else "i64")


def float_of(b: Builder, bits: Value) -> Value:
    return b.convert("bitcast", bits, "float" if bits.element == "i32" else "double")


def fma(b: Builder, x: Operand, y: Operand, z: Operand) -> Value:
    return b.intrinsic("fmuladd", x, y, z)


def polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total = fma(b, x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(b, total, x, coefficient)
    return total


def at_most(b: Builder, x: Value, bound: float) -> Value:
    """NaN stays."""
    return b.select(b.op("fcmp olt", bound, x), bound, x)


def at_least(b: Builder, x: Value, bound: float) -> Value:
    return b.select(b.op("fcmp ogt", bound, x), bound, x)


def wide(b: Builder, x: Value) -> Value:
    return b.convert("fpext", x, "double")


def unless_huge(b: Builder, function: str, x: Value, limit: float, inline: Value) -> Value:
    """Beyond `limit`, reducing the argument takes more digits of pi than `inline` has."""
    is_huge = b.op("fcmp ugt", b.intrinsic("fabs", x), limit)
    return b.choose(
        b.any(is_huge), lambda: b.select(is_huge, b.each_lane(function, x), inline), lambda: inline
    )
