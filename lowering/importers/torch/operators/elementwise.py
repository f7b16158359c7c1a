"""Arithmetic, comparisons and logic."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.table import Scalar, is_literal, operands, promoted, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import as_tensor, largest_finite
from msir.runtime.operators.error_function import erfc
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply


def pointwise(names: str, function: Callable[..., Tensor]) -> None:
    """Register a function whose operands all take the dtype of its result."""

    def converted(*values: Scalar, result: DType) -> Tensor:
        return function(*operands(result, *values))

    rule(names)(converted)


def _truncated(x: Tensor) -> Tensor:
    return apply(ge.Trunc, x) if x.dtype.is_float else x


def _sign(x: Tensor) -> Tensor:
    """Unlike NumPy's, it is 0 for NaN."""
    return x if x.dtype is t.BOOL else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _divisor(y: Tensor) -> Tensor:
    if y.dtype.is_integer:
        check(y != 0, ZeroDivisionError, "integer division by zero")
    return y


def log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    return f.maximum(x, y) + f.log1p(f.exp(f.where(x == y, 0, -abs(x - y))))


def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """It starts from the nearer end, so that the weights 0 and 1 are exact."""
    gap = end - start
    return f.where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


def _is_negative(x: Tensor) -> Tensor:
    """The sign bit, which -0.0 has too. That of a NaN is not seen."""
    return (x < 0) | ((x == 0) & (1 / x < 0))


def hypotenuse(x: Tensor, y: Tensor) -> Tensor:
    """Scaling by the larger side keeps the squares from overflowing."""
    large, small = f.maximum(abs(x), abs(y)), f.minimum(abs(x), abs(y))
    length = f.where(large == 0, 0, large * f.sqrt(1 + f.square(small / large)))
    return f.where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, length)


for _name, _operator in {
    "acos": ge.Acos, "acosh": ge.Acosh, "asin": ge.Asin, "asinh": ge.Asinh, "atan": ge.Atan,
    "atan2": ge.Atan2, "atanh": ge.Atanh, "cos": ge.Cos, "cosh": ge.Cosh, "erf": ge.Erf,
    "exp": ge.Exp, "expm1": ge.Expm1, "log": ge.Log, "log1p": ge.Log1p, "neg": ge.Neg,
    "reciprocal": ge.Reciprocal, "rsqrt": ge.Rsqrt, "sigmoid": ge.Sigmoid, "sin": ge.Sin,
    "sinh": ge.Sinh, "sqrt": ge.Sqrt, "tan": ge.Tan, "tanh": ge.Tanh,
}.items():  # fmt: skip
    pointwise(_name, partial(apply, _operator))

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "ceil": f.ceil,
    "floor": f.floor,
    "round": f.round,
    "trunc": _truncated,
    "frac": lambda x: x - _truncated(x),
    "sign sgn": _sign,
    "square": f.square,
    "erfc": erfc,
    "exp2": lambda x: f.pow(2, x),
    "log2": lambda x: f.log(x) / math.log(2),
    "log10": lambda x: f.log(x) / math.log(10),
    "hypot": hypotenuse,
    "copysign.Scalar copysign.Tensor": lambda x, y: f.where(_is_negative(y), -abs(x), abs(x)),
    "logaddexp": log_add_exp,
    "lerp.Scalar lerp.Tensor": _lerp,
    "mul.Tensor mul.Scalar": f.mul,
    "maximum max.other clamp_min clamp_min.Tensor": f.maximum,
    "minimum min.other clamp_max clamp_max.Tensor": f.minimum,
    "fmax": lambda x, y: f.where((x >= y) | (y != y), x, y),
    "fmin": lambda x, y: f.where((x <= y) | (y != y), x, y),
    "fmod.Tensor fmod.Scalar": lambda x, y: f.fmod(x, _divisor(y)),
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": lambda x, y: x % _divisor(y),
    "floor_divide": lambda x, y: x // _divisor(y),
    "bitwise_not": lambda x: apply(ge.LogicalNot if x.dtype is t.BOOL else ge.Invert, x),
    "bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar": operator.or_,
    "bitwise_xor.Tensor bitwise_xor.Scalar __xor__.Tensor __xor__.Scalar": operator.xor,
    "bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar": operator.lshift,
    "bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar": operator.rshift,
}
for _name, _function in _FUNCTIONS.items():
    pointwise(_name, _function)


