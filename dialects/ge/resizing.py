"""Resizing images, which are NHWC unless the format of the first input is NCHW."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import AnyFloat, check_choice, check_shape, layout_of
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_tuple, relaid

__all__ = [
    "ResizeBilinearV2",
    "ResizeBilinearV2Grad",
    "ResizeNearestNeighborV2",
    "ResizeNearestNeighborV2Grad",
]


def _resized(node: Node, x: Spec, size: Axes) -> Spec:
    layout = layout_of(node, node.operator.inputs[0].name, x.shape)
    batch, channels, *extents = relaid(x.shape, layout, "NCHW")
    if len(as_tuple(size)) != 2 or any(n < 1 for n in (*as_tuple(size), *extents)):
        raise ValueError(f"needs a positive height and width, got {tuple(extents)} and {size}")
    if node.attrs["align_corners"] and node.attrs["half_pixel_centers"]:
        raise ValueError("takes 'align_corners' or 'half_pixel_centers', but not both")
    return x.reshaped(relaid((batch, channels, *as_tuple(size)), "NCHW", layout))


class ResizeBilinearV2(AnyFloat):
    """Linear interpolation along H and W, giving `dtype`. UInt8 results are truncated.

    Pixel `i` samples `i * in / out`; with `half_pixel_centers` `(i + 0.5) * in / out - 0.5`; and with
    `align_corners` `i * (in - 1) / (out - 1)`. `x` is NHWC unless its format is NCHW.
    """

    inputs = (
        Input("x", t.SIGNED | t.FLOATING | {t.U16, t.U8}),
        Input("size", {t.I32}, static=True),
    )
    outputs = (Output("y", {t.F16, t.F32, t.U8}),)
    attrs = (
        Attr("align_corners", Kind.BOOL, False),
        Attr("half_pixel_centers", Kind.BOOL, False),
        Attr("dtype", Kind.TYPE, t.F32),
    )

    @staticmethod
    def infer(node: Node, x: Spec, size: Axes, dtype: DType) -> Spec:
        check_choice("dtype", dtype, (t.F32, t.F16, t.U8, t.BF16, t.F64))
        return _resized(node, x, size).cast(dtype)


class ResizeBilinearV2Grad(AnyFloat):
    """The gradient of ResizeBilinearV2. Only the shape of `original_image` matters."""

    inputs = (Input("grads", {t.F32}), Input("original_image", t.FLOATING))
    outputs = (Output("y", {t.F32}),)
    attrs = (Attr("align_corners", Kind.BOOL, False), Attr("half_pixel_centers", Kind.BOOL, False))

    @staticmethod
    def infer(node: Node, grads: Spec, original_image: Spec) -> Spec:
        layout = layout_of(node, "grads", grads.shape)
        result = _resized(node, grads, relaid(original_image.shape, layout, "HW"))
        check_shape("original_image", original_image.shape, result.shape)
        return result


class ResizeNearestNeighborV2(Operator):
    """Copies the nearest pixel along H and W. `x` is NHWC unless its format is NCHW.

    Pixel `i` takes the floor of `i * in / out`; with `half_pixel_centers` of `(i + 0.5) * in / out`;
    and with `align_corners` of `i * (in - 1) / (out - 1) + 0.5`.
    """

    T = t.SIGNED | t.ANY_FLOAT | {t.U16, t.U8}
    inputs = (Input("x", T), Input("size", {t.I32}, static=True))
    outputs = (Output("y", T),)
    attrs = (Attr("align_corners", Kind.BOOL, False), Attr("half_pixel_centers", Kind.BOOL, False))
    infer = staticmethod(_resized)


class ResizeNearestNeighborV2Grad(Operator):
    """The gradient of ResizeNearestNeighborV2 for an input whose height and width are `size`."""

    T = t.SIGNED | t.ANY_FLOAT | {t.U16, t.U8}
    inputs = (Input("grads", T), Input("size", {t.I32}, static=True))
    outputs = (Output("y", T),)
    attrs = (Attr("align_corners", Kind.BOOL, False), Attr("half_pixel_centers", Kind.BOOL, False))

    @staticmethod
    def infer(node: Node, grads: Spec, size: Axes) -> Spec:
        return _resized(node, grads, size)
