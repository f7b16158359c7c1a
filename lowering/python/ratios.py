"""Floats that are a ratio of symbolic integers, so that `int(h * 0.5)` can stay symbolic.

Python rounds each float operation, and `int(90 * 0.7)` is 62. So a Ratio records how the float that
Python computes relates to the exact quotient, and gives no answer where rounding could change it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

from msir.dialects.symbolic import Dim, ceil_div, estimate, polynomial_of

_LARGEST_DENOMINATOR = 10_000
_LARGEST_NUMERATOR = 1 << 44
"""Below this, all the rounding errors together are less than half a unit of the numerator."""
_HARMLESS = Fraction(1, 1 << 54)
"""A product with a relative error of at most this is rounded to its true value, if that is a float."""


class Accuracy(IntEnum):
    NEAR = 0
    """The float is less than half a unit of the numerator away from the quotient."""
    EXACT_AT_HALVES = 1
    """Also, it equals the quotient wherever that is a multiple of one half."""
    EXACT = 2


class Ratio(NamedTuple):
    numerator: int
    denominator: int
    accuracy: Accuracy
    extents: tuple[int, ...]
    weight: int
    """No term so far exceeds this times the largest of `extents`. Each operation doubles it."""


def ratio_of(value: Any) -> Ratio | None:
    """For an extent, and for a constant that is the float nearest to a simple fraction."""
    if type(value) is Dim:
        return Ratio(value, 1, Accuracy.EXACT, (value,), 1)
    if not (isinstance(value, int) or math.isfinite(value)) or abs(value) > _LARGEST_NUMERATOR:
        return None
    simple = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    p, q = simple.as_integer_ratio()
    accuracy = Accuracy.EXACT if simple == value else Accuracy.NEAR
    return Ratio(p, q, accuracy, (), max(abs(p), q)) if p / q == value else None


def combined(function: Callable[[Any, Any], Any], a: Ratio, b: Ratio) -> Ratio | None:
    """The sum or the difference of two Ratios, and None for any other function."""
    if function not in (operator.add, operator.sub):
        return None
    worse, better = sorted((a, b), key=lambda ratio: ratio.accuracy)
    is_kept = better.accuracy is Accuracy.EXACT and (
        worse.accuracy is Accuracy.EXACT or better.denominator <= 2
    )
    return Ratio(
        function(a.numerator * b.denominator, b.numerator * a.denominator),
        a.denominator * b.denominator,
        worse.accuracy if is_kept else Accuracy.NEAR,
        a.extents + b.extents,
        2 * (a.weight * b.denominator + b.weight * a.denominator),
    )


def scaled(a: Ratio, constant: float, power: int) -> Ratio | None:
    """`a * constant` if `power` is 1, and `a / constant` if it is -1."""
    if not constant or (b := ratio_of(constant)) is None:
        return None
    factor = Fraction(b.numerator, b.denominator) ** power
    error = abs(Fraction(constant) ** power / factor - 1)
    p, q = factor.as_integer_ratio()
    if a.accuracy is Accuracy.EXACT and error <= _HARMLESS:
        accuracy = Accuracy.EXACT if not error and q.bit_count() == 1 else Accuracy.EXACT_AT_HALVES
    else:
        is_kept = not error and abs(p) == 1
        accuracy = a.accuracy if is_kept else Accuracy.NEAR
    return Ratio(a.numerator * p, a.denominator * q, accuracy, a.extents, 2 * a.weight * b.weight)


def assume_within(extent: int, limit: int) -> bool:
    """Whether `abs(extent) <= limit`. A True is guarded, and `explain` leaves that guard out."""
    if type(extent) is not Dim:
        return abs(extent) <= limit
    if abs(extent.env.facts.at_hints(extent.polynomial)) > limit or abs(estimate(extent)) > limit:
        return False
    for gap in (limit - extent, limit + extent):
        extent.env.facts.assume(polynomial_of(gap))
    return True


def _is_small(ratio: Ratio) -> bool:
    limit = _LARGEST_NUMERATOR // ratio.weight
    return limit > 0 and all(assume_within(extent, limit) for extent in ratio.extents)


def rounded(ratio: Ratio, function: Callable[[float], int]) -> int | None:
    """`int`, `round`, or `math`'s `floor`, `ceil` or `trunc` of the float, if that is certain."""
    n, d = ratio.numerator, ratio.denominator
    if not _is_small(ratio):
        return None
    to_next_step = (2 * n + d) % (2 * d) if function is round else n % d
    if ratio.accuracy is Accuracy.NEAR and to_next_step == 0:
        return None
    if function is round:
        # The two terms step up at alternate halves, which takes each tie to the even side.
        return (2 * n + d) // (4 * d) + ceil_div(2 * n - d, 4 * d)
    is_floor = function is math.floor or (function is not math.ceil and n >= 0)
    return n // d if is_floor else ceil_div(n, d)


def compared(function: Callable[[Any, Any], bool], a: Ratio, b: Ratio) -> bool | None:
    gap = combined(operator.sub, a, b)
    if gap is None or not _is_small(gap) or (gap.accuracy is Accuracy.NEAR and gap.numerator == 0):
        return None
    return function(gap.numerator, 0)
