"""Arithmetic, logic, activations and casts."""

from functools import partial, reduce

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import chosen, constant, unsupported
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.small_types import SMALL_TYPES, narrowed
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.dispatch import apply

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos
    Cosh Equal Erf Exp Expm1 Floor Greater HardSwish Less Log Log1p Mul Neg Reciprocal Relu
    Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan Tanh"""
OPERATORS = {name: ge.OPERATORS[name] for name in _SAME_NAME.split()} | {
    "And": ge.LogicalAnd,
    "BitwiseNot": ge.Invert,
    "Div": ge.RealDiv,
    "GreaterOrEqual": ge.GreaterEqual,
    "IsNaN": ge.IsNan,
    "LessOrEqual": ge.LessEqual,
    "Not": ge.LogicalNot,
    "Or": ge.LogicalOr,
    "Where": ge.SelectV2,
    "Xor": ge.NotEqual,
}


def inexact(x: Tensor) -> Tensor:
    return widened(x) if x.dtype.is_float else x.astype(t.F64)


def _folded(operator: type[ge.Operator], *inputs: Tensor) -> Tensor:
    return reduce(partial(apply, operator), inputs)


for _name, _operator in OPERATORS.items():
    rule(_name)(partial(apply, _operator))
for _name, _operator in {"Max": ge.Maximum, "Min": ge.Minimum, "Sum": ge.Add}.items():
    rule(_name)(partial(_folded, _operator))


@rule("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return _folded(ge.Add, *inputs) / len(inputs)


@rule("Mod")
def mod(a: Tensor, b: Tensor, fmod: int = 0) -> Tensor:
    return apply(ge.Mod if fmod else ge.FloorMod, a, b)


@rule("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype is y.dtype:
        return apply(ge.Pow, x, y)
    dtype = t.I64 if x.dtype.is_integer and y.dtype.is_integer else t.F64
    return apply(ge.Pow, x.astype(dtype), y.astype(dtype)).astype(x.dtype)


@rule("BitShift")
def shift(x: Tensor, y: Tensor, direction: str) -> Tensor:
    operator = chosen("direction", direction, {"LEFT": ge.LeftShift, "RIGHT": ge.RightShift})
    return apply(operator, x, y)


@rule("IsInf")
def is_infinite(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return apply(ge.IsInf, x) & where(x > 0, bool(detect_positive), bool(detect_negative))


@rule("Clip")
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(high < x, high, x)


@rule("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return apply(ge.LeakyRelu, x, negative_slope=alpha)


@rule("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, x * slope, x)


@rule("Elu")
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return apply(ge.Elu, x, alpha=alpha)


@rule("Gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return apply(ge.GeluV2, widened(x), approximate=approximate).astype(x.dtype)


@rule("Cast")
def cast(x: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` are about 8-bit floats alone."""
    if to in SMALL_TYPES:
        return narrowed(x, SMALL_TYPES[to], saturate, round_mode)
    return x.astype(dtype_of(to))


@rule("BitCast")
def reinterpret(x: Tensor, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.numpy.itemsize != x.dtype.numpy.itemsize:
        raise TypeError(f"needs a type as wide as {x.dtype}, got {dtype}")
    if is_constant(x):
        return constant(x._array().view(dtype.numpy))
    if dtype is not x.dtype and (x.dtype.is_float or not dtype.is_integer):
        raise unsupported(f"reading the bits of {x.dtype} as {dtype}")
    return x.astype(dtype)


@rule("CastLike", types=(1,))
def cast_like(x: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)
