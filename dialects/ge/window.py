"""Sliding windows, and pooling over them."""

from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.convolution import attrs_in_layout, spatial
from msir.dialects.ge.inference import AnyFloat, check_choice, check_shape, layout_of
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import as_extents, normal_axes, relaid, same_padding, window_count

__all__ = [
    "AvgPool",
    "AvgPoolGrad",
    "AvgPoolV2",
    "AvgPoolV2Grad",
    "MaxPool",
    "MaxPoolGrad",
    "MaxPoolV3",
    "MaxPoolV3Grad",
    "OverlapAdd",
    "Windows",
]

_SLIDING = (
    Attr("axes", Kind.LIST_INT),
    Attr("strides", Kind.LIST_INT),
    Attr("dilations", Kind.LIST_INT),
)

_POOLING = (
    Attr("ksize", Kind.LIST_INT),
    Attr("strides", Kind.LIST_INT),
    Attr("padding_mode", Kind.STRING, "CALCULATED"),
    Attr("pads", Kind.LIST_INT, (0, 0, 0, 0)),
    Attr("data_format", Kind.STRING, "NCHW"),
    Attr("global_pooling", Kind.BOOL, False),
    Attr("ceil_mode", Kind.BOOL, False),
)


class Windows(Operator):
    """Each of `axes` counts window positions, and gains a trailing axis that runs over a window.

    Along one axis, `y[i, k] = x[i * stride + k * dilation]`.
    """

    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    attrs = (Attr("sizes", Kind.LIST_INT), *_SLIDING)
    portable = False

    @staticmethod
    def infer(x: Spec, sizes: Shape, axes: Shape, strides: Shape, dilations: Shape) -> Spec:
        if not len(sizes) == len(axes) == len(strides) == len(dilations):
            raise ValueError("needs a size, a stride and a dilation for each axis")
        shape = list(x.shape)
        for axis, *window in zip(normal_axes(axes, x.ndim), sizes, strides, dilations):
            shape[axis] = window_count(shape[axis], *window)
        return x.reshaped((*shape, *sizes))


class OverlapAdd(Operator):
    """The transpose of Windows: each element is added where Windows would have taken it from."""

    inputs = (Input("x", t.REAL | t.COMPLEX),)
    outputs = (Output("y", t.REAL | t.COMPLEX),)
    attrs = (Attr("shape", Kind.LIST_INT), *_SLIDING)
    portable = False

    @staticmethod
    def infer(x: Spec, shape: Shape, axes: Shape, strides: Shape, dilations: Shape) -> Spec:
        result = x.reshaped(shape)
        windows = Windows.infer(result, x.shape[len(shape) :], axes, strides, dilations)
        check_shape("x", x.shape, windows.shape)
        return result


class Pooling(NamedTuple):
    """The geometry of a 2-D pooling. Pairs are (height, width)."""

    layout: str
    extents: Shape
    sizes: Shape
    strides: Shape
    pads: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))
    overhang: Shape = (0, 0)
    """How far `ceil_mode` takes the last window past the padding."""

    @classmethod
    def of(cls, node: Node, x: Shape) -> "Pooling":
        layout = layout_of(node, node.wired()[0][0].name, x)
        attrs = attrs_in_layout(node, layout)
        if "padding" in attrs:
            check_choice("padding", mode := attrs["padding"], ("SAME", "VALID"))
        elif (mode := attrs["padding_mode"]) not in ("CALCULATED", "SAME", "VALID"):
            raise ValueError(f"needs a 'padding_mode' of CALCULATED, SAME or VALID, got {mode}")
        extents = relaid(x, layout, "HW")
        if attrs.get("global_pooling"):
            return cls(layout, extents, extents, strides=(1, 1))
        sizes, strides = (spatial(attrs[name], layout, name) for name in ("ksize", "strides"))
        unpadded = cls(layout, extents, sizes, strides)
        if mode == "VALID":
            return unpadded
        if mode == "SAME":
            return unpadded._replace(pads=tuple(map(same_padding, extents, sizes, strides)))
        if len(attrs["pads"]) != 4 or any(count < 0 for count in attrs["pads"]):
            raise ValueError(f"needs 'pads' of top, bottom, left and right, got {attrs['pads']}")
        pads = (attrs["pads"][:2], attrs["pads"][2:])
        if not attrs["ceil_mode"]:
            return unpadded._replace(pads=pads)
        overhang = tuple(map(_overhang, extents, sizes, strides, pads))
        return unpadded._replace(pads=pads, overhang=overhang)

    @property
    def axes(self) -> Shape:
        return self.layout.index("H"), self.layout.index("W")

    def result(self, x: Spec) -> Spec:
        shape = list(x.shape)
        for axis, size, stride, pads, more in zip(
            self.axes, self.sizes, self.strides, self.pads, self.overhang
        ):
            shape[axis] = window_count(shape[axis] + sum(pads) + more, size, stride)
        return x.reshaped(shape)


