"""Arithmetic, and the functions of analysis, element by element."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.ops._renamed import also_named, renamed
from msir.runtime.compat import weakens_scalars
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.arithmetic import (
    abs,
    add,
    bitwise_and,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    cos,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    fmod,
    log,
    log1p,
    maximum,
    minimum,
    mul,
    neg,
    pow,
    remainder,
    sign,
    sin,
    square,
    sub,
    tanh,
)
from msir.runtime.functions.promotion import (
    SIGNIFICAND_BITS,
    as_tensor,
    largest_finite,
    promote,
    to_float,
    weakened,
    widened,
)
from msir.runtime.operators import error_function
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "addcdiv", "addcmul", "addn", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil",
    "clamp", "clip", "clip_by_value", "copysign", "cos", "cosh", "deg2rad", "div", "divide", "eps",
    "erf", "erfc", "exp", "exp2", "expm1", "floor", "floor_div", "floor_divide", "floor_mod",
    "floordiv", "floormod", "fmax", "fmin", "fmod", "frac", "heaviside", "hypot", "inv", "invert",
    "lerp", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logit", "maximum",
    "minimum", "mul", "multiply", "nan_to_num", "neg", "negative", "positive", "pow", "pows",
    "rad2deg", "reciprocal", "remainder", "round", "rsqrt", "sign", "signbit", "sin", "sinc",
    "sinh", "sqrt", "square", "sub", "subtract", "tan", "tanh", "tensor_add", "tensor_div",
    "tensor_floordiv", "tensor_mod", "tensor_mul", "tensor_pow", "tensor_sub", "true_divide",
    "trunc", "truncate_div", "truncate_mod", "xdivy", "xlogy",
]  # fmt: skip

tan = f.of_floats(ge.Tan)
asin = f.of_floats(ge.Asin)
arcsin = renamed(asin, "x")
acos = arccos = f.of_floats(ge.Acos)
atan = arctan = f.of_floats(ge.Atan)
sinh = f.of_floats(ge.Sinh)
cosh = f.of_floats(ge.Cosh)
asinh = arcsinh = f.of_floats(ge.Asinh)
acosh = arccosh = f.of_floats(ge.Acosh)
atanh = arctanh = f.of_floats(ge.Atanh)
rsqrt = f.of_floats(ge.Rsqrt)
reciprocal = f.of_floats(ge.Reciprocal)

absolute, negative = abs, neg
multiply = tensor_mul = mul
tensor_add, tensor_sub = add, sub
pows = tensor_pow = pow
floordiv = tensor_floordiv = floor_divide


def sqrt(x: Any) -> Tensor:
    return f.sqrt(x)


def floor_div(x: Any, y: Any) -> Tensor:
    return floor_divide(x, y)


def floor_mod(x: Any, y: Any) -> Tensor:
    return remainder(x, y)


floormod = tensor_mod = floor_mod


def truncate_mod(x: Any, y: Any) -> Tensor:
    return fmod(x, y)


def positive(input: Tensor) -> Tensor:
    return +input


def subtract(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return sub(input, other if isinstance(alpha, int) and alpha == 1 else other * alpha)


def truncate_div(x: Any, y: Any) -> Tensor:
    a, b = promote(x, y)
    return trunc(a / b) if a.dtype.is_inexact else (a - fmod(a, b)) // b


def inv(x: Any) -> Tensor:
    """Unlike `reciprocal`, this keeps an integer dtype."""
    x = as_tensor(x)
    return truncate_div(1, x) if x.dtype.is_integer else reciprocal(x)


@weakens_scalars
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Without a `rounding_mode`, the quotient of integers is float32."""
    modes = {None: f.div, "floor": floor_divide, "trunc": truncate_div}
    if rounding_mode not in modes:
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    return modes[rounding_mode](*(weakened(input, other) if rounding_mode else (input, other)))


divide = div
tensor_div = also_named(div, x="input", y="other")


@weakens_scalars
def true_divide(dividend: Any, divisor: Any) -> Tensor:
    return f.div(dividend, divisor)


