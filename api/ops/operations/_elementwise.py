"""Elementwise Primitives."""

from typing import Any

from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.functions.promotion import promote
from msir.runtime.tensor import Tensor

__all__ = [
    "ACos", "Abs", "Acosh", "Add", "AddN", "Addcdiv", "Addcmul", "ApproximateEqual", "Asin",
    "Asinh", "Atan", "Atan2", "Atanh", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Ceil", "Cos",
    "Cosh", "Div", "DivNoNan", "Eps", "Equal", "Erf", "Erfc", "Erfinv", "Exp", "Expm1", "Floor",
    "FloorDiv", "FloorMod", "Fmax", "Fmin", "Greater", "GreaterEqual", "Heaviside", "Hypot", "Inv",
    "Invert", "IsClose", "IsFinite", "IsInf", "IsNan", "LeftShift", "Lerp", "Less", "LessEqual",
    "Log", "Log1p", "LogicalAnd", "LogicalNot", "LogicalOr", "LogicalXor", "Logit", "MaskedFill",
    "Maximum", "Minimum", "Mod", "Mul", "MulNoNan", "NanToNum", "Neg", "NotEqual", "Pow", "RealDiv",
    "Reciprocal", "RightShift", "Rint", "Round", "Rsqrt", "Select", "Sign", "Sin", "Sinc", "Sinh",
    "Sqrt", "Square", "SquaredDifference", "Sub", "Tan", "Tanh", "TensorAdd", "Trunc",
    "TruncateDiv", "TruncateMod", "Xdivy", "Xlogy",
]  # fmt: skip


def _real_div(x: Any, y: Any) -> Tensor:
    """Unlike `Div`, this keeps an integer dtype, and rounds towards zero."""
    a, b = promote(x, y)
    return a / b if a.dtype.is_inexact else ops.truncate_div(a, b)


def _div_no_nan(x1: Any, x2: Any) -> Tensor:
    a, b = promote(x1, x2)
    return ops.where(b == 0, 0, _real_div(a, ops.where(b == 0, 1, b)))


def _mul_no_nan(x: Any, y: Any) -> Tensor:
    a, b = promote(x, y)
    return ops.where((b == 0) & ~ops.isfinite(a), 0, a) * b


def _squared_difference(x: Any, y: Any) -> Tensor:
    return ops.square(ops.sub(x, y))


def _round(input: Tensor, decimals: int = 0) -> Tensor:
    return ops.round(input, decimals=decimals)


