"""Convolutions over H and W, and their gradients."""

from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.contraction import (
    accumulated,
    accumulator,
    check_bias_dtype,
    check_bias_shape,
)
from msir.dialects.ge.inference import AnyFloat, check_choice, check_shape, format_of, layout_of
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shapes import as_extents, relaid, window_count

__all__ = [
    "Conv2D",
    "Conv2DBackpropFilter",
    "Conv2DBackpropInput",
    "Conv2DTranspose",
    "DepthwiseConv2D",
    "DepthwiseConv2DBackpropFilter",
    "DepthwiseConv2DBackpropInput",
]


_PER_AXIS = ("ksize", "strides", "dilations")


class Convolution(NamedTuple):
    """The geometry of a 2-D convolution or of its gradient. Pairs are (height, width)."""

    layout: str
    filter_layout: str
    x: Shape
    """The shape of the image, in NHWC order."""
    filter: Shape
    """The shape of the filter: output channels, input channels of a group, height, width."""
    strides: Shape
    dilations: Shape
    pads: tuple[tuple[int, int], tuple[int, int]]
    groups: int

    @classmethod
    def of(cls, node: Node, x: Shape, filter: Shape) -> "Convolution":
        """A port's format wins over `data_format`; a filter without one is laid out like `x`."""
        attrs = node.attrs
        # In a gradient operator, the result has the format of the input that it is the gradient of.
        x_port, filter_port = (name if name in node.inputs else "y" for name in ("x", "filter"))
        # Unlike other operators, GE's convolutions refuse an image that is said to be ND.
        layout = "ND" if node.formats.get(x_port) == "ND" else format_of(node, x_port)
        filter_layout = node.formats.get(filter_port, layout)
        if layout not in ("NCHW", "NHWC"):
            raise ValueError(f"needs 'x' in format NCHW or NHWC, got {layout}")
        if filter_layout not in ("NCHW", "NHWC", "HWCN"):
            raise ValueError(f"needs 'filter' in format NCHW, NHWC or HWCN, got {filter_layout}")
        if len(x) != 4 or len(filter) != 4:
            raise ValueError(f"needs 'x' and 'filter' of rank 4, got shapes {x} and {filter}")
        pads = attrs["pads"]
        if len(pads) != 4 or any(count < 0 for count in pads):
            raise ValueError(
                f"needs 'pads' of top, bottom, left and right, none negative, got {pads}"
            )
        x, filter = relaid(x, layout, "NHWC"), relaid(filter, filter_layout, "NCHW")
        groups = attrs["groups"]
        if groups < 1 or filter[0] % groups or x[3] != filter[1] * groups:
            raise ValueError(
                f"cannot apply {filter[0]} filters over {filter[1]} channels "
                f"to an input of {x[3]} channels in {groups} group(s)"
            )
        if node.operator is not Conv2D:
            attrs = attrs_in_layout(node, layout)
        strides = spatial(attrs["strides"], layout, "strides")
        dilations = spatial(attrs["dilations"], layout, "dilations")
        pairs = pads[:2], pads[2:]
        return cls(layout, filter_layout, x, filter, strides, dilations, pairs, groups)

    @property
    def padded(self) -> Shape:
        return tuple(extent + sum(pads) for extent, pads in zip(self.x[1:3], self.pads))

    @property
    def result_shape(self) -> Shape:
        counts = map(window_count, self.padded, self.filter[2:], self.strides, self.dilations)
        return relaid((self.x[0], *counts, self.filter[0]), "NHWC", self.layout)


def attrs_in_layout(node: Node, layout: str) -> dict[str, Any]:
    """The node's attributes, restated for a `data_format` of `layout`, which its images have.

    Those with an entry for each axis are in the order of `data_format`. That has a default, so
    lists that are only valid in the order of the images are taken in that order.
    """
    order = node.attrs["data_format"]
    lists = {name: node.attrs[name] for name in _PER_AXIS if len(node.attrs.get(name, ())) == 4}
    if order in ("NCHW", "NHWC") and all(relaid(v, order, "NC") == (1, 1) for v in lists.values()):
        lists = {name: relaid(values, order, layout) for name, values in lists.items()}
    return node.attrs | lists | {"data_format": layout}


def spatial(values: Shape, layout: str, what: str) -> Shape:
    """The entries for H and W of an attribute with one for each axis."""
    batch, channel, *rest = relaid(values, layout, "NCHW")
    if (batch, channel) != (1, 1) or any(n < 1 for n in rest):
        raise ValueError(f"needs positive '{what}' with 1 for N and C of {layout}, got {values}")
    return tuple(rest)


