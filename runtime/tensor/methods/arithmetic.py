"""Elementwise arithmetic."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic

from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import TensorT


class ArithmeticMethods(Generic[TensorT]):
    def abs(self) -> TensorT:
        return implementations["abs"](self)

    def absolute(self) -> TensorT:
        return implementations["absolute"](self)

    def acos(self) -> TensorT:
        return implementations["acos"](self)

    def acosh(self) -> TensorT:
        return implementations["acosh"](self)

    def add(self, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self + alpha * other`."""
        return implementations["add"](self, other, alpha=alpha)

    def addcdiv(self, tensor1: TensorT, tensor2: TensorT, value: Any = 1) -> TensorT:
        """`self + value * tensor1 / tensor2`."""
        return implementations["addcdiv"](self, tensor1, tensor2, value)

    def addcmul(self, tensor1: TensorT, tensor2: TensorT, value: Any = 1) -> TensorT:
        """`self + value * tensor1 * tensor2`."""
        return implementations["addcmul"](self, tensor1, tensor2, value)

    def arccos(self) -> TensorT:
        return implementations["arccos"](self)

    def arccosh(self) -> TensorT:
        return implementations["arccosh"](self)

    def arcsin(self) -> TensorT:
        return implementations["arcsin"](self)

    def arcsinh(self) -> TensorT:
        return implementations["arcsinh"](self)

    def arctan(self) -> TensorT:
        return implementations["arctan"](self)

    def arctan2(self, other: Any) -> TensorT:
        return implementations["arctan2"](self, other)

    def arctanh(self) -> TensorT:
        return implementations["arctanh"](self)

    def asin(self) -> TensorT:
        return implementations["asin"](self)

    def asinh(self) -> TensorT:
        return implementations["asinh"](self)

    def atan(self) -> TensorT:
        return implementations["atan"](self)

    def atan2(self, other: Any) -> TensorT:
        return implementations["atan2"](self, other)

    def atanh(self) -> TensorT:
        return implementations["atanh"](self)

    def bitwise_and(self, other: Any) -> TensorT:
        return implementations["bitwise_and"](self, other)

    def bitwise_left_shift(self, other: Any) -> TensorT:
        return implementations["bitwise_left_shift"](self, other)

    def bitwise_not(self) -> TensorT:
        """Every bit flipped."""
        return implementations["bitwise_not"](self)

    def bitwise_or(self, other: Any) -> TensorT:
        return implementations["bitwise_or"](self, other)

    def bitwise_right_shift(self, other: Any) -> TensorT:
        return implementations["bitwise_right_shift"](self, other)

    def bitwise_xor(self, other: Any) -> TensorT:
        return implementations["bitwise_xor"](self, other)

    def ceil(self) -> TensorT:
        return implementations["ceil"](self)

    def clamp(self, min: Any = None, max: Any = None) -> TensorT:
        """An element that equals a bound keeps all of its gradient."""
        return implementations["clamp"](self, min, max)

    def clip(self, min: Any = None, max: Any = None) -> TensorT:
        """An element that equals a bound keeps all of its gradient."""
        return implementations["clip"](self, min, max)

    def copysign(self, other: Any) -> TensorT:
        return implementations["copysign"](self, other)

    def cos(self) -> TensorT:
        return implementations["cos"](self)

    def cosh(self) -> TensorT:
        return implementations["cosh"](self)

    def deg2rad(self) -> TensorT:
        return implementations["deg2rad"](self)

    def div(self, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        """Without a `rounding_mode`, the quotient of integers is float32."""
        return implementations["div"](self, other, rounding_mode=rounding_mode)

    def divide(self, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        """Without a `rounding_mode`, the quotient of integers is float32."""
        return implementations["divide"](self, other, rounding_mode=rounding_mode)

    def erf(self) -> TensorT:
        return implementations["erf"](self)

    def erfc(self) -> TensorT:
        return implementations["erfc"](self)

    def exp(self) -> TensorT:
        return implementations["exp"](self)

    def expm1(self) -> TensorT:
        return implementations["expm1"](self)

    def floor(self) -> TensorT:
        return implementations["floor"](self)

    def floor_divide(self, other: Any) -> TensorT:
        return implementations["floor_divide"](self, other)

    def fmax(self, other: TensorT) -> TensorT:
        """`maximum`, in which NaN loses to a number."""
        return implementations["fmax"](self, other)

    def fmin(self, other: TensorT) -> TensorT:
        return implementations["fmin"](self, other)

    def fmod(self, other: Any) -> TensorT:
        """The remainder, with the sign of `self`."""
        return implementations["fmod"](self, other)

    def frac(self) -> TensorT:
        return implementations["frac"](self)

    def hardshrink(self, lambd: Any = 0.5) -> TensorT:
        return implementations["hardshrink"](self, lambd)

    def heaviside(self, values: Any) -> TensorT:
        return implementations["heaviside"](self, values)

    def hypot(self, other: Any) -> TensorT:
        return implementations["hypot"](self, other)

    def inv(self) -> TensorT:
        """Unlike `reciprocal`, this keeps an integer dtype."""
        return implementations["inv"](self)

    def invert(self) -> TensorT:
        """Every bit flipped."""
        return implementations["invert"](self)

    def lerp(self, end: TensorT, weight: Any) -> TensorT:
        """`self + weight * (end - self)`."""
        return implementations["lerp"](self, end, weight)

    def log(self) -> TensorT:
        return implementations["log"](self)

    def log10(self) -> TensorT:
        return implementations["log10"](self)

    def log1p(self) -> TensorT:
        return implementations["log1p"](self)

    def log2(self) -> TensorT:
        return implementations["log2"](self)

    def logaddexp(self, other: Any) -> TensorT:
        return implementations["logaddexp"](self, other)

    def logaddexp2(self, other: Any) -> TensorT:
        return implementations["logaddexp2"](self, other)

    def logit(self, eps: float | None = None) -> TensorT:
        return implementations["logit"](self, eps)

    def maximum(self, other: Any) -> TensorT:
        return implementations["maximum"](self, other)

    def minimum(self, other: Any) -> TensorT:
        return implementations["minimum"](self, other)

    def mul(self, other: Any) -> TensorT:
        return implementations["mul"](self, other)

    def multiply(self, other: Any) -> TensorT:
        return implementations["multiply"](self, other)

    def nan_to_num(self, nan: Any = None, posinf: Any = None, neginf: Any = None) -> TensorT:
        """By default NaN becomes 0, and infinities the largest finite numbers."""
        return implementations["nan_to_num"](self, nan, posinf, neginf)

    def neg(self) -> TensorT:
        return implementations["neg"](self)

    def negative(self) -> TensorT:
        return implementations["negative"](self)

    def positive(self) -> TensorT:
        return implementations["positive"](self)

    def pow(self, exponent: Any) -> TensorT:
        return implementations["pow"](self, exponent)

    def rad2deg(self) -> TensorT:
        return implementations["rad2deg"](self)

    def reciprocal(self) -> TensorT:
        return implementations["reciprocal"](self)

    def remainder(self, other: Any) -> TensorT:
        """The remainder, with the sign of `other`."""
        return implementations["remainder"](self, other)

    def round(self, decimals: int = 0) -> TensorT:
        return implementations["round"](self, decimals)

    def rsqrt(self) -> TensorT:
        return implementations["rsqrt"](self)

    def sigmoid(self) -> TensorT:
        return implementations["sigmoid"](self)

    def sign(self) -> TensorT:
        return implementations["sign"](self)

    def sin(self) -> TensorT:
        return implementations["sin"](self)

    def sinc(self) -> TensorT:
        return implementations["sinc"](self)

    def sinh(self) -> TensorT:
        return implementations["sinh"](self)

    def soft_shrink(self, lambd: Any = 0.5) -> TensorT:
        return implementations["soft_shrink"](self, lambd)

    def sqrt(self) -> TensorT:
        return implementations["sqrt"](self)

    def square(self) -> TensorT:
        return implementations["square"](self)

    def sub(self, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self - alpha * other`."""
        return implementations["sub"](self, other, alpha=alpha)

    def subtract(self, other: Any, *, alpha: Any = 1) -> TensorT:
        """`self - alpha * other`."""
        return implementations["subtract"](self, other, alpha=alpha)

    def tan(self) -> TensorT:
        return implementations["tan"](self)

    def tanh(self) -> TensorT:
        return implementations["tanh"](self)

    def true_divide(self, divisor: Any) -> TensorT:
        return implementations["true_divide"](self, divisor)

    def trunc(self) -> TensorT:
        return implementations["trunc"](self)

    def xdivy(self, y: Any) -> TensorT:
        """`self / y`, or 0 where `self` is 0."""
        return implementations["xdivy"](self, y)

    def xlogy(self, other: Any) -> TensorT:
        """`self * log(other)`, or 0 where `self` is 0."""
        return implementations["xlogy"](self, other)