Abs = plain("Abs", ops.abs)
ACos = plain("ACos", ops.acos)
Acosh = plain("Acosh", ops.acosh)
Add = plain("Add", ops.add)
AddN = plain("AddN", ops.addn)
Addcdiv = plain("Addcdiv", ops.addcdiv)
Addcmul = plain("Addcmul", ops.addcmul)
Asin = plain("Asin", ops.asin)
Asinh = plain("Asinh", ops.asinh)
Atan = plain("Atan", ops.atan)
Atan2 = plain("Atan2", ops.atan2)
Atanh = plain("Atanh", ops.atanh)
BitwiseAnd = plain("BitwiseAnd", ops.bitwise_and)
BitwiseOr = plain("BitwiseOr", ops.bitwise_or)
BitwiseXor = plain("BitwiseXor", ops.bitwise_xor)
Ceil = plain("Ceil", ops.ceil)
Cos = plain("Cos", ops.cos)
Cosh = plain("Cosh", ops.cosh)
Div = plain("Div", ops.div)
DivNoNan = plain("DivNoNan", _div_no_nan)
Eps = plain("Eps", ops.eps)
Equal = plain("Equal", ops.equal)
Erf = plain("Erf", ops.erf)
Erfinv = plain("Erfinv", ops.erfinv, "input_x")
Erfc = plain("Erfc", ops.erfc)
Exp = plain("Exp", ops.exp)
Expm1 = plain("Expm1", ops.expm1)
Floor = plain("Floor", ops.floor)
FloorDiv = plain("FloorDiv", ops.floor_divide)
FloorMod = plain("FloorMod", ops.floor_mod)
Fmax = plain("Fmax", ops.fmax)
Fmin = plain("Fmin", ops.fmin)
Greater = plain("Greater", ops.greater)
GreaterEqual = plain("GreaterEqual", ops.greater_equal)
Heaviside = plain("Heaviside", ops.heaviside)
Hypot = plain("Hypot", ops.hypot)
Inv = plain("Inv", ops.inv)
Invert = plain("Invert", ops.invert)
IsFinite = plain("IsFinite", ops.isfinite)
IsInf = plain("IsInf", ops.isinf)
IsNan = plain("IsNan", ops.isnan)
LeftShift = plain("LeftShift", ops.bitwise_left_shift, "x1 x2")
Lerp = plain("Lerp", ops.lerp)
Less = plain("Less", ops.less)
LessEqual = plain("LessEqual", ops.less_equal)
Log = plain("Log", ops.log)
Log1p = plain("Log1p", ops.log1p)
LogicalAnd = plain("LogicalAnd", ops.logical_and, "x y")
LogicalNot = plain("LogicalNot", ops.logical_not)
LogicalOr = plain("LogicalOr", ops.logical_or, "x y")
LogicalXor = plain("LogicalXor", ops.logical_xor)
MaskedFill = plain("MaskedFill", ops.masked_fill)
Maximum = plain("Maximum", ops.maximum)
Minimum = plain("Minimum", ops.minimum)
Mod = plain("Mod", ops.fmod)
Mul = plain("Mul", ops.mul)
MulNoNan = plain("MulNoNan", _mul_no_nan)
Neg = plain("Neg", ops.neg)
NotEqual = plain("NotEqual", ops.not_equal)
Pow = plain("Pow", ops.pow)
RealDiv = plain("RealDiv", _real_div)
Reciprocal = plain("Reciprocal", ops.reciprocal)
RightShift = plain("RightShift", ops.bitwise_right_shift, "input_x input_y")
Rint = plain("Rint", ops.round)
Round = plain("Round", _round)
Rsqrt = plain("Rsqrt", ops.rsqrt)
Select = plain("Select", ops.select)
Sign = plain("Sign", ops.sign)
Sin = plain("Sin", ops.sin)
Sinc = plain("Sinc", ops.sinc)
Sinh = plain("Sinh", ops.sinh)
Sqrt = plain("Sqrt", ops.sqrt)
Square = plain("Square", ops.square)
SquaredDifference = plain("SquaredDifference", _squared_difference)
Sub = plain("Sub", ops.sub)
Tan = plain("Tan", ops.tan)
Tanh = plain("Tanh", ops.tanh)
TensorAdd = plain("TensorAdd", ops.add)
Trunc = plain("Trunc", ops.trunc)
TruncateDiv = plain("TruncateDiv", ops.truncate_div)
TruncateMod = plain("TruncateMod", ops.truncate_mod)
Xdivy = plain("Xdivy", ops.xdivy)
Xlogy = plain("Xlogy", ops.xlogy)


class IsClose(Primitive):
    def __init__(self, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> None:
        self.rtol, self.atol, self.equal_nan = rtol, atol, equal_nan

    def __call__(self, input: Tensor, other: Tensor) -> Tensor:
        return ops.isclose(input, other, self.rtol, self.atol, self.equal_nan)


class ApproximateEqual(Primitive):
    def __init__(self, tolerance: float = 1e-5) -> None:
        self.tolerance = tolerance

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        return ops.approximate_equal(x, y, self.tolerance)


class NanToNum(Primitive):
    def __init__(self, nan: Any = None, posinf: Any = None, neginf: Any = None) -> None:
        self.nan, self.posinf, self.neginf = nan, posinf, neginf

    def __call__(self, input: Tensor) -> Tensor:
        return ops.nan_to_num(input, self.nan, self.posinf, self.neginf)


class Logit(Primitive):
    def __init__(self, eps: float = -1.0) -> None:
        self.eps = eps

    def __call__(self, input: Tensor) -> Tensor:
        return ops.logit(input, self.eps)
