"""Convolutions over D, H and W, and their gradients."""

from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.contraction import check_bias_dtype, check_bias_shape
from msir.dialects.ge.inference import check_choice, check_shape, format_of
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shapes import as_extents, relaid, window_count

__all__ = ["Conv3D", "Conv3DBackpropFilter", "Conv3DBackpropInput"]

_ATTRS = (
    Attr("strides", Kind.LIST_INT),
    Attr("pads", Kind.LIST_INT),
    Attr("dilations", Kind.LIST_INT, (1, 1, 1, 1, 1)),
    Attr("groups", Kind.INT, 1),
    Attr("data_format", Kind.STRING, "NDHWC"),
)


class Volume(NamedTuple):
    """The geometry of a 3-D convolution or of its gradient. Shapes are in NCDHW order."""

    layout: str
    filter_layout: str
    x: Shape
    filter: Shape
    strides: Shape
    dilations: Shape
    pads: list[tuple[int, int]]
    groups: int

    @classmethod
    def of(cls, node: Node, x: Shape, filter: Shape) -> "Volume":
        """A port's format wins over `data_format`; a filter without one is laid out like `x`."""
        x_port, filter_port = (name if name in node.inputs else "y" for name in ("x", "filter"))
        layout = format_of(node, x_port)
        filter_layout = node.formats.get(filter_port, layout)
        check_choice("the format of x", layout, ("NCDHW", "NDHWC"))
        check_choice("the format of the filter", filter_layout, ("NCDHW", "NDHWC", "DHWCN"))
        if len(x) != 5 or len(filter) != 5:
            raise ValueError(f"needs 'x' and 'filter' of rank 5, got shapes {x} and {filter}")
        pads, groups = node.attrs["pads"], node.attrs["groups"]
        if len(pads) != 6 or min(pads) < 0:
            raise ValueError(f"needs two 'pads' for each of D, H and W, none negative, got {pads}")
        x, filter = relaid(x, layout, "NCDHW"), relaid(filter, filter_layout, "NCDHW")
        if groups < 1 or filter[0] % groups or x[1] != filter[1] * groups:
            raise ValueError(
                f"cannot apply {filter[0]} filters over {filter[1]} channels "
                f"to an input of {x[1]} channels in {groups} group(s)"
            )
        strides, dilations = (_spatial(node, layout, name) for name in ("strides", "dilations"))
        pairs = list(zip(pads[::2], pads[1::2]))
        return cls(layout, filter_layout, x, filter, strides, dilations, pairs, groups)

    @property
    def result_shape(self) -> Shape:
        padded = (extent + sum(pair) for extent, pair in zip(self.x[2:], self.pads))
        counts = map(window_count, padded, self.filter[2:], self.strides, self.dilations)
        return relaid((self.x[0], self.filter[0], *counts), "NCDHW", self.layout)


def _spatial(node: Node, layout: str, name: str) -> Shape:
    values = relaid(node.attrs[name], layout, "NCDHW")
    if values[:2] != (1, 1) or min(values) < 1:
        raise ValueError(
            f"needs positive '{name}' with 1 for N and C of {layout}, got {node.attrs[name]}"
        )
    return values[2:]


class Conv3D(Operator):
    """Cross-correlation of floats over D, H and W, plus `bias`.

    `strides` and `dilations` are in the order of `x`, and `pads` has a pair for each of D, H and W.
    """

    inputs = (
        Input("x", t.HALF),
        Input("filter", t.HALF),
        OptionalInput("bias", {t.F16, t.F32}),
        OptionalInput("offset_w", {t.I8}),
    )
    outputs = (Output("y", t.FLOAT),)
    attrs = (*_ATTRS, Attr("offset_x", Kind.INT, 0))
    agree = ("x", "filter")
    also = t.ANY_FLOAT

    @staticmethod
    def infer(
        node: Node, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None, offset_x: int
    ) -> Spec:
        if offset_w is not None or offset_x:
            raise ValueError("reserves 'offset_w' and 'offset_x', which serve quantised inputs")
        check_bias_dtype(bias, x.dtype)
        volume = Volume.of(node, x.shape, filter.shape)
        check_bias_shape(bias, volume.filter[0])
        return x.reshaped(volume.result_shape)


class Conv3DBackpropInput(Operator):
    """The gradient of Conv3D with respect to `x`."""

    T = t.ANY_FLOAT
    inputs = (
        Input("input_size", t.INDEX, static=True),
        Input("filter", T),
        Input("out_backprop", T),
    )
    outputs = (Output("y", T),)
    attrs = _ATTRS
    agree = ("filter", "out_backprop")

    @staticmethod
    def infer(node: Node, input_size: Shape, filter: Spec, out_backprop: Spec) -> Spec:
        volume = Volume.of(node, as_extents("input_size", input_size), filter.shape)
        check_shape("out_backprop", out_backprop.shape, volume.result_shape)
        return filter.reshaped(input_size)


class Conv3DBackpropFilter(Operator):
    """The gradient of Conv3D with respect to `filter`. Half inputs give Float32."""

    T = t.ANY_FLOAT
    inputs = (Input("x", T), Input("filter_size", {t.I32}, static=True), Input("out_backprop", T))
    outputs = (Output("y", t.FLOATING),)
    attrs = _ATTRS
    agree = ("x", "out_backprop")

    @staticmethod
    def infer(node: Node, x: Spec, filter_size: Shape, out_backprop: Spec) -> Spec:
        volume = Volume.of(node, x.shape, as_extents("filter_size", filter_size))
        check_shape("out_backprop", out_backprop.shape, volume.result_shape)
        return Spec(filter_size, t.F32 if x.dtype in t.HALF else x.dtype)