def _comparison(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: function(*promoted(x, y))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(f"{_name}.Tensor {_name}.Scalar")(_comparison(getattr(operator, _name)))

rule("logical_not")(f.logical_not)
rule("logical_and")(f.logical_and)
rule("logical_or")(f.logical_or)
rule("logical_xor")(lambda x, y: as_tensor(x, t.BOOL) ^ as_tensor(y, t.BOOL))
rule("abs")(lambda x: abs(x))
rule("signbit")(_is_negative)
rule("isnan")(lambda x: x != x)
rule("isinf")(lambda x: abs(x) == math.inf if x.dtype.is_inexact else x != x)
rule("isfinite")(lambda x: abs(x) < math.inf if x.dtype.is_inexact else x == x)


def scaled(x: Tensor, factor: Scalar) -> Tensor:
    return x if is_literal(factor, 1) else x * as_tensor(factor, x.dtype)


@rule("add.Tensor add.Scalar")
def add(x: Scalar, y: Scalar, alpha: Scalar = 1, *, result: DType) -> Tensor:
    a, b = operands(result, x, y)
    return a + scaled(b, alpha)


@rule("fma", "prims")
def multiply_add(x: Scalar, y: Scalar, z: Scalar, *, result: DType) -> Tensor:
    """Dynamo writes this for `add_` and `addcmul_` when their factor is a tensor."""
    a, b, c = operands(result, x, y, z)
    return a * b + c


@rule("sub.Tensor sub.Scalar")
def subtract(x: Scalar, y: Scalar, alpha: Scalar = 1, *, result: DType) -> Tensor:
    a, b = operands(result, x, y)
    return a - scaled(b, alpha)


@rule("rsub.Tensor rsub.Scalar")
def subtract_from(x: Scalar, y: Scalar, alpha: Scalar = 1, *, result: DType) -> Tensor:
    return subtract(y, x, alpha, result=result)


def _truncated_quotient(a: Tensor, b: Tensor) -> Tensor:
    return _truncated(a / b) if a.dtype.is_float else (a - f.fmod(a, b)) // b


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor")
def divide(x: Scalar, y: Scalar, rounding_mode: str | None = None, *, result: DType) -> Tensor:
    a, b = operands(result, x, y)
    modes = {None: f.div, "floor": f.floor_divide, "trunc": _truncated_quotient}
    quotient: Tensor = chosen("rounding_mode", rounding_mode, modes)(a, _divisor(b))
    return quotient


@rule("addcmul")
def add_product(x: Tensor, y: Tensor, z: Tensor, value: Scalar = 1, *, result: DType) -> Tensor:
    x, y, z = operands(result, x, y, z)
    return x + scaled(y, value) * z


@rule("addcdiv")
def add_quotient(x: Tensor, y: Tensor, z: Tensor, value: Scalar = 1, *, result: DType) -> Tensor:
    x, y, z = operands(result, x, y, z)
    return x + scaled(y, value) / z


_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: f.sqrt,
    -0.5: partial(apply, ge.Rsqrt),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@rule("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(base: Scalar, exponent: Scalar, *, result: DType) -> Tensor:
    x, y = operands(t.U8 if result is t.BOOL else result, base, exponent)
    if type(exponent) in (int, float) and exponent in _POWERS:
        return _POWERS[exponent](x)
    if x.dtype.kind != "signed":
        return apply(ge.Pow, x, y)
    # Only 1 and -1 have a whole reciprocal.
    return f.where((y < 0) & (abs(x) != 1), 0, apply(ge.Pow, x, abs(y)))


@rule("round.decimals")
def round_to(x: Tensor, *, decimals: int) -> Tensor:
    return apply(ge.Round, x, decimals=decimals)


@rule("clamp clamp.Tensor clip")
def clamp(x: Tensor, min: Scalar = None, max: Scalar = None, *, result: DType) -> Tensor:
    x = as_tensor(x, result)
    x = x if min is None else f.maximum(x, as_tensor(min, result))
    return x if max is None else f.minimum(x, as_tensor(max, result))


@rule("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def where(condition: Tensor, x: Scalar, y: Scalar, *, result: DType) -> Tensor:
    return f.where(as_tensor(condition, t.BOOL), as_tensor(x, result), as_tensor(y, result))


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(x: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    return where(mask, value, x, result=x.dtype)


@rule("nan_to_num")
def replace_non_finite(x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    if not x.dtype.is_float:
        return x
    largest = largest_finite(x.dtype)
    y = f.where(x == math.inf, largest if posinf is None else posinf, x)
    y = f.where(x == -math.inf, -largest if neginf is None else neginf, y)
    return f.where(x != x, 0 if nan is None else nan, y)