def addn(x: Sequence[Tensor]) -> Tensor:
    if not len(x):
        raise ValueError("addn needs at least one Tensor")
    return functools.reduce(add, x).copy()


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Tensor:
    return add(input, tensor1 * tensor2 * value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Tensor:
    return add(input, tensor1 / tensor2 * value)


def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    return add(input, (end - input) * weight)


def invert(x: Tensor) -> Tensor:
    """Every bit flipped."""
    return ~x if x.dtype is t.BOOL else apply(ge.Invert, x)


def trunc(input: Tensor) -> Tensor:
    return apply(ge.Trunc, input) if input.dtype.is_float else input.copy()


def frac(x: Tensor) -> Tensor:
    return x - trunc(x)


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    if decimals == 0 or (decimals > 0 and input.dtype.is_integer):
        return f.round(input)
    x = widened(input) if input.dtype.is_float else input.astype(t.F64)
    scale = math.pow(10, math.fabs(decimals))
    rounded = f.round(x * scale) / scale if decimals > 0 else f.round(x / scale) * scale
    return rounded.astype(input.dtype)


def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """An element that equals a bound keeps all of its gradient."""
    if min is None and max is None:
        raise ValueError("needs a lower bound, an upper bound or both")
    x = input if min is None else f.where(input < min, min, input)
    return x if max is None else f.where(x > max, max, x)


clip = clamp


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """Clamp a Tensor, or each of several, which keep their dtypes. A bound shares a tie's gradient."""
    if isinstance(x, tuple | list):
        return type(x)(clip_by_value(item, clip_value_min, clip_value_max) for item in x)
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("needs a lower bound, an upper bound or both")
    y = x if clip_value_min is None else maximum(x, clip_value_min)
    return (y if clip_value_max is None else minimum(y, clip_value_max)).astype(x.dtype)


def fmax(input: Tensor, other: Tensor) -> Tensor:
    """`maximum`, in which NaN loses to a number."""
    return f.where((input >= other) | (other != other), input, other)


def fmin(input: Tensor, other: Tensor) -> Tensor:
    return f.where((input <= other) | (other != other), input, other)


def atan2(input: Any, other: Any) -> Tensor:
    return apply(ge.Atan2, *map(to_float, promote(input, other)))


arctan2 = atan2


def hypot(input: Any, other: Any) -> Tensor:
    a, b = map(to_float, promote(input, other))
    # Dividing by the longer side keeps the squares from overflowing.
    longer = apply(ge.StopGradient, maximum(abs(a), abs(b)))
    scale = f.where((longer > 0) & (longer < math.inf), longer, 1)
    length = sqrt(square(a / scale) + square(b / scale)) * scale
    # An infinite side decides, even beside NaN.
    return f.where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, length)


def exp2(input: Tensor) -> Tensor:
    return pow(2.0, input)


def log2(input: Tensor) -> Tensor:
    return _logarithm(input, 2)


def log10(input: Tensor) -> Tensor:
    return _logarithm(input, 10)


def _logarithm(x: Tensor, base: int) -> Tensor:
    # In float32 the quotient misses whole results, such as log2(8192), which programs then floor.
    return (log(x.astype(t.F64)) / math.log(base)).astype(to_float(x).dtype)


def logaddexp(input: Any, other: Any) -> Tensor:
    return _log_of_sum(input, other, 1)


def logaddexp2(input: Any, other: Any) -> Tensor:
    return _log_of_sum(input, other, math.log(2))


def _log_of_sum(input: Any, other: Any, log_of_base: float) -> Tensor:
    a, b = map(to_float, promote(input, other))
    high, low = widened(f.where(a > b, a, b)), widened(f.where(a > b, b, a))
    # The difference of equal infinities would be NaN.
    gap = f.where((a == b) & (abs(a) == math.inf), 0, low - high)
    return (high + log1p(exp(gap * log_of_base)) / log_of_base).astype(a.dtype)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    p = input if eps is None or eps < 0 else clamp(input, eps, 1 - eps)
    return log(p / (1 - p))


def xlogy(input: Any, other: Any) -> Tensor:
    """`input * log(other)`, which is 0 where `input` is."""
    x, y = promote(input, other)
    return x * log(f.where((x == 0) & ((y <= 0) | (y == math.inf)), 1, y))


def xdivy(x: Any, y: Any) -> Tensor:
    """`x / y`, which is 0 where `x` is."""
    a, b = promote(x, y)
    return a / f.where((a == 0) & (b == 0), 1, b)


def erfc(input: Tensor) -> Tensor:
    return error_function.erfc(input.astype(t.F64)).astype(to_float(input).dtype)


def sinc(input: Tensor) -> Tensor:
    angle = f.where(input == 0, 1, input * math.pi)
    return f.where(input == 0, 1, sin(angle) / angle)


def deg2rad(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


def rad2deg(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


def heaviside(input: Tensor, values: Any) -> Tensor:
    x, at_zero = promote(input, values)
    return f.where(x == 0, at_zero, (x > 0).astype(x.dtype))


def signbit(input: Tensor) -> Tensor:
    return (input < 0) | (1 / input < 0)


def copysign(x: Tensor, other: Any) -> Tensor:
    size = abs(to_float(as_tensor(x)))
    return f.where(signbit(as_tensor(other)), -size, size)


def nan_to_num(input: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    """By default NaN becomes 0, and infinities the largest finite numbers."""
    if not input.dtype.is_float:
        return input.copy()
    largest = largest_finite(input.dtype)
    x = f.where(input == math.inf, largest if posinf is None else posinf, input)
    x = f.where(input == -math.inf, -largest if neginf is None else neginf, x)
    return f.where(input != input, 0 if nan is None else nan, x)


def eps(x: Tensor) -> Tensor:
    """The gap above 1 in the dtype of `x`, in its shape."""
    if not x.dtype.is_float:
        raise TypeError(f"eps needs a float dtype, got {x.dtype}")
    return as_tensor(2.0 ** (1 - SIGNIFICAND_BITS[x.dtype]), x.dtype).broadcast_to(x.shape)
