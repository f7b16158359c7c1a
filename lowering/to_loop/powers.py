"""Strength reduction of a power whose exponent is a small constant, such as `x ** 3`."""

from math import inf

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects.dtypes import spec_of
from msir.lowering.ge_passes.peephole import uniform
from msir.lowering.to_loop.expressions import Expression, Site

_ROUNDINGS = {0.5: 1, -1: 1, 3: 2, 1.5: 2, -0.5: 2, -2: 2, 4: 3, 2.5: 3, -1.5: 3, -3: 3}
"""How often the steps for each exponent round. Each rounding adds up to 1 ULP."""


def reducible_exponent(value: SSAValue) -> float | None:
    dtype, constant = spec_of(value.type).dtype, uniform(value)
    if constant is None or not dtype.is_float:
        return None
    is_accurate = _ROUNDINGS.get(float(constant), inf) <= (2 if dtype is t.F64 else 3)
    return float(constant) if is_accurate else None


def reduced_power(site: Site, base: Expression, exponent: float) -> Expression:
    """Each step moves the same way, so none overflows or underflows unless the result does."""
    x = site.cast(base, t.F64 if base.dtype is t.F64 else t.F32)
    whole, half = divmod(abs(exponent), 1)
    if half:
        # Unlike `sqrt`, `pow` ignores the sign of a zero and of an infinity.
        zero, lowest, highest = (site.literal(value, x.dtype) for value in (0, -inf, inf))
        x = site.select(site.apply("equal", x, lowest), highest, site.apply("add", x, zero))
    factors = [x] * int(whole)
    if half:
        factors.insert(0, site.apply("sqrt", x))
    power = factors.pop(0) if exponent > 0 else site.literal(1, x.dtype)
    for factor in factors:
        power = site.apply("mul" if exponent > 0 else "div", power, factor)
    return site.cast(power, base.dtype)
