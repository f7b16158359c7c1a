"""Elementwise arithmetic."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.runtime.binding import implementations
from msir.runtime.compat import weakens_scalars
from msir.runtime.tensor.methods import TensorT
from msir.runtime.tensor.spelling import also_called


class ArithmeticMethods(Generic[TensorT]):
    def abs(self) -> TensorT:
        return implementations["abs"](self)

    def absolute(input) -> TensorT:
        return implementations["absolute"](input)

    def acos(input) -> TensorT:
        return implementations["acos"](input)

    def acosh(input) -> TensorT:
        return implementations["acosh"](input)

    def add(self, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self + alpha * other`."""
        return implementations["add"](self, other, alpha=alpha)

    def addcdiv(input, tensor1: TensorT, tensor2: TensorT, value: Any = 1) -> TensorT:
        """`self + value * tensor1 / tensor2`."""
        return implementations["addcdiv"](input, tensor1, tensor2, value)

    def addcmul(input, tensor1: TensorT, tensor2: TensorT, value: Any = 1) -> TensorT:
        """`self + value * tensor1 * tensor2`."""
        return implementations["addcmul"](input, tensor1, tensor2, value)

    def angle(self) -> TensorT:
        return implementations["angle"](self)

    def arccos(input) -> TensorT:
        return implementations["arccos"](input)

    def arccosh(input) -> TensorT:
        return implementations["arccosh"](input)

    def arcsin(x) -> TensorT:
        return implementations["arcsin"](x)

    def arcsinh(input) -> TensorT:
        return implementations["arcsinh"](input)

    def arctan(input) -> TensorT:
        return implementations["arctan"](input)

    def arctan2(input, other: Any) -> TensorT:
        return implementations["arctan2"](input, other)

    def arctanh(input) -> TensorT:
        return implementations["arctanh"](input)

    def asin(input) -> TensorT:
        return implementations["asin"](input)

    def asinh(input) -> TensorT:
        return implementations["asinh"](input)

    def atan(input) -> TensorT:
        return implementations["atan"](input)

    def atan2(input, other: Any) -> TensorT:
        return implementations["atan2"](input, other)

    def atanh(input) -> TensorT:
        return implementations["atanh"](input)

    def bitwise_and(input, other: Any) -> TensorT:
        return implementations["bitwise_and"](input, other)

    def bitwise_left_shift(input, other: Any) -> TensorT:
        return implementations["bitwise_left_shift"](input, other)

    def bitwise_not(x) -> TensorT:
        """Every bit flipped."""
        return implementations["bitwise_not"](x)

    def bitwise_or(input, other: Any) -> TensorT:
        return implementations["bitwise_or"](input, other)

    def bitwise_right_shift(input, other: Any) -> TensorT:
        return implementations["bitwise_right_shift"](input, other)

    def bitwise_xor(input, other: Any) -> TensorT:
        return implementations["bitwise_xor"](input, other)

    def ceil(input) -> TensorT:
        return implementations["ceil"](input)

    def clamp(input, min: Any = None, max: Any = None) -> TensorT:
        """An element that equals a bound keeps all of its gradient."""
        return implementations["clamp"](input, min, max)

    def clip(input, min: Any = None, max: Any = None) -> TensorT:
        """An element that equals a bound keeps all of its gradient."""
        return implementations["clip"](input, min, max)

    def conj(self) -> TensorT:
        return implementations["conj"](self)

    def copysign(x, other: Any) -> TensorT:
        return implementations["copysign"](x, other)

    def cos(input) -> TensorT:
        return implementations["cos"](input)

    def cosh(input) -> TensorT:
        return implementations["cosh"](input)

    def deg2rad(x) -> TensorT:
        return implementations["deg2rad"](x)

    @weakens_scalars
    def div(input, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        """Without a `rounding_mode`, the quotient of integers is float32."""
        return implementations["div"](input, other, rounding_mode=rounding_mode)

    @weakens_scalars
    def divide(input, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        """Without a `rounding_mode`, the quotient of integers is float32."""
        return implementations["divide"](input, other, rounding_mode=rounding_mode)

    def erf(input) -> TensorT:
        return implementations["erf"](input)

    def erfc(input) -> TensorT:
        return implementations["erfc"](input)

    def erfinv(self) -> TensorT:
        return implementations["erfinv"](self)

    def exp(input) -> TensorT:
        return implementations["exp"](input)

    def expm1(input) -> TensorT:
        return implementations["expm1"](input)

    def float_power(self, other: Any) -> TensorT:
        """The power in float64."""
        return implementations["float_power"](self, other)

    def floor(input) -> TensorT:
        return implementations["floor"](input)

    def floor_divide(input, other: Any) -> TensorT:
        return implementations["floor_divide"](input, other)

    def fmax(input, other: TensorT) -> TensorT:
        """`maximum`, in which NaN loses to a number."""
        return implementations["fmax"](input, other)

    def fmin(input, other: TensorT) -> TensorT:
        return implementations["fmin"](input, other)

    def fmod(input, other: Any) -> TensorT:
        """The remainder, with the sign of `self`."""
        return implementations["fmod"](input, other)

    def frac(x) -> TensorT:
        return implementations["frac"](x)

    def hardshrink(input, lambd: Any = 0.5) -> TensorT:
        return implementations["hardshrink"](input, lambd)

    def heaviside(input, values: Any) -> TensorT:
        return implementations["heaviside"](input, values)

    def hypot(input, other: Any) -> TensorT:
        return implementations["hypot"](input, other)

    def imag(self) -> TensorT:
        return implementations["imag"](self)

    def inv(x) -> TensorT:
        """Unlike `reciprocal`, this keeps an integer dtype."""
        return implementations["inv"](x)

    def invert(x) -> TensorT:
        """Every bit flipped."""
        return implementations["invert"](x)

    def lerp(input, end: TensorT, weight: Any) -> TensorT:
        """`self + weight * (end - input)`."""
        return implementations["lerp"](input, end, weight)

    def log(input) -> TensorT:
        return implementations["log"](input)

    def log10(input) -> TensorT:
        return implementations["log10"](input)

    def log1p(input) -> TensorT:
        return implementations["log1p"](input)

    def log2(input) -> TensorT:
        return implementations["log2"](input)

    def logaddexp(input, other: Any) -> TensorT:
        return implementations["logaddexp"](input, other)

    def logaddexp2(input, other: Any) -> TensorT:
        return implementations["logaddexp2"](input, other)

    def logit(input, eps: float | None = None) -> TensorT:
        return implementations["logit"](input, eps)

    def maximum(input, other: Any) -> TensorT:
        return implementations["maximum"](input, other)

    def minimum(input, other: Any) -> TensorT:
        return implementations["minimum"](input, other)

    @weakens_scalars
    def mul(input, other: Any) -> TensorT:
        return implementations["mul"](input, other)

    @weakens_scalars
    @also_called(other="value")
    def multiply(input, other: Any) -> TensorT:
        return implementations["multiply"](input, other)

    def nan_to_num(input, nan: Any = None, posinf: Any = None, neginf: Any = None) -> TensorT:
        """By default NaN becomes 0, and infinities the largest finite numbers."""
        return implementations["nan_to_num"](input, nan, posinf, neginf)

    def neg(input) -> TensorT:
        return implementations["neg"](input)

    def negative(input) -> TensorT:
        return implementations["negative"](input)

    def positive(input) -> TensorT:
        return implementations["positive"](input)

    def pow(input, exponent: Any) -> TensorT:
        return implementations["pow"](input, exponent)

    def rad2deg(x) -> TensorT:
        return implementations["rad2deg"](x)

    def real(self) -> TensorT:
        return implementations["real"](self)

    def reciprocal(input) -> TensorT:
        return implementations["reciprocal"](input)

    @also_called(other="divisor")
    def remainder(input, other: Any) -> TensorT:
        """The remainder, with the sign of `other`."""
        return implementations["remainder"](input, other)

    def round(self, decimals: int = 0) -> TensorT:
        return implementations["round"](self, decimals)

    def rsqrt(input) -> TensorT:
        return implementations["rsqrt"](input)

    def sigmoid(input) -> TensorT:
        return implementations["sigmoid"](input)

    def sign(input) -> TensorT:
        return implementations["sign"](input)

    def sin(input) -> TensorT:
        return implementations["sin"](input)

    def sinc(input) -> TensorT:
        return implementations["sinc"](input)

    def sinh(input) -> TensorT:
        return implementations["sinh"](input)

    def soft_shrink(input, lambd: Any = 0.5) -> TensorT:
        return implementations["soft_shrink"](input, lambd)

    def sqrt(x) -> TensorT:
        return implementations["sqrt"](x)

    def square(input) -> TensorT:
        return implementations["square"](input)

    @also_called(other="y")
    def sub(input, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self - alpha * other`."""
        return implementations["sub"](input, other, alpha=alpha)

    def subtract(input, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self - alpha * other`."""
        return implementations["subtract"](input, other, alpha=alpha)

    def tan(input) -> TensorT:
        return implementations["tan"](input)

    def tanh(input) -> TensorT:
        return implementations["tanh"](input)

    @weakens_scalars
    @also_called(divisor="other")
    def true_divide(dividend, divisor: Any) -> TensorT:
        return implementations["true_divide"](dividend, divisor)

    def trunc(input) -> TensorT:
        return implementations["trunc"](input)

    def xdivy(x, y: Any) -> TensorT:
        """`self / y`, or 0 where `self` is 0."""
        return implementations["xdivy"](x, y)

    def xlogy(input, other: Any) -> TensorT:
        """`self * log(other)`, or 0 where `self` is 0."""
        return implementations["xlogy"](input, other)
