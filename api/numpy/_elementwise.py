"""Elementwise functions. A `dtype` is that of the result."""

from collections.abc import Callable
from typing import Any

from msir.numpy._arrays import operand, operands
from msir.ops import function as ops
from msir.ops._renamed import also_named
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor

__all__ = [
    "abs", "absolute", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "around", "array_equal", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor",
    "cbrt", "ceil", "clip", "copysign", "cos", "cosh", "deg2rad", "divide", "equal", "exp", "exp2",
    "expm1", "fabs", "fix", "floor", "floor_divide", "fmod", "greater", "greater_equal",
    "heaviside", "hypot", "invert", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "less", "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "maximum", "minimum", "mod", "multiply",
    "negative", "not_equal", "positive", "power", "rad2deg", "radians", "reciprocal", "remainder",
    "rint", "round", "sign", "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh",
    "true_divide", "trunc", "where",
]  # fmt: skip


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def of_array(x: Any, dtype: Any = None) -> Tensor:
        return operand(function(operand(x)), dtype)

    return of_array


def _binary(function: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def of_arrays(x1: Any, x2: Any, dtype: Any = None) -> Tensor:
        return operand(function(*operands(x1, x2)), dtype)

    return of_arrays


abs = absolute = fabs = _unary(ops.abs)
arccos = also_named(_unary(ops.arccos), input="x")
arccosh = _unary(ops.arccosh)
arcsin = _unary(ops.arcsin)
arcsinh = _unary(ops.arcsinh)
arctan = _unary(ops.arctan)
arctanh = _unary(ops.arctanh)
invert = bitwise_not = _unary(ops.invert)
cbrt = _unary(lambda x: ops.sign(x) * ops.abs(x) ** (1 / 3))
ceil = _unary(ops.ceil)
cos = _unary(ops.cos)
cosh = _unary(ops.cosh)
deg2rad = radians = _unary(ops.deg2rad)
exp = _unary(ops.exp)
exp2 = _unary(ops.exp2)
expm1 = _unary(ops.expm1)
floor = _unary(ops.floor)
isfinite = _unary(ops.isfinite)
isinf = _unary(ops.isinf)
isnan = _unary(ops.isnan)
isneginf = _unary(ops.isneginf)
isposinf = _unary(ops.isposinf)
log = _unary(ops.log)
log10 = _unary(ops.log10)
log1p = _unary(ops.log1p)
log2 = _unary(ops.log2)
logical_not = also_named(_unary(ops.logical_not), a="x")
negative = also_named(_unary(ops.negative), a="x")
positive = also_named(_unary(ops.positive), a="x")
rad2deg = _unary(ops.rad2deg)
reciprocal = _unary(ops.inv)
rint = _unary(ops.round)
sign = _unary(ops.sign)
signbit = _unary(ops.signbit)
sin = _unary(ops.sin)
sinh = _unary(ops.sinh)
sqrt = _unary(ops.sqrt)
square = _unary(ops.square)
tan = _unary(ops.tan)
tanh = _unary(ops.tanh)
trunc = fix = _unary(ops.trunc)

add = _binary(ops.add)
arctan2 = _binary(ops.arctan2)
bitwise_and = _binary(ops.bitwise_and)
bitwise_or = _binary(ops.bitwise_or)
bitwise_xor = _binary(ops.bitwise_xor)
copysign = _binary(ops.copysign)
divide = true_divide = _binary(ops.true_divide)
equal = _binary(ops.equal)
floor_divide = _binary(ops.floor_divide)
fmod = _binary(ops.fmod)
greater = _binary(ops.greater)
greater_equal = _binary(ops.greater_equal)
heaviside = _binary(ops.heaviside)
hypot = _binary(ops.hypot)
less = _binary(ops.less)
less_equal = _binary(ops.less_equal)
logaddexp = _binary(ops.logaddexp)
logaddexp2 = _binary(ops.logaddexp2)
logical_and = _binary(ops.logical_and)
logical_or = _binary(ops.logical_or)
logical_xor = _binary(ops.logical_xor)
matmul = _binary(ops.matmul)
maximum = _binary(ops.maximum)
minimum = _binary(ops.minimum)
mod = remainder = _binary(ops.remainder)
multiply = _binary(ops.multiply)
not_equal = _binary(ops.not_equal)
power = _binary(ops.pow)
subtract = _binary(ops.sub)


def around(a: Any, decimals: int = 0) -> Tensor:
    return ops.round(operand(a), decimals=decimals)


round = around


def clip(x: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Tensor:
    if xmin is None and xmax is None:
        raise ValueError("needs a lower bound, an upper bound or both")
    y = operand(x) if xmin is None else ops.maximum(operand(x), xmin)
    return operand(y if xmax is None else ops.minimum(y, xmax), dtype)


def where(condition: Any, x: Any = None, y: Any = None) -> Tensor:
    if x is None or y is None:
        raise TypeError("where needs both x and y; ops.nonzero gives positions")
    return ops.where(as_tensor(condition, bool), *operands(x, y))


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    return ops.isclose(operand(a), operand(b), rtol, atol, equal_nan)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    a, b = operand(a1), operand(a2)
    if a.shape != b.shape:
        return as_tensor(False)
    return ((a == b) | ((a != a) & (b != b) & equal_nan)).all()
