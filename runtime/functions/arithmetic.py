"""Elementwise functions, and the matrix product."""

from collections.abc import Callable
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import Dim
from msir.runtime.compat import weakens_scalars
from msir.runtime.functions import promotion
from msir.runtime.functions.shortcuts import skips_promotion
from msir.runtime.tensor import Tensor, dispatch

Binary = Callable[[Any, Any], Tensor]
Unary = Callable[[Any], Tensor]


def _binary(operator: type[ge.Operator]) -> Binary:
    def function(input: Any, other: Any) -> Tensor:
        return dispatch.apply(operator, *promotion.promote(input, other))

    function.__doc__ = operator.__doc__
    return skips_promotion(operator)(function)


def _comparison(operator: type[ge.Operator]) -> Binary:
    def function(input: Any, other: Any) -> Tensor:
        operands = promotion.promote(
            _widened_to_compare(input, other), _widened_to_compare(other, input)
        )
        return dispatch.apply(operator, *operands)

    function.__doc__ = operator.__doc__
    return skips_promotion(operator)(function)


def _widened_to_compare(x: Any, other: Any) -> Any:
    """An int that is compared with a Tensor must not wrap around to fit its dtype."""
    if (
        isinstance(x, Tensor)
        and x.dtype.is_integer
        and x.dtype.bits < 64
        and promotion.weak_dtype(other) is t.I64
    ):
        least, greatest = x.dtype.limits
        if type(other) is Dim or not (isinstance(other, int) and least <= other <= greatest):
            return x.astype(t.I64)
    return x


def of_floats(operator: type[ge.Operator]) -> Unary:
    def function(input: Any) -> Tensor:
        return dispatch.apply(operator, promotion.to_float(promotion.as_tensor(input)))

    function.__doc__ = operator.__doc__
    return function


def _unary(operator: type[ge.Operator], keeps_integers: bool = False) -> Unary:
    def function(input: Any) -> Tensor:
        x = promotion.as_tensor(input)
        if keeps_integers and not x.dtype.is_inexact:
            return x.copy()
        return dispatch.apply(operator, x)

    function.__doc__ = operator.__doc__
    return function


add = _binary(ge.Add)
sub = _binary(ge.Sub)
floor_divide = _binary(ge.FloorDiv)
remainder = _binary(ge.FloorMod)
fmod = _binary(ge.Mod)
maximum = _binary(ge.Maximum)
minimum = _binary(ge.Minimum)
bitwise_and = _binary(ge.BitwiseAnd)
bitwise_or = _binary(ge.BitwiseOr)
bitwise_xor = _binary(ge.BitwiseXor)
bitwise_left_shift = _binary(ge.LeftShift)
bitwise_right_shift = _binary(ge.RightShift)
equal = _comparison(ge.Equal)
not_equal = _comparison(ge.NotEqual)
less = _comparison(ge.Less)
less_equal = _comparison(ge.LessEqual)
greater = _comparison(ge.Greater)
greater_equal = _comparison(ge.GreaterEqual)
neg = _unary(ge.Neg)
abs = _unary(ge.Abs)
sign = _unary(ge.Sign)
relu = _unary(ge.Relu)
floor = _unary(ge.Floor, keeps_integers=True)
ceil = _unary(ge.Ceil, keeps_integers=True)
round = _unary(ge.Round, keeps_integers=True)
sqrt = of_floats(ge.Sqrt)
exp = of_floats(ge.Exp)
expm1 = of_floats(ge.Expm1)
log = of_floats(ge.Log)
log1p = of_floats(ge.Log1p)
sin = of_floats(ge.Sin)
cos = of_floats(ge.Cos)
tanh = of_floats(ge.Tanh)
erf = of_floats(ge.Erf)
sigmoid = of_floats(ge.Sigmoid)


@skips_promotion(ge.Mul)
def product(input: Any, other: Any) -> Tensor:
    return dispatch.apply(ge.Mul, *promotion.promote(*promotion.weakened(input, other)))


@weakens_scalars
def mul(input: Any, other: Any) -> Tensor:
    """`input * other`."""
    return product(input, other)


@skips_promotion(ge.RealDiv, "float")
def div(input: Any, other: Any) -> Tensor:
    """`input / other`, which is float32 for integers."""
    if isinstance(input, Tensor) and promotion.weak_dtype(other):
        input = promotion.to_float(input)
    elif isinstance(other, Tensor) and promotion.weak_dtype(input):
        other = promotion.to_float(other)
    elif isinstance(input, Tensor) and input.dtype.is_inexact:
        input, other = promotion.weakened(input, other)
    return dispatch.apply(ge.RealDiv, *map(promotion.to_float, promotion.promote(input, other)))


def pow(input: Any, exponent: Any) -> Tensor:
    base, power = promotion.promote(input, exponent)
    if isinstance(exponent, int | float) and exponent == 2:
        return base * base
    return dispatch.apply(ge.Pow, base, power)


def square(input: Tensor) -> Tensor:
    return input * input


def logical_not(input: Any) -> Tensor:
    return dispatch.apply(ge.LogicalNot, promotion.as_tensor(input, t.BOOL))


def logical_and(input: Any, other: Any) -> Tensor:
    return promotion.as_tensor(input, t.BOOL) & promotion.as_tensor(other, t.BOOL)


def logical_or(input: Any, other: Any) -> Tensor:
    return promotion.as_tensor(input, t.BOOL) | promotion.as_tensor(other, t.BOOL)


def where(condition: Any, input: Any, other: Any) -> Tensor:
    choices = promotion.promote(input, other)
    return dispatch.apply(ge.SelectV2, promotion.as_tensor(condition), *choices)


def truth(x: Tensor) -> Tensor:
    """Whether a Tensor counts as true, as a Bool scalar."""
    if x.size != 1:
        raise ValueError(
            f"the truth value of a Tensor of shape {x.shape} is ambiguous; use .any() or .all()"
        )
    return promotion.cast(x.reshape(()) if x.ndim else x, t.BOOL)


def matmul(input: Any, other: Any) -> Tensor:
    """NumPy's `matmul`: a vector counts as a row on the left, and as a column on the right."""
    a, b = promotion.promote(input, other)
    if len(a.shape) == 2 == len(b.shape):
        return dispatch.apply(ge.MatMul, a, b)
    left = a.reshape(1, a.size) if a.ndim == 1 else a
    right = b.reshape(b.size, 1) if b.ndim == 1 else b
    operator = ge.MatMul if max(left.ndim, right.ndim) <= 2 else ge.BatchMatMul
    product = dispatch.apply(operator, left, right)
    *shape, rows, columns = product.shape
    if a.ndim > 1:
        shape.append(rows)
    if b.ndim > 1:
        shape.append(columns)
    return product if tuple(shape) == product.shape else product.reshape(shape)
