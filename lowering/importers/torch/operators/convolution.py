"""Convolutions, and the unfolding of images into windows."""

from collections.abc import Sequence
from math import prod
from typing import Any

from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import window_count
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.torch.table import pullback, rule
from msir.runtime.functions.convolution import convolve, convolve_transposed
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import Pads, overlap_add, windows
from msir.runtime.operators.axes import other_axes, total
from msir.runtime.tensor import Tensor


def per_axis(values: Sequence[int], count: int) -> Shape:
    """One value stands for all the axes."""
    return tuple(values) * (count // len(values))


def on_both_sides(padding: Sequence[int], count: int) -> Pads:
    return [(n, n) for n in per_axis(padding, count)]


@rule("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape | str,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
) -> Tensor:
    count, is_batched = weight.ndim - 2, x.ndim == weight.ndim
    strides, dilations = per_axis(stride, count), per_axis(dilation, count)
    if isinstance(padding, str):
        share = chosen("padding", padding, {"valid": 0, "same": 1})
        reaches = [share * (size - 1) * step for size, step in zip(weight.shape[2:], dilations)]
        pads: Pads = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        pads = on_both_sides(padding, count)
    if transposed:
        pads = [(a, b - more) for (a, b), more in zip(pads, per_axis(output_padding, count))]
    images = widened(x if is_batched else x.expand_dims(0))
    function = convolve_transposed if transposed else convolve
    y = function(images, widened(weight), bias, strides, pads, dilations, groups)
    return y if is_batched else y.reshape(y.shape[1:])


@rule("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding")
def forward_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Shape = (1,),
    padding: Shape | str = (0,),
    dilation: Shape = (1,),
    groups: int = 1,
) -> Tensor:
    return convolution(x, weight, bias, stride, padding, dilation, False, (0,), groups)


@rule("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Shape = (1,),
    padding: Shape = (0,),
    output_padding: Shape = (0,),
    groups: int = 1,
    dilation: Shape = (1,),
) -> Tensor:
    return convolution(x, weight, bias, stride, padding, dilation, True, output_padding, groups)


@rule("convolution_backward")
def convolution_backward(
    dy: Tensor, x: Tensor, weight: Tensor, bias_shape: Shape | None, *options: Any
) -> list[Tensor | None]:
    *geometry, mask = options
    dx, dweight = pullback(lambda x, w: convolution(x, w, None, *geometry), dy, x, weight)
    dbias = total(widened(dy), other_axes(dy.ndim, 1), keep_dims=False)
    return [y if is_wanted else None for is_wanted, y in zip(mask, (dx, dweight, dbias))]


@rule("im2col")
def unfolded(x: Tensor, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Tensor:
    patches = windows(x, kernel, stride, on_both_sides(padding, 2), dilation)
    first = x.ndim - 2
    columns = patches.transpose((*range(first), first + 2, first + 3, first, first + 1))
    return columns.reshape((*x.shape[:-3], x.shape[-3] * prod(kernel), prod(columns.shape[-2:])))


@rule("col2im")
def folded(
    x: Tensor, size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Tensor:
    counts = [
        window_count(n + 2 * pad, (k - 1) * d + 1, step)
        for n, k, d, pad, step in zip(size, kernel, dilation, padding, stride)
    ]
    columns = widened(x).reshape((*x.shape[:-2], x.shape[-2] // prod(kernel), *kernel, *counts))
    first = x.ndim - 1
    patches = columns.transpose((*range(first), first + 2, first + 3, first, first + 1))
    return overlap_add(patches, size, stride, on_both_sides(padding, 2), dilation)
