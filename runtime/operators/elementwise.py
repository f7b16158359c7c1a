"""Elementwise operators."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.dialects.ge.inference import channel_axis
from msir.runtime import support
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import zeros_like
from msir.runtime.functions.promotion import to_float, widened
from msir.runtime.operators.axes import along, other_axes, total
from msir.runtime.operators.complex_numbers import direction, larger, parts, precedes, smaller
from msir.runtime.scalars import FUNCTIONS, POINTWISE
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import Specialising, composite, core_when, gradient, kernel

Pair = tuple[Tensor | None, Tensor | None]

_OF_FLOATS = FUNCTIONS | {"sub": np.subtract, "div": np.divide}


@kernel(*POINTWISE)
@Specialising
def pointwise(node: ge.Node, result: Spec) -> Callable[..., Any]:
    name = POINTWISE[node.operator]
    return (_OF_FLOATS if result.dtype.is_inexact else FUNCTIONS)[name]


@kernel(ge.Cast)
@Specialising
def cast(result: Spec) -> Callable[[Array], Any]:
    return partial(support.cast, dtype=result.dtype.numpy)


@core_when(ge.Exp, ge.Log)
def is_natural(x: Spec, base: float, scale: float, shift: float) -> bool:
    return (base, scale, shift) == (-1, 1, 0) and x.dtype.is_inexact


def _log_of_base(base: float) -> float:
    return 1 if base == -1 else math.log(base)


@composite(ge.Exp)
def scaled_exp(x: Tensor, base: float, scale: float, shift: float) -> Tensor:
    return f.exp((widened(x) * scale + shift) * _log_of_base(base)).astype(x.dtype)


@composite(ge.Log)
def scaled_log(x: Tensor, base: float, scale: float, shift: float, result: Spec) -> Tensor:
    return (f.log(widened(to_float(x)) * scale + shift) / _log_of_base(base)).astype(result.dtype)


@core_when(ge.Round)
def is_to_integer(x: Spec, decimals: int) -> bool:
    return decimals == 0 and x.dtype.is_float


@composite(ge.Round)
def round_to_decimals(x: Tensor, decimals: int) -> Tensor:
    if x.dtype.kind == "complex":
        real, imaginary = (apply(ge.Round, part, decimals=decimals) for part in parts(x))
        return real + imaginary * 1j
    if x.dtype.is_integer:
        return x if decimals >= 0 else _nearest_multiple(x, 10**-decimals)
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        return (f.round(x.astype(np.float64) / unit) * unit).astype(x.dtype)
    # A number that overflows here has no digits that far after the point.
    scaled = widened(x) * unit
    return f.where(abs(scaled) < math.inf, (f.round(scaled) / unit).astype(x.dtype), x)


def _nearest_multiple(x: Tensor, unit: int) -> Tensor:
    """Rounds half to even in integers, since Float64 lacks the low digits of a large Int64."""
    if unit > x.dtype.limits[1]:
        return zeros_like(x)
    count, rest = x // unit, x % unit
    rounds_up = rest + count % 2 > unit // 2
    return (count + rounds_up.astype(x.dtype)) * unit


@composite(ge.Sign)
def sign(x: Tensor) -> Tensor:
    if x.dtype.kind == "complex":
        return direction(x)
    return f.where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@composite(ge.AddN)
def add_n(x: Sequence[Tensor]) -> Tensor:
    return reduce(f.add, map(widened, x)).astype(x[0].dtype)


@gradient(
    ge.Floor,
    ge.Ceil,
    ge.Round,
    ge.Sign,
    ge.FloorDiv,
    ge.BitwiseAnd,
    ge.BitwiseOr,
    ge.BitwiseXor,
    ge.LeftShift,
    ge.RightShift,
)
def step_gradient(node: ge.Node) -> list[None]:
    return [None] * len(node.operands)


@gradient(ge.Cast)
def cast_gradient(dy: Tensor) -> Tensor:
    return dy


@gradient(ge.Add)
def add_gradient(dy: Tensor) -> Pair:
    return dy, dy


@gradient(ge.Sub)
def sub_gradient(dy: Tensor) -> Pair:
    return dy, -dy


@gradient(ge.Mul)
def mul_gradient(dy: Tensor, x1: Tensor, x2: Tensor) -> Pair:
    return dy * x2, dy * x1


@gradient(ge.RealDiv)
def div_gradient(dy: Tensor, x2: Tensor, y: Tensor) -> Pair:
    return dy / x2, -(dy / x2) * y


@gradient(ge.FloorMod)
def floor_mod_gradient(dy: Tensor, x1: Tensor, x2: Tensor) -> Pair:
    return dy, -dy * (x1 // x2)


@gradient(ge.Mod)
def mod_gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Pair:
    return dy, -dy * f.round((x1 - y) / x2)


@gradient(ge.Pow)
def pow_gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Pair:
    # Avoid 0 * inf: in the first gradient at an exponent of 0, in the second at a base of 0.
    lowered = f.where((x2 == 0) & (x1 == 0), x2, x2 - 1)
    return dy * x2 * x1**lowered, dy * y * f.log(f.where(x1 == 0, 1, x1))


@gradient(ge.Maximum, ge.Minimum)
def extremum_gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Pair:
    share = f.where(x1 == x2, dy / 2, dy)
    return f.where((x1 == y) | (x1 != x1), share, 0), f.where((x2 == y) | (x2 != x2), share, 0)


@gradient(ge.Neg)
def neg_gradient(dy: Tensor) -> Tensor:
    return -dy


@gradient(ge.Abs)
def abs_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * f.sign(x)


@gradient(ge.Sqrt)
def sqrt_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy / (2 * y)


@gradient(ge.Exp)
def exp_gradient(dy: Tensor, y: Tensor, base: float, scale: float) -> Tensor:
    factor = scale * _log_of_base(base)
    return dy * y if factor == 1 else dy * y * factor


@gradient(ge.Log)
def log_gradient(dy: Tensor, x: Tensor, base: float, scale: float, shift: float) -> Tensor:
    if (base, scale, shift) == (-1, 1, 0):
        return dy / x
    return dy * (scale / _log_of_base(base)) / (x * scale + shift)


@gradient(ge.Expm1)
def expm1_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * f.exp(x)


@gradient(ge.Log1p)
def log1p_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy / (1 + x)


@gradient(ge.Sin)
def sin_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * f.cos(x)


@gradient(ge.Cos)
def cos_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return -dy * f.sin(x)


@gradient(ge.Tanh)
def tanh_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy * (1 - y * y)


@gradient(ge.Erf)
def erf_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * (2 / math.sqrt(math.pi)) * f.exp(-x * x)


@core_when(ge.RealDiv)
def has_numbers(x1: Spec) -> bool:
    return x1.dtype is not t.BOOL


@composite(ge.RealDiv)
def divide_bools(x1: Tensor, x2: Tensor) -> Tensor:
    return x1 / x2


@core_when(ge.FloorDiv)
def is_real(x1: Spec) -> bool:
    return x1.dtype.kind != "complex"


@composite(ge.FloorDiv)
def floor_of_real_part(x1: Tensor, x2: Tensor) -> Tensor:
    return f.floor(parts(x1 / x2)[0]).astype(x1.dtype)


@composite(ge.Div)
def div(x1: Tensor, x2: Tensor) -> Tensor:
    return x1 // x2 if x1.dtype.is_integer else x1 / x2


@composite(ge.SquaredDifference)
def squared_difference(x1: Tensor, x2: Tensor) -> Tensor:
    return f.square(widened(x1) - widened(x2)).astype(x1.dtype)


@composite(ge.Reciprocal)
def reciprocal(x: Tensor) -> Tensor:
    return apply(ge.RealDiv, Tensor(1, x.dtype), x)


@composite(ge.Square)
def square(x: Tensor) -> Tensor:
    return x * x


@composite(ge.Rsqrt)
def rsqrt(x: Tensor) -> Tensor:
    return (1 / f.sqrt(widened(x))).astype(x.dtype)


@gradient(ge.Rsqrt)
def rsqrt_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy * -0.5 * y * y * y


@composite(ge.Trunc)
def trunc(input_x: Tensor) -> Tensor:
    return f.where(input_x < 0, f.ceil(input_x), f.floor(input_x))


@composite(ge.ClipByValue)
def clip(x: Tensor, clip_value_min: Tensor, clip_value_max: Tensor) -> Tensor:
    return larger(smaller(x, clip_value_max), clip_value_min)


@gradient(ge.ClipByValue)
def clip_gradient(
    dy: Tensor, x: Tensor, clip_value_min: Tensor, clip_value_max: Tensor
) -> list[Tensor]:
    low = precedes(smaller(x, clip_value_max), clip_value_min)
    high = precedes(clip_value_max, x) & ~low
    return [f.where(low | high, 0, dy), f.where(low, dy, 0), f.where(high, dy, 0)]


@composite(ge.BiasAdd)
def bias_add(node: ge.Node, x: Tensor, bias: Tensor) -> Tensor:
    return x + along(bias, channel_axis(node, "x", x.shape), x.ndim)


@composite(ge.BiasAddGrad)
def bias_add_grad(node: ge.Node, x: Tensor) -> Tensor:
    return total(x, other_axes(x.ndim, channel_axis(node, "x", x.shape)), keep_dims=False)
