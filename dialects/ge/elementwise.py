"""Operators that work element by element, with NumPy's broadcasting."""

import sys
from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import channel_axis, check_count, check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, Input, Output
from msir.dialects.ge.shapes import broadcast

__all__ = [
    "Abs",
    "Add",
    "AddN",
    "BiasAdd",
    "BiasAddGrad",
    "Cast",
    "Ceil",
    "ClipByValue",
    "Cos",
    "Div",
    "Erf",
    "Exp",
    "Expm1",
    "Floor",
    "FloorDiv",
    "FloorMod",
    "Log",
    "Log1p",
    "Maximum",
    "Minimum",
    "Mod",
    "Mul",
    "Neg",
    "Pow",
    "RealDiv",
    "Reciprocal",
    "Round",
    "Rsqrt",
    "Sign",
    "Sin",
    "Sqrt",
    "Square",
    "SquaredDifference",
    "Sub",
    "Tanh",
    "Trunc",
]


class Unary(Operator):
    also = t.ANY_FLOAT

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class Binary(Operator):
    agree = ("x1", "x2")
    also = t.REAL

    @staticmethod
    def infer(x1: Spec, x2: Spec) -> Spec:
        return x1.reshaped(broadcast(x1.shape, x2.shape))


class Add(Binary):
    """`x1 + x2`. For Bool it is the logical or."""

    T = t.UNARY | t.SIGNED | {t.U8, t.BOOL, t.STRING}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    also = t.ORDINARY


class Sub(Binary):
    """`x1 - x2`. For Bool it is the exclusive or."""

    T = t.UNARY | t.SIGNED | {t.U8, t.U16, t.BOOL}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    also = t.ORDINARY


class Mul(Binary):
    """`x1 * x2`. For Bool it is the logical and."""

    T = t.UNARY | t.SIGNED | {t.U8, t.U16, t.BOOL}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    also = t.ORDINARY


