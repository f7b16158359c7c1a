"""Comparisons, choices, and operators on truth values and on bits."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.elementwise import Binary, Unary
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Input, Output
from msir.dialects.ge.shapes import broadcast

__all__ = [
    "BitwiseAnd",
    "BitwiseOr",
    "BitwiseXor",
    "Equal",
    "Greater",
    "GreaterEqual",
    "Invert",
    "IsFinite",
    "IsInf",
    "IsNan",
    "LeftShift",
    "Less",
    "LessEqual",
    "LogicalAnd",
    "LogicalNot",
    "LogicalOr",
    "NotEqual",
    "RightShift",
    "Select",
    "SelectV2",
]


class Comparison(Operator):
    agree = ("x1", "x2")
    also = t.REAL | {t.BOOL}

    @staticmethod
    def infer(x1: Spec, x2: Spec) -> Spec:
        return Spec(broadcast(x1.shape, x2.shape), t.BOOL)


class Shift(Operator):
    agree = ("x", "y")

    @staticmethod
    def infer(x: Spec, y: Spec) -> Spec:
        return x.reshaped(broadcast(x.shape, y.shape))


class LogicalAnd(Binary):
    """`x1 and x2`."""

    inputs = (Input("x1", {t.BOOL}), Input("x2", {t.BOOL}))
    outputs = (Output("y", {t.BOOL}),)
    also = frozenset()


class LogicalOr(Binary):
    """`x1 or x2`."""

    inputs = (Input("x1", {t.BOOL}), Input("x2", {t.BOOL}))
    outputs = (Output("y", {t.BOOL}),)
    also = frozenset()


class BitwiseAnd(Binary):
    """`x1 & x2`."""

    inputs = (Input("x1", t.INTEGER), Input("x2", t.INTEGER))
    outputs = (Output("y", t.INTEGER),)
    also = t.INTEGER | {t.BOOL}


class BitwiseOr(Binary):
    """`x1 | x2`."""

    inputs = (Input("x1", t.INTEGER), Input("x2", t.INTEGER))
    outputs = (Output("y", t.INTEGER),)
    also = t.INTEGER | {t.BOOL}


class BitwiseXor(Binary):
    """`x1 ^ x2`."""

    inputs = (Input("x1", t.INTEGER), Input("x2", t.INTEGER))
    outputs = (Output("y", t.INTEGER),)
    also = t.INTEGER | {t.BOOL}


class LeftShift(Shift):
    """`x << y`; 0 for a count outside the bit width."""

    inputs = (Input("x", t.INTEGER), Input("y", t.INTEGER))
    outputs = (Output("z", t.INTEGER),)


class RightShift(Shift):
    """`x >> y`; 0 or -1, by the sign, for a count outside the bit width."""

    inputs = (Input("x", t.INTEGER), Input("y", t.INTEGER))
    outputs = (Output("z", t.INTEGER),)


class Equal(Comparison):
    """`x1 == x2`."""

    T = (
        t.SIGNED
        | t.FLOATING
        | {t.U8, t.BOOL, t.STRING, t.C64, t.C128, t.QINT8, t.QINT32, t.QUINT8, t.BF16}
    )
    inputs = (Input("x1", T), Input("x2", T))
    outputs = (Output("y", {t.BOOL}),)
    also = t.ORDINARY


class NotEqual(Comparison):
    """`x1 != x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL))
    outputs = (Output("y", {t.BOOL}),)
    also = t.ORDINARY


class Less(Comparison):
    """`x1 < x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL))
    outputs = (Output("y", {t.BOOL}),)


class LessEqual(Comparison):
    """`x1 <= x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL))
    outputs = (Output("y", {t.BOOL}),)


class Greater(Comparison):
    """`x1 > x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL))
    outputs = (Output("y", {t.BOOL}),)


class GreaterEqual(Comparison):
    """`x1 >= x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL))
    outputs = (Output("y", {t.BOOL}),)


class LogicalNot(Unary):
    """`not x`."""

    inputs = (Input("x", {t.BOOL}),)
    outputs = (Output("y", {t.BOOL}),)
    also = frozenset()


class SelectV2(Operator):
    """`then` where `condition` holds, and `else` elsewhere."""

    inputs = (Input("condition", {t.BOOL}), Input("then", t.BASIC), Input("else", t.BASIC))
    outputs = (Output("result", t.BASIC),)
    agree = ("then", "else")
    also = t.ORDINARY

    @staticmethod
    def infer(condition: Spec, then: Spec, else_: Spec) -> Spec:
        return then.reshaped(broadcast(condition.shape, then.shape, else_.shape))


class Predicate(Operator):
    @staticmethod
    def infer(x: Spec) -> Spec:
        return x.cast(t.BOOL)


class IsNan(Predicate):
    """Whether `x` is NaN."""

    inputs = (Input("x", t.ANY_FLOAT),)
    outputs = (Output("y", {t.BOOL}),)


class IsInf(Predicate):
    """Whether `x` is an infinity."""

    inputs = (Input("x", t.ANY_FLOAT),)
    outputs = (Output("y", {t.BOOL}),)


class IsFinite(Predicate):
    """Whether `x` is neither an infinity nor NaN."""

    inputs = (Input("x", t.ANY_FLOAT),)
    outputs = (Output("y", {t.BOOL}),)


class Invert(Unary):
    """`x` with every bit flipped."""

    inputs = (Input("x", t.INTEGER),)
    outputs = (Output("y", t.INTEGER),)
    also = frozenset()


class Select(Operator):
    """`x1` where `condition` holds, and `x2` elsewhere.

    `x1` and `x2` have one shape. `condition` has it too, or is a scalar, or chooses whole rows.
    """

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (Input("condition", {t.BOOL}), Input("x1", T), Input("x2", T))
    outputs = (Output("y", T),)
    agree = ("x1", "x2")

    @staticmethod
    def infer(condition: Spec, x1: Spec, x2: Spec) -> Spec:
        check_shape("x2", x2.shape, x1.shape)
        if condition.shape not in ((), x1.shape[:1]):
            check_shape("condition", condition.shape, x1.shape)
        return x1
