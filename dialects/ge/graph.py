"""Operators that bring values into a graph, and those with effects."""

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, Input, Output

__all__ = ["Assert", "Const", "Data", "Identity", "Print"]


class Data(Operator):
    """A graph input."""

    inputs = (Input("x", t.ALL),)
    outputs = (Output("y", t.ALL),)
    attrs = (Attr("index", Kind.INT, 0),)

    @staticmethod
    def infer(x: Spec, index: int) -> Spec:
        if index < 0:
            raise ValueError(f"needs an index of 0 or more, got {index}")
        return x


class Const(Operator):
    """A constant."""

    outputs = (Output("y", t.REAL | {t.BOOL, t.I4}),)
    attrs = (Attr("value", Kind.TENSOR, None),)

    @staticmethod
    def infer(value: Array | None) -> Spec:
        return Spec((0,), t.F32) if value is None else spec_of_array(value)


class Identity(Operator):
    """`x` itself."""

    T = t.REAL | {t.BOOL, t.STRING}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class Print(Operator):
    """Write a line to standard output, in program order.

    `format` is a Python format string over `x`. Beside `!s` and `!r`, `!n` shows a value as a
    Python number, and `!p` as MindSpore's `print` shows a Tensor.
    """

    inputs = (DynamicInput("x", t.ORDINARY),)
    attrs = (
        Attr("format", Kind.STRING),
        Attr("end", Kind.STRING, "\n"),
        Attr("flush", Kind.BOOL, False),
    )
    portable = False
    traits = traits_def()

    @staticmethod
    def infer() -> list[Spec]:
        return []


class Assert(Operator):
    """Unless `condition` holds, raise the exception named `error`, with `format` as in Print."""

    inputs = (Input("condition", {t.BOOL}), DynamicInput("x", t.ORDINARY))
    attrs = (Attr("error", Kind.STRING, "AssertionError"), Attr("format", Kind.STRING, ""))
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(condition: Spec) -> list[Spec]:
        if condition.shape:
            raise ValueError(f"needs a scalar condition, got shape {condition.shape}")
        return []
