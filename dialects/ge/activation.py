"""The non-linear functions of neural networks."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.elementwise import Unary
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import normal_axes

__all__ = ["LogSoftmaxV2", "Relu", "Sigmoid", "SoftmaxV2", "Softplus"]


class Relu(Unary):
    """`max(x, 0)`."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.U16, t.QINT8, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Softplus(Unary):
    """`log(1 + exp(x))`."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class SoftmaxV2(Operator):
    """`exp(x)`, normalised over all of `axes` jointly."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("axes", Kind.LIST_INT, (-1,)), Attr("half_to_float", Kind.BOOL, False))

    @staticmethod
    def infer(x: Spec, axes: Shape, half_to_float: bool) -> Spec:
        normal_axes(axes, x.ndim)
        return x.cast(t.F32) if half_to_float and x.dtype is t.F16 else x


class LogSoftmaxV2(Operator):
    """The logarithm of SoftmaxV2."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("logits", T),)
    outputs = (Output("logsoftmax", T),)
    attrs = (Attr("axes", Kind.LIST_INT, (-1,)),)
    also = t.ANY_FLOAT

    @staticmethod
    def infer(logits: Spec, axes: Shape) -> Spec:
        normal_axes(axes, logits.ndim)
        return logits
