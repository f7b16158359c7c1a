"""Arithmetic and comparisons, element by element. Most are those of `ops`."""

from typing import Any

from msir import ops
from msir.dialects import dtypes as t
from msir.ops import (
    abs,
    acos,
    acosh,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    ceil,
    clamp,
    clip,
    cos,
    cosh,
    div,
    divide,
    eq,
    erf,
    erfc,
    erfinv,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    fmod,
    ge,
    greater,
    greater_equal,
    gt,
    imag,
    isclose,
    isfinite,
    isinf,
    isneginf,
    le,
    lerp,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    maximum,
    minimum,
    mul,
    nan_to_num,
    ne,
    neg,
    negative,
    not_equal,
    polar,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinc,
    sinh,
    square,
    tan,
    tanh,
    trunc,
    xlogy,
)  # fmt: skip
from msir.ops import subtract as sub
from msir.ops import trunc as fix
from msir.runtime.functions.arithmetic import sqrt
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor

__all__ = [
    "abs", "acos", "acosh", "add", "addcdiv", "addcmul", "allclose", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "clamp", "clip", "cos",
    "cosh", "div", "divide", "eq", "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expm1", "fix",
    "float_power", "floor", "floor_divide", "fmod", "frac", "ge", "greater", "greater_equal", "gt",
    "imag", "isclose", "isfinite", "isinf", "isnan", "isneginf", "item", "le", "lerp", "less",
    "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "lt", "maximum", "minimum", "mul", "nan_to_num",
    "ne", "neg", "negative", "not_equal", "polar", "pow", "real", "reciprocal", "remainder",
    "round", "rsqrt", "sigmoid", "sign", "sin", "sinc", "sinh", "sqrt", "square", "sub", "tan",
    "tanh", "trunc", "where", "xlogy",
]  # fmt: skip


def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return ops.add(input, other if isinstance(alpha, int) and alpha == 1 else other * alpha)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return ops.addcdiv(input, tensor1, tensor2, value)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return ops.addcmul(input, tensor1, tensor2, value)


def bitwise_not(input: Tensor) -> Tensor:
    return ops.invert(input)


def float_power(input: Any, exponent: Any) -> Tensor:
    return (input if isinstance(input, Tensor) else as_tensor(input, t.F64)).float_power(exponent)


def frac(input: Tensor) -> Tensor:
    return ops.frac(input)


def isnan(tensor: Tensor) -> Tensor:
    return ops.isnan(tensor)


def item(input: Tensor) -> Any:
    return input.item()


def equal(input: Tensor, other: Tensor) -> Any:
    """One bool: whether the shapes and all the elements are equal."""
    return input.shape == other.shape and (input == other).all().item()


def allclose(
    input: Tensor, other: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return input.allclose(other, rtol, atol, equal_nan)


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """With the condition alone, the positions where it holds, as a Tensor for each axis."""
    if input is None and other is None:
        return ops.nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise TypeError("where needs both input and other, or neither")
    return ops.where(condition, input, other)
