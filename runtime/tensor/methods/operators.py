"""Python's operators. A binary one returns NotImplemented for an operand that is not numeric."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.runtime.binding import implementations
from msir.runtime.compat import weakens_scalars
from msir.runtime.tensor.methods import TensorT


class OperatorMethods(Generic[TensorT]):
    def __add__(self, other: Any) -> TensorT:
        return implementations["__add__"](self, other)

    def __radd__(self, other: Any) -> TensorT:
        return implementations["__radd__"](self, other)

    def __sub__(self, other: Any) -> TensorT:
        return implementations["__sub__"](self, other)

    def __rsub__(self, other: Any) -> TensorT:
        return implementations["__rsub__"](self, other)

    @weakens_scalars
    def __mul__(self, other: Any) -> TensorT:
        return implementations["__mul__"](self, other)

    @weakens_scalars
    def __rmul__(self, other: Any) -> TensorT:
        return implementations["__rmul__"](self, other)

    @weakens_scalars
    def __truediv__(self, other: Any) -> TensorT:
        return implementations["__truediv__"](self, other)

    @weakens_scalars
    def __rtruediv__(self, other: Any) -> TensorT:
        return implementations["__rtruediv__"](self, other)

    def __floordiv__(self, other: Any) -> TensorT:
        return implementations["__floordiv__"](self, other)

    def __rfloordiv__(self, other: Any) -> TensorT:
        return implementations["__rfloordiv__"](self, other)

    def __mod__(self, other: Any) -> TensorT:
        return implementations["__mod__"](self, other)

    def __rmod__(self, other: Any) -> TensorT:
        return implementations["__rmod__"](self, other)

    def __pow__(self, other: Any) -> TensorT:
        return implementations["__pow__"](self, other)

    def __rpow__(self, other: Any) -> TensorT:
        return implementations["__rpow__"](self, other)

    def __matmul__(self, other: Any) -> TensorT:
        return implementations["__matmul__"](self, other)

    def __rmatmul__(self, other: Any) -> TensorT:
        return implementations["__rmatmul__"](self, other)

    def __and__(self, other: Any) -> TensorT:
        return implementations["__and__"](self, other)

    def __rand__(self, other: Any) -> TensorT:
        return implementations["__rand__"](self, other)

    def __or__(self, other: Any) -> TensorT:
        return implementations["__or__"](self, other)

    def __ror__(self, other: Any) -> TensorT:
        return implementations["__ror__"](self, other)

    def __xor__(self, other: Any) -> TensorT:
        return implementations["__xor__"](self, other)

    def __rxor__(self, other: Any) -> TensorT:
        return implementations["__rxor__"](self, other)

    def __lshift__(self, other: Any) -> TensorT:
        return implementations["__lshift__"](self, other)

    def __rlshift__(self, other: Any) -> TensorT:
        return implementations["__rlshift__"](self, other)

    def __rshift__(self, other: Any) -> TensorT:
        return implementations["__rshift__"](self, other)

    def __rrshift__(self, other: Any) -> TensorT:
        return implementations["__rrshift__"](self, other)

    def __lt__(self, other: Any) -> TensorT:
        return implementations["__lt__"](self, other)

    def __le__(self, other: Any) -> TensorT:
        return implementations["__le__"](self, other)

    def __gt__(self, other: Any) -> TensorT:
        return implementations["__gt__"](self, other)

    def __ge__(self, other: Any) -> TensorT:
        return implementations["__ge__"](self, other)

    def __eq__(self, other: object) -> TensorT:  # type: ignore[override]
        return implementations["__eq__"](self, other)

    def __ne__(self, other: object) -> TensorT:  # type: ignore[override]
        return implementations["__ne__"](self, other)

    def __neg__(self) -> TensorT:
        return implementations["__neg__"](self)

    def __invert__(self) -> TensorT:
        return implementations["__invert__"](self)

    def __abs__(self) -> TensorT:
        return implementations["__abs__"](self)

    def __round__(self, ndigits: None = None) -> TensorT:
        return implementations["__round__"](self, ndigits)

    def __bool__(self) -> bool:
        return implementations["__bool__"](self)
