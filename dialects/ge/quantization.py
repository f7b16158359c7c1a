"""Conversions between floats and the integers of quantised models."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import channel_axis, check_choice, check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output

__all__ = ["AscendDequant", "AscendQuant"]


class AscendQuant(Operator):
    """`x * scale + offset`, rounded and saturated. `sqrt_mode` applies `scale` twice.

    `round_mode` is "Floor", "Ceil", "Trunc", or "Round", which sends halves to even.
    """

    inputs = (Input("x", {t.F16, t.F32}),)
    outputs = (Output("y", {t.I4, t.I8}),)
    attrs = (
        Attr("scale", Kind.FLOAT),
        Attr("offset", Kind.FLOAT),
        Attr("sqrt_mode", Kind.BOOL, False),
        Attr("round_mode", Kind.STRING, "Round"),
        Attr("dst_type", Kind.INT, 2),
    )

    @staticmethod
    def infer(x: Spec, round_mode: str, dst_type: int) -> Spec:
        check_choice("round_mode", round_mode, ("Round", "Floor", "Ceil", "Trunc"))
        check_choice("dst_type", t.from_code(dst_type), (t.I8, t.I4))
        return x.cast(t.from_code(dst_type))


class AscendDequant(Operator):
    """`x * deq_scale`, then Relu if `relu_flag`. `sqrt_mode` applies the scale twice.

    There is one scale, or one for each channel; channels come last unless the format of `x` says
    otherwise. A UInt64 scale holds the bits of a Float32 in its low half.
    """

    inputs = (Input("x", {t.I32}), Input("deq_scale", {t.F16, t.U64}))
    outputs = (Output("y", {t.F16, t.F32}),)
    attrs = (
        Attr("sqrt_mode", Kind.BOOL, False),
        Attr("relu_flag", Kind.BOOL, False),
        Attr("dtype", Kind.INT, 0),
    )

    @staticmethod
    def infer(node: Node, x: Spec, deq_scale: Spec, dtype: int) -> Spec:
        check_choice("dtype", t.from_code(dtype), (t.F32, t.F16))
        if deq_scale.size != 1:
            check_shape("deq_scale", deq_scale.shape, (x.shape[channel_axis(node, "x", x.shape)],))
        return x.cast(t.from_code(dtype))