class RealDiv(Binary):
    """`x1 / x2`. Integers truncate, and give 0 for a divisor of 0. Bool gives Float32."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.U16, t.BOOL, t.C64, t.C128, t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", t.SIGNED | t.FLOATING | {t.U8, t.U16, t.C64, t.C128, t.BF16}),)

    @staticmethod
    def infer(x1: Spec, x2: Spec) -> Spec:
        quotient = Binary.infer(x1, x2)
        return quotient.cast(t.F32) if x1.dtype is t.BOOL else quotient


class FloorDiv(Binary):
    """`x1 // x2`. Integers give 0 for a divisor of 0, and complex numbers the real part's floor."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.U16, t.C64, t.C128, t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class FloorMod(Binary):
    """The remainder with the sign of `x2`."""

    T = t.FLOATING | t.INDEX | {t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class Mod(Binary):
    """The remainder with the sign of `x1`."""

    T = t.FLOATING | t.INDEX | {t.I8, t.U8, t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class Pow(Binary):
    """`x1 ** x2`. A negative power of an integer truncates."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.C64, t.C128, t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class Maximum(Binary):
    """The larger of the two, or NaN if either is."""

    T = t.FLOATING | t.INDEX | {t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    also = t.REAL | {t.BOOL}


class Minimum(Binary):
    """The smaller of the two, or NaN if either is."""

    T = t.FLOATING | t.INDEX | {t.BF16}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    also = t.REAL | {t.BOOL}


class Neg(Unary):
    """`-x`."""

    T = t.FLOATING | t.INDEX | {t.I8, t.C64, t.C128, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Abs(Unary):
    """`|x|`."""

    T = t.SIGNED | t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Sign(Unary):
    """-1, 0 or 1, or NaN."""

    T = t.FLOATING | t.INDEX | {t.C64, t.C128, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Sqrt(Unary):
    """The square root."""

    T = t.FLOATING | {t.C64, t.C128, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


def _check_base(base: float) -> None:
    if base != -1 and not base > 0:
        raise ValueError(f"needs a 'base' of -1 or above 0, got {base}")


class Exp(Operator):
    """`base ** (scale * x + shift)`; a `base` of -1 means e."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)
    attrs = (
        Attr("base", Kind.FLOAT, -1.0),
        Attr("scale", Kind.FLOAT, 1.0),
        Attr("shift", Kind.FLOAT, 0.0),
    )

    @staticmethod
    def infer(x: Spec, base: float) -> Spec:
        _check_base(base)
        return x


class Log1p(Unary):
    """`log(1 + x)`."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Expm1(Unary):
    """`exp(x) - 1`."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Sin(Unary):
    """The sine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Cos(Unary):
    """The cosine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Tanh(Unary):
    """The hyperbolic tangent."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Erf(Unary):
    """The error function."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Floor(Unary):
    """The largest integer that is at most `x`."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Ceil(Unary):
    """The smallest integer that is at least `x`."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Round(Operator):
    """`x` to `decimals` places; halves go to even."""

    T = t.FLOATING | t.INDEX | {t.C64, t.C128, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("decimals", Kind.INT, 0),)
    also = t.ANY_FLOAT

    @staticmethod
    def infer(x: Spec, decimals: int) -> Spec:
        if abs(decimals) > (most := sys.float_info.max_10_exp):
            raise ValueError(f"needs 'decimals' from -{most} to {most}, got {decimals}")
        return x


class Log(Operator):
    """The logarithm to `base` of `scale * x + shift`; a `base` of -1 means e."""

    inputs = (Input("x", t.SIGNED | t.FLOATING | {t.U8, t.BOOL, t.C64, t.C128, t.BF16}),)
    outputs = (Output("y", t.UNARY),)
    attrs = (
        Attr("base", Kind.FLOAT, -1.0),
        Attr("scale", Kind.FLOAT, 1.0),
        Attr("shift", Kind.FLOAT, 0.0),
    )

    @staticmethod
    def infer(x: Spec, base: float) -> Spec:
        _check_base(base)
        return x if x.dtype.is_inexact else x.cast(t.F32)


class Cast(Operator):
    """`x` in the dtype whose DataType code is `dst_type`."""

    inputs = (Input("x", t.REAL | t.QUANTIZED | {t.BOOL, t.C64, t.C128, t.U1}),)
    outputs = (Output("y", t.BASIC | {t.BOOL}),)
    attrs = (Attr("dst_type", Kind.INT),)

    @staticmethod
    def infer(x: Spec, dst_type: int) -> Spec:
        if (dtype := t.from_code(dst_type)) not in Cast.outputs[0].dtypes:
            raise TypeError(f"cannot give {dtype}")
        return x.cast(dtype)


class AddN(Operator):
    """The sum of `N` tensors of one shape."""

    T = t.NUMBER | {t.VARIANT}
    inputs = (DynamicInput("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("N", Kind.INT),)
    agree = ("x",)

    @staticmethod
    def infer(x: Sequence[Spec], N: int) -> Spec:
        check_count(x, N)
        for term in x:
            check_shape("x", term.shape, x[0].shape)
        return x[0]


class Div(Binary):
    """`x1 / x2`. Integers floor, and give 0 for a divisor of 0."""

    T = t.UNARY | t.SIGNED | {t.U16, t.U8}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class SquaredDifference(Binary):
    """`(x1 - x2) ** 2`."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)


class Reciprocal(Unary):
    """`1 / x`. Integers truncate, and give 0 for 0."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Square(Unary):
    """`x * x`."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Rsqrt(Unary):
    """`1 / sqrt(x)`."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Trunc(Operator):
    """`input_x`, rounded towards 0."""

    T = t.FLOAT | {t.I32, t.I8, t.U8}
    inputs = (Input("input_x", T),)
    outputs = (Output("output_y", T),)
    also = t.REAL

    @staticmethod
    def infer(input_x: Spec) -> Spec:
        return input_x


class ClipByValue(Operator):
    """`max(min(x, clip_value_max), clip_value_min)`. At a bound, the gradient goes to `x`."""

    inputs = (
        Input("x", t.NUMBER),
        Input("clip_value_min", t.NUMBER),
        Input("clip_value_max", t.NUMBER),
    )
    outputs = (Output("y", t.NUMBER),)
    agree = ("x", "clip_value_min", "clip_value_max")

    @staticmethod
    def infer(x: Spec, clip_value_min: Spec, clip_value_max: Spec) -> Spec:
        return x.reshaped(broadcast(x.shape, clip_value_min.shape, clip_value_max.shape))


class BiasAdd(Operator):
    """`x` plus one `bias` for each channel."""

    inputs = (Input("x", t.NUMBER), Input("bias", t.NUMBER))
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("data_format", Kind.STRING, "NHWC"),)
    agree = ("x", "bias")

    @staticmethod
    def infer(node: Node, x: Spec, bias: Spec) -> Spec:
        check_shape("bias", bias.shape, (x.shape[channel_axis(node, "x", x.shape)],))
        return x


class BiasAddGrad(Operator):
    """The sum over every axis but the channels."""

    inputs = (Input("x", t.NUMBER),)
    outputs = (Output("y", t.NUMBER),)
    attrs = (Attr("data_format", Kind.STRING, "NHWC"),)

    @staticmethod
    def infer(node: Node, x: Spec) -> Spec:
        return x.reshaped([x.shape[channel_axis(node, "x", x.shape)]])
