"""Elementwise comparisons, predicates and logic."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import TensorT


class ComparisonMethods(Generic[TensorT]):
    def allclose(
        self, other: TensorT, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
    ) -> Any:
        return implementations["allclose"](self, other, rtol, atol, equal_nan)

    def approximate_equal(self, y: TensorT, tolerance: Any = 1e-5) -> TensorT:
        return implementations["approximate_equal"](self, y, tolerance)

    def eq(self, other: Any) -> TensorT:
        return implementations["eq"](self, other)

    def equal(self, other: Any) -> TensorT:
        """Elementwise equality."""
        return implementations["equal"](self, other)

    def ge(self, other: Any) -> TensorT:
        return implementations["ge"](self, other)

    def greater(self, other: Any) -> TensorT:
        return implementations["greater"](self, other)

    def greater_equal(self, other: Any) -> TensorT:
        return implementations["greater_equal"](self, other)

    def gt(self, other: Any) -> TensorT:
        return implementations["gt"](self, other)

    def isclose(
        self, other: TensorT, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
    ) -> TensorT:
        return implementations["isclose"](self, other, rtol, atol, equal_nan)

    def isfinite(self) -> TensorT:
        return implementations["isfinite"](self)

    def isinf(self) -> TensorT:
        return implementations["isinf"](self)

    def isnan(self) -> TensorT:
        return implementations["isnan"](self)

    def isneginf(self) -> TensorT:
        return implementations["isneginf"](self)

    def isposinf(self) -> TensorT:
        return implementations["isposinf"](self)

    def le(self, other: Any) -> TensorT:
        return implementations["le"](self, other)

    def less(self, other: Any) -> TensorT:
        return implementations["less"](self, other)

    def less_equal(self, other: Any) -> TensorT:
        return implementations["less_equal"](self, other)

    def logical_and(self, other: Any) -> TensorT:
        return implementations["logical_and"](self, other)

    def logical_not(self) -> TensorT:
        return implementations["logical_not"](self)

    def logical_or(self, other: Any) -> TensorT:
        return implementations["logical_or"](self, other)

    def logical_xor(self, other: Any) -> TensorT:
        return implementations["logical_xor"](self, other)

    def lt(self, other: Any) -> TensorT:
        return implementations["lt"](self, other)

    def ne(self, other: Any) -> TensorT:
        return implementations["ne"](self, other)

    def not_equal(self, other: Any) -> TensorT:
        return implementations["not_equal"](self, other)

    def signbit(self) -> TensorT:
        return implementations["signbit"](self)
