"""Python numbers whose value is only known when the graph runs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import BOOL, F64, I64, DType
from msir.dialects.symbolic import Dim
from msir.runtime.tensor import Tensor, control, dispatch, extents, is_constant, wrap
from msir.runtime.tensor.core import not_constant

DTYPES: dict[type, DType] = {bool: BOOL, int: I64, float: F64}

# This is just under 2**63, so a float estimate below it proves that the int does not overflow.
_SAFE_MAGNITUDE = 9.2233720368547e18
_OVERFLOW = "an int left the 64 bits that it has at run time"


def _operator(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def method(self: Number, other: Any, reflected: bool = False) -> Any:
        if isinstance(other, np.generic | np.ndarray | complex):
            raise not_constant(f"arithmetic with {type(other).__name__}")
        if not isinstance(other, Number | int | float):
            return NotImplemented
        return _compute(function, *((other, self) if reflected else (self, other)))

    return method, lambda self, other: method(self, other, reflected=True)


class Number:
    """A bool, an int or a float that follows Python's rules, and is weakly typed beside a Tensor.

    An int has 64 bits, and leaving them is an OverflowError.
    """

    __array_priority__ = 1000
    _kind: type | None = None
    """The type that the program sees, where that may be one of NumPy's."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv)
    __mod__, __rmod__ = _operator(operator.mod)
    __pow__, __rpow__ = _operator(operator.pow)
    __and__, __rand__ = _operator(operator.and_)
    __or__, __ror__ = _operator(operator.or_)
    __xor__, __rxor__ = _operator(operator.xor)
    __lshift__, __rlshift__ = _operator(operator.lshift)
    __rshift__, __rrshift__ = _operator(operator.rshift)
    __lt__, __gt__ = _operator(operator.lt)
    __le__, __ge__ = _operator(operator.le)
    __eq__ = _operator(operator.eq)[0]
    __ne__ = _operator(operator.ne)[0]

    def __pos__(self) -> Any:
        return self * 1

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        if kind_of(self) is float:
            raise TypeError("bad operand type for unary ~: 'float'")
        return Number(-1 - as_scalar(self, I64))

    def __abs__(self) -> Number:
        return Number(abs(self._tensor) if kind_of(self) is float else abs((-self)._tensor))

    def __round__(self, ndigits: Any = None) -> Any:
        if ndigits is not None:
            raise not_constant("round() to a number of digits")
        return convert(Number(round(self._tensor)), int)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise not_constant(f"this use of a Python {kind_of(self).__name__}")

    __bool__ = __index__ = __int__ = __float__ = __array__ = _refuse
    __hash__ = __repr__ = __str__ = __format__ = _refuse


def kind_of(value: Any) -> type:
    """The Python type of a number, constant or not."""
    if isinstance(value, Number):
        return next(kind for kind, dtype in DTYPES.items() if dtype is value._tensor.dtype)
    return next(kind for kind in DTYPES if isinstance(value, kind))


def as_scalar(value: Any, dtype: DType | None = None) -> Tensor:
    """A number as a Tensor of rank 0 that holds it exactly, or else in `dtype`."""
    dtype = dtype or DTYPES[kind_of(value)]
    if isinstance(value, Number):
        return value._tensor.astype(dtype)
    if type(value) is Dim:
        return extents.tensor_of(value).astype(dtype)
    if dtype is I64 and not -(2**63) <= value < 2**63:
        raise refusal(
            OverflowError(f"{value} does not fit in the 64 bits that an int has at run time")
        )
    return wrap(np.array(value, dtype.numpy))


def from_tensor(tensor: Tensor) -> Any:
    """The one element of a Tensor, as a Python number."""
    known = extents.known_elements(tensor)
    if known is not None and known.dtype == object and known.size == 1:
        return known.item()
    if tensor.size != 1 or is_constant(tensor) or tensor.dtype.kind == "complex":
        return tensor._scalar("a conversion to a number")
    if tensor.dtype.kind == "unsigned" and tensor.dtype.bits == 64:
        control.check(tensor.astype(I64) >= 0, OverflowError, _OVERFLOW)
    if tensor.dtype is BOOL:
        return Number(tensor.reshape(()))
    return Number(tensor.reshape(()).astype(I64 if tensor.dtype.is_integer else F64))


def convert(value: Any, kind: type) -> Any:
    """`kind(value)`, for a Tensor or a number."""
    value = from_tensor(value) if isinstance(value, Tensor) else value
    if type(value) is Dim and kind is not bool:
        return value if kind is int else Number(as_scalar(value, F64))
    if not isinstance(value, Number):
        return kind(value)
    tensor = value._tensor
    if kind is int and tensor.dtype is F64:
        control.check(tensor == tensor, ValueError, "cannot convert float NaN to integer")
        _check_range(tensor)
    return from_tensor(tensor.astype(DTYPES[kind]))


def _check_range(estimate: Tensor) -> None:
    control.check(abs(estimate) < _SAFE_MAGNITUDE, OverflowError, _OVERFLOW)


def _compute(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    kinds = {kind_of(left), kind_of(right)}
    bitwise = function in (operator.and_, operator.or_, operator.xor)
    shift = function in (operator.lshift, operator.rshift)
    if float in kinds and (bitwise or shift):
        raise TypeError(f"unsupported operand type for {function.__name__.rstrip('_')}: 'float'")
    negative_power = function is operator.pow and not isinstance(right, Number) and right < 0
    if float in kinds or function is operator.truediv or negative_power:
        dtype = F64
    else:
        dtype = BOOL if bitwise and kinds == {bool} else I64
    a, b = as_scalar(left, dtype), as_scalar(right, dtype)
    if function in (operator.truediv, operator.floordiv, operator.mod):
        control.check(b != 0, ZeroDivisionError, "division by zero")
    if shift:
        control.check(b >= 0, ValueError, "negative shift count")
    result = function(a, b)
    if function is operator.pow:
        _check_power(a, b, result)
    if dtype is I64 and function is operator.lshift:
        control.check((result >> b) == a, OverflowError, _OVERFLOW)
    elif dtype is I64 and _can_overflow(function, right):
        _check_range(function(a.astype(F64), b.astype(F64)))
    return from_tensor(result)


def _can_overflow(function: Callable[[Any, Any], Any], right: Any) -> bool:
    if function is operator.floordiv:
        return isinstance(right, Number) or right == -1
    return function in (operator.add, operator.sub, operator.mul, operator.pow)


def _check_power(base: Tensor, exponent: Tensor, result: Tensor) -> None:
    if base.dtype is I64:
        control.check(
            exponent >= 0,
            ValueError,
            "an int to a negative power is a float; make the base a float",
        )
        return
    finite = (abs(base) < np.inf) & (abs(exponent) < np.inf)
    control.check(
        ~finite | (base != 0) | (exponent >= 0),
        ZeroDivisionError,
        "0.0 cannot be raised to a negative power",
    )
    whole = dispatch.apply(ge.Floor, exponent) == exponent
    control.check(
        ~finite | (base >= 0) | whole,
        ValueError,
        "a negative number to a fractional power is complex",
    )
    control.check(
        ~finite | (abs(result) < np.inf), OverflowError, "the power is too large for a float"
    )
