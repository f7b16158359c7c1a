"""Elementwise comparisons, predicates and logic."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import TensorT
from msir.runtime.tensor.spelling import also_called


class ComparisonMethods(Generic[TensorT]):
    def allclose(
        self, other: TensorT, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
    ) -> Any:
        return implementations["allclose"](self, other, rtol, atol, equal_nan)

    @also_called(y="other")
    def approximate_equal(x, y: TensorT, tolerance: Any = 1e-5) -> TensorT:
        return implementations["approximate_equal"](x, y, tolerance)

    def eq(input, other: Any) -> TensorT:
        return implementations["eq"](input, other)

    def equal(input, other: Any) -> TensorT:
        """Elementwise equality."""
        return implementations["equal"](input, other)

    def ge(input, other: Any) -> TensorT:
        return implementations["ge"](input, other)

    def greater(input, other: Any) -> TensorT:
        return implementations["greater"](input, other)

    def greater_equal(input, other: Any) -> TensorT:
        return implementations["greater_equal"](input, other)

    def gt(input, other: Any) -> TensorT:
        return implementations["gt"](input, other)

    @also_called(other="x2")
    def isclose(
        input, other: TensorT, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
    ) -> TensorT:
        return implementations["isclose"](input, other, rtol, atol, equal_nan)

    def isfinite(input) -> TensorT:
        return implementations["isfinite"](input)

    def isinf(input) -> TensorT:
        return implementations["isinf"](input)

    def isnan(input) -> TensorT:
        return implementations["isnan"](input)

    def isneginf(input) -> TensorT:
        return implementations["isneginf"](input)

    def isposinf(input) -> TensorT:
        return implementations["isposinf"](input)

    def le(input, other: Any) -> TensorT:
        return implementations["le"](input, other)

    def less(input, other: Any) -> TensorT:
        return implementations["less"](input, other)

    def less_equal(input, other: Any) -> TensorT:
        return implementations["less_equal"](input, other)

    def logical_and(input, other: Any) -> TensorT:
        return implementations["logical_and"](input, other)

    def logical_not(input) -> TensorT:
        return implementations["logical_not"](input)

    def logical_or(input, other: Any) -> TensorT:
        return implementations["logical_or"](input, other)

    def logical_xor(input, other: Any) -> TensorT:
        return implementations["logical_xor"](input, other)

    def lt(input, other: Any) -> TensorT:
        return implementations["lt"](input, other)

    def ne(input, other: Any) -> TensorT:
        return implementations["ne"](input, other)

    def not_equal(input, other: Any) -> TensorT:
        return implementations["not_equal"](input, other)

    def signbit(input) -> TensorT:
        return implementations["signbit"](input)