class Conv2D(Operator):
    """Cross-correlation over H and W, plus `bias`. Int8 gives Int32, and pads with `offset_x`."""

    T = t.FLOAT | {t.I8}
    inputs = (
        Input("x", T),
        Input("filter", T),
        OptionalInput("bias", {t.F32, t.F16, t.I32}),
        OptionalInput("offset_w", {t.I8}),
    )
    outputs = (Output("y", t.FLOAT | {t.I32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x", "filter")

    @staticmethod
    def infer(
        node: Node, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int
    ) -> Spec:
        _check_offsets(x, offset_w, offset_x)
        dtype = accumulator(x.dtype)
        expected = t.F32 if dtype is t.BF16 else dtype
        if bias is not None and bias.dtype is not expected:
            raise TypeError(
                f"needs a 'bias' of {expected} for 'x' of {x.dtype}, got {bias.dtype}; "
                f"insert a Cast with dst_type = {expected.code}"
            )
        geometry = Convolution.of(node, x.shape, filter.shape)
        check_bias_shape(bias, geometry.filter[0])
        return Spec(geometry.result_shape, dtype)


class Conv2DBackpropInput(Operator):
    """The gradient of Conv2D with respect to `x`."""

    T = t.FLOATING | {t.BF16}
    inputs = (
        Input("input_size", {t.I32}, static=True),
        Input("filter", T),
        Input("out_backprop", T),
    )
    outputs = (Output("y", T),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("filter", "out_backprop")
    also = t.FLOAT

    @staticmethod
    def infer(node: Node, input_size: Shape, filter: Spec, out_backprop: Spec) -> Spec:
        geometry = Convolution.of(node, as_extents("input_size", input_size), filter.shape)
        check_shape("out_backprop", out_backprop.shape, geometry.result_shape)
        return Spec(input_size, accumulator(filter.dtype))


class Conv2DBackpropFilter(Operator):
    """The gradient of Conv2D with respect to `filter`. Half inputs give Float32."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T), Input("filter_size", {t.I32}, static=True), Input("out_backprop", T))
    outputs = (Output("y", t.FLOATING),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("x", "out_backprop")
    also = t.FLOAT

    @staticmethod
    def infer(node: Node, x: Spec, filter_size: Shape, out_backprop: Spec) -> Spec:
        geometry = Convolution.of(node, x.shape, as_extents("filter_size", filter_size))
        check_shape("out_backprop", out_backprop.shape, geometry.result_shape)
        return Spec(filter_size, t.F32 if x.dtype in t.HALF else x.dtype)


class Conv2DTranspose(AnyFloat):
    """Conv2DBackpropInput of `x`, plus `bias`. Int8 gives Int32.

    An `input_size` of zeros asks for the smallest result that fits, plus `output_padding`.
    """

    T = t.HALF | {t.I8}
    inputs = (
        Input("input_size", t.INDEX, static=True),
        Input("x", T),
        Input("filter", T),
        OptionalInput("bias", {t.F16, t.F32, t.I32}),
        OptionalInput("offset_w", {t.I8}),
    )
    outputs = (Output("y", t.FLOAT | {t.I32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("pads", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("groups", Kind.INT, 1),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("output_padding", Kind.LIST_INT, (0, 0, 0, 0)),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x", "filter")

    @staticmethod
    def infer(
        node: Node, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int
    ) -> Spec:
        dtype = accumulated(x, bias, offset_w, offset_x)
        conv = Conv2DTranspose.geometry(node, x.shape, filter.shape)
        check_bias_shape(bias, conv.x[3])
        return Spec(relaid(conv.x, "NHWC", conv.layout), dtype)

    @staticmethod
    def geometry(node: Node, x: Shape, filter: Shape) -> Convolution:
        """The geometry of the convolution whose transpose this is."""
        asked = as_extents("input_size", node.inputs["input_size"])
        extra = node.attrs["output_padding"]
        layout = layout_of(node, "x", x)
        channels = relaid(filter, node.formats.get("filter", layout), "C")[0] * node.attrs["groups"]
        conv = Convolution.of(node, relaid((x[0], 1, 1, channels), "NHWC", layout), filter)
        more = relaid(extra, layout, "HW")
        limits = map(max, conv.strides, conv.dilations)
        if any(relaid(extra, layout, "NC")) or not all(0 <= n < m for n, m in zip(more, limits)):
            raise ValueError(
                f"needs 'output_padding' below the stride or the dilation, and 0 for N and C, got {extra}"
            )
        spans = [(size - 1) * step + 1 for size, step in zip(conv.filter[2:], conv.dilations)]
        per_axis = zip(relaid(x, layout, "HW"), conv.strides, spans, conv.pads, more)
        extents = [
            (count - 1) * stride + span - sum(pads) + n for count, stride, span, pads, n in per_axis
        ]
        implied = relaid((x[0], *extents, channels), "NHWC", layout)
        if any(asked) and asked != implied:
            if any(extra):
                raise ValueError(
                    f"gives shape {implied} with this 'output_padding', but 'input_size' is {asked}"
                )
            conv = Convolution.of(node, asked, filter)
            check_shape("x", x, conv.result_shape)
            return conv
        if any(n < 1 for n in extents) or relaid(x, layout, "C") != conv.filter[:1]:
            raise ValueError(f"cannot apply a 'filter' of shape {filter} to 'x' of shape {x}")
        return conv._replace(x=relaid(implied, layout, "NHWC"))


class Depthwise(Operator):
    """A convolution with a group for each channel."""

    also = t.FLOAT

    @staticmethod
    def geometry(node: Node, x: Shape, filter: Shape) -> tuple[Convolution, str]:
        """The geometry of the equivalent grouped convolution with an HWCN filter, and this filter's
        format.
        """
        x_port = next(port for port in ("x", "input", "out_backprop") if port in node.inputs)
        layout = node.formats.get("filter" if "filter" in node.inputs else "filter_grad", "HWCN")
        check_choice("the format of the filter", layout, ("HWCN", "NCHW", "NHWC"))
        height, width, channels, multiplier = relaid(filter, layout, "HWCN")
        images = layout_of(node, x_port, x)
        # As for Conv2D, the forward operator's `data_format` is overwritten from its input.
        attrs = node.attrs if "x" in node.inputs else attrs_in_layout(node, images)
        attrs = attrs | {"groups": channels, "data_format": images}
        grouped = Node(Conv2D, dict.fromkeys(("x", "filter")), attrs, {"filter": "HWCN"})
        return Convolution.of(grouped, x, (height, width, 1, channels * multiplier)), layout


class DepthwiseConv2D(Depthwise):
    """Conv2D of each channel by itself.

    `filter` is [H, W, channels, multiplier]; in format NCHW it is [multiplier, channels, H, W].
    """

    T = {t.F16, t.I4, t.I8}
    inputs = (
        Input("x", T),
        Input("filter", T),
        OptionalInput("bias", {t.F16, t.F32, t.I32}),
        OptionalInput("offset_w", T),
    )
    outputs = (Output("y", {t.F16, t.F32, t.I32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("pads", Kind.LIST_INT),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("offset_x", Kind.INT, 0),
    )
    agree = ("x", "filter")

    @staticmethod
    def infer(
        node: Node, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int
    ) -> Spec:
        _check_offsets(x, offset_w, offset_x)
        check_bias_dtype(bias, dtype := accumulator(x.dtype))
        conv, _ = Depthwise.geometry(node, x.shape, filter.shape)
        check_bias_shape(bias, conv.filter[0])
        return Spec(conv.result_shape, dtype)


class DepthwiseConv2DBackpropInput(Depthwise):
    """The gradient of DepthwiseConv2D with respect to `x`."""

    inputs = (
        Input("input_size", t.INDEX, static=True),
        Input("filter", {t.F16}),
        Input("out_backprop", {t.F16}),
    )
    outputs = (Output("input_grad", {t.F16, t.F32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("pads", Kind.LIST_INT),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("filter", "out_backprop")

    @staticmethod
    def infer(node: Node, input_size: Shape, filter: Spec, out_backprop: Spec) -> Spec:
        conv, _ = Depthwise.geometry(node, as_extents("input_size", input_size), filter.shape)
        check_shape("out_backprop", out_backprop.shape, conv.result_shape)
        return filter.reshaped(input_size)


class DepthwiseConv2DBackpropFilter(Depthwise):
    """The gradient of DepthwiseConv2D with respect to `filter`, in Float32."""

    inputs = (
        Input("input", {t.F16}),
        Input("filter_size", t.INDEX, static=True),
        Input("out_backprop", {t.F16}),
    )
    outputs = (Output("filter_grad", {t.F32}),)
    attrs = (
        Attr("strides", Kind.LIST_INT),
        Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1)),
        Attr("pads", Kind.LIST_INT),
        Attr("data_format", Kind.STRING, "NHWC"),
    )
    agree = ("input", "out_backprop")

    @staticmethod
    def infer(node: Node, input: Spec, filter_size: Shape, out_backprop: Spec) -> Spec:
        conv, _ = Depthwise.geometry(node, input.shape, as_extents("filter_size", filter_size))
        check_shape("out_backprop", out_backprop.shape, conv.result_shape)
        return Spec(filter_size, t.F32)


def _check_offsets(x: Spec, offset_w: Spec | None, offset_x: int) -> None:
    if offset_w is not None:
        raise ValueError("reserves 'offset_w', which must stay unwired")
    if offset_x and (x.dtype is not t.I8 or not -128 <= offset_x <= 127):
        raise ValueError(f"takes an 'offset_x' from -128 to 127, for Int8 only, got {offset_x}")