def _overhang(extent: int, size: int, stride: int, pads: tuple[int, int]) -> int:
    more = -(extent + sum(pads) - size) % stride
    last_start = extent + sum(pads) + more - size
    return more if last_start < extent + pads[0] else 0


class MaxPoolV3(Operator):
    """The largest element of each window."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.U16, t.QINT8}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = _POOLING
    also = t.REAL

    @staticmethod
    def infer(node: Node, x: Spec) -> Spec:
        return Pooling.of(node, x.shape).result(x)


class MaxPoolV3Grad(Operator):
    """The gradient of MaxPoolV3, which goes to the first largest element of each window."""

    inputs = (Input("orig_input", t.REAL), Input("orig_output", t.REAL), Input("grad", t.REAL))
    outputs = (Output("out_grad", t.REAL),)
    attrs = _POOLING
    agree = ("orig_input", "orig_output", "grad")
    also = t.REAL

    @staticmethod
    def infer(node: Node, orig_input: Spec, orig_output: Spec, grad: Spec) -> Spec:
        pooled = Pooling.of(node, orig_input.shape).result(orig_input)
        check_shape("orig_output", orig_output.shape, pooled.shape)
        check_shape("grad", grad.shape, pooled.shape)
        return orig_input


class MaxPool(Operator):
    """MaxPoolV3 whose `padding` is SAME or VALID."""

    T = t.SIGNED | t.FLOATING | {t.QINT8, t.U16, t.U8}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = (
        Attr("ksize", Kind.LIST_INT),
        Attr("strides", Kind.LIST_INT),
        Attr("padding", Kind.STRING),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    also = t.REAL
    infer = staticmethod(MaxPoolV3.infer)


class MaxPoolGrad(Operator):
    """MaxPoolV3Grad for MaxPool, whose input is `x1` and whose result is `x2`."""

    inputs = (Input("x1", t.REAL), Input("x2", t.REAL), Input("grad", t.REAL))
    outputs = (Output("y", t.REAL),)
    attrs = (
        Attr("ksize", Kind.LIST_INT),
        Attr("strides", Kind.LIST_INT),
        Attr("padding", Kind.STRING),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("x1", "x2", "grad")

    @staticmethod
    def infer(node: Node, x1: Spec, x2: Spec, grad: Spec) -> Spec:
        pooled = MaxPoolV3.infer(node, x1)
        check_shape("x2", x2.shape, pooled.shape)
        check_shape("grad", grad.shape, pooled.shape)
        return x1


class AvgPool(AnyFloat):
    """The mean of each window, without its padding, which is SAME or VALID."""

    inputs = (Input("x", t.FLOATING),)
    outputs = (Output("y", t.FLOATING),)
    attrs = (
        Attr("ksize", Kind.LIST_INT),
        Attr("strides", Kind.LIST_INT),
        Attr("padding", Kind.STRING),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    infer = staticmethod(MaxPoolV3.infer)


class AvgPoolV2(AnyFloat):
    """The sum of each window, divided by `divisor_override` or else by the number of its cells.

    Padding counts unless `exclusive`. What `ceil_mode` adds beyond the padding never does.
    """

    inputs = (Input("x", t.FLOATING),)
    outputs = (Output("y", t.FLOATING),)
    attrs = (
        *_POOLING,
        Attr("exclusive", Kind.BOOL, True),
        Attr("divisor_override", Kind.INT, 0),
    )
    infer = staticmethod(MaxPoolV3.infer)


class AveragePoolGradient(AnyFloat):
    @staticmethod
    def infer(node: Node, orig_input_shape: Shape, input_grad: Spec) -> Spec:
        x = input_grad.reshaped(as_extents("orig_input_shape", orig_input_shape))
        check_shape("input_grad", input_grad.shape, MaxPoolV3.infer(node, x).shape)
        return x


class AvgPoolGrad(AveragePoolGradient):
    """The gradient of AvgPool."""

    inputs = (Input("orig_input_shape", {t.I32}, static=True), Input("input_grad", t.FLOATING))
    outputs = (Output("out_grad", t.FLOATING),)
    attrs = (
        Attr("ksize", Kind.LIST_INT),
        Attr("strides", Kind.LIST_INT),
        Attr("padding", Kind.STRING),
        Attr("data_format", Kind.STRING, "NHWC"),
    )


class AvgPoolV2Grad(AveragePoolGradient):
    """The gradient of AvgPoolV2."""

    inputs = (Input("orig_input_shape", {t.I32}, static=True), Input("input_grad", t.FLOATING))
    outputs = (Output("out_grad", t.FLOATING),)
    attrs = (
        *_POOLING,
        Attr("exclusive", Kind.BOOL, True),
    )
