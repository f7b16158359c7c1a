"""Arithmetic, logic, activations and casts."""

from functools import partial, reduce
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.rules import constant, unsupported
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.error_function import erfc
from msir.runtime.tensor import Tensor, is_constant
from msir.runtime.tensor.dispatch import apply

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil
    ClipByValue Cos Cosh Elu Erf Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Invert IsFinite
    IsInf IsNan Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mod Mul Neg
    Pow RealDiv Reciprocal Relu Relu6 Round Rsqrt Select SelectV2 Selu Sigmoid Sign Sin Sinh Softplus
    Sqrt Square SquaredDifference StopGradient Sub Tan Tanh"""
_OPERATORS = {name: ge.OPERATORS[name] for name in _SAME_NAME.split()} | {
    "AddV2": ge.Add,
    # On integers, TensorFlow's Div truncates and GE's floors.
    "Div": ge.RealDiv,
    "Inv": ge.Reciprocal,
    "Rint": ge.Round,
    "TruncateMod": ge.Mod,
}
for _name, _operator in _OPERATORS.items():
    rule(_name)(partial(apply, _operator))


def _compare(
    operator: type[ge.Operator], x: Tensor, y: Tensor, incompatible_shape_error: bool = True
) -> Tensor:
    pairs = zip(x.shape[::-1], y.shape[::-1])
    if not incompatible_shape_error and any(m != n and m != 1 and n != 1 for m, n in pairs):
        return constant(operator is ge.NotEqual)
    return apply(operator, x, y)


rule("Equal")(partial(_compare, ge.Equal))
rule("NotEqual")(partial(_compare, ge.NotEqual))


@rule("ApproximateEqual")
def is_close(x: Tensor, y: Tensor, tolerance: float = 1e-5) -> Tensor:
    return abs(x - y) < tolerance


@rule("AddN")
def total(*inputs: Tensor) -> Tensor:
    return reduce(partial(apply, ge.Add), inputs)


@rule("TruncateDiv")
def truncated_quotient(x: Tensor, y: Tensor) -> Tensor:
    quotient = apply(ge.RealDiv, x, y)
    return apply(ge.Trunc, quotient) if x.dtype.is_float else quotient


def _shift(operator: type[ge.Operator], x: Tensor, y: Tensor) -> Tensor:
    return apply(operator, x, y.clamp(0, x.dtype.numpy.itemsize * 8 - 1))


rule("LeftShift")(partial(_shift, ge.LeftShift))
rule("RightShift")(partial(_shift, ge.RightShift))


def _zero_where(is_zero: Tensor, value: Tensor) -> Tensor:
    return f.where(is_zero, constant(0, value.dtype), value)


def _one_where(is_one: Tensor, value: Tensor) -> Tensor:
    """This keeps a NaN out of the gradient, where the result is 0 anyway."""
    return f.where(is_one, constant(1, value.dtype), value)


rule("DivNoNan")(lambda x, y: _zero_where(y == 0, x / _one_where(y == 0, y)))
rule("MulNoNan")(lambda x, y: _zero_where(y == 0, x * y))
rule("Xdivy")(lambda x, y: _zero_where(x == 0, x / _one_where((x == 0) & (y == 0), y)))
rule("Xlogy")(lambda x, y: _zero_where(x == 0, x * f.log(_one_where((x == 0) & (y == 0), y))))
rule("Xlog1py")(lambda x, y: _zero_where(x == 0, x * f.log1p(_one_where((x == 0) & (y == -1), y))))
rule("Softsign")(lambda x: x / (abs(x) + 1))
rule("Erfc")(lambda x: erfc(widened(x)).astype(x.dtype))


@rule("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.2) -> Tensor:
    return apply(ge.LeakyRelu, x, negative_slope=alpha)


@rule("Cast")
def cast(x: Tensor, dst_type: DType, truncate: bool = False) -> Tensor:
    if truncate and x.dtype.is_float and dst_type.is_float:
        raise unsupported("a cast between floats that truncates")
    return x.astype(dst_type)


@rule("Bitcast")
def reinterpret(x: Tensor, type: DType) -> Tensor:
    widths = x.dtype.numpy.itemsize, type.numpy.itemsize
    if widths[0] == widths[1] and is_constant(x):
        return constant(x._array().view(type.numpy))
    if x.dtype is not type and (
        widths[0] != widths[1] or not (x.dtype.is_integer and type.is_integer)
    ):
        raise unsupported(f"reading the bits of {x.dtype} as {type}")
    return x.astype(type)


@rule("Identity")
def identity(x: Any) -> list[Any]:
    return [x]
