"""Convolutions, poolings, padding and resizing. The batch axis is optional."""

from typing import Any

from msir import ops
from msir.dialects.dtypes import Shape
from msir.ops import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool2d,
    grid_sample,
    pixel_shuffle,
)
from msir.ops.function._image import _target
from msir.ops.function._pooling import _geometry
from msir.runtime.functions import pooling
from msir.runtime.functions import windows as w
from msir.runtime.functions.convolution import convolve
from msir.runtime.functions.resampling import resample
from msir.runtime.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "conv1d", "conv2d", "conv3d",
    "conv_transpose2d", "fold", "grid_sample", "interpolate", "max_pool2d", "max_unpool2d", "pad",
    "pixel_shuffle", "unfold", "upsample",
]  # fmt: skip


def _pads(padding: Any, sizes: Shape, strides: Shape, dilations: Shape) -> w.Pads:
    if not isinstance(padding, str):
        return w.explicit_pads(padding, len(sizes))
    if padding not in ("same", "valid"):
        raise ValueError(f"padding must be ints, 'same' or 'valid', got {padding!r}")
    if padding == "same" and max(strides) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, got {strides}")
    # With a stride of 1, the padding does not depend on the extents.
    return w.mode_pads(padding, 0, (1,) * len(sizes), sizes, strides, dilations)


def _convolution(
    count: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    if x.ndim == count + 1:
        return _convolution(count, x[None], weight, bias, stride, padding, dilation, groups)[0]
    strides = w.per_axis(stride, count, "stride")
    dilations = w.per_axis(dilation, count, "dilation")
    pads = _pads(padding, weight.shape[-count:], strides, dilations)
    return convolve(x, weight, bias, strides, pads, dilations, groups)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    x = input[None] if input.ndim == 3 else input
    y = ops.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return y[0] if input.ndim == 3 else y


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    geometry = _geometry(1, kernel_size, stride, padding)
    return pooling.avg_pool(input, *geometry, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    geometry = _geometry(2, kernel_size, stride, padding)
    return pooling.avg_pool(input, *geometry, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    geometry = _geometry(3, kernel_size, stride, padding)
    return pooling.avg_pool(input, *geometry, ceil_mode, count_include_pad, divisor_override)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return ops.max_pool2d(input, kernel_size, stride, padding, dilation, return_indices, ceil_mode)


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return pooling.adaptive_max_pool(input, output_size, 1, return_indices)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    """Zeros, with each element at the position in its channel that `max_pool2d` gave."""
    return ops.max_unpool2d(input, indices, kernel_size, stride, padding, output_size)


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    if input.ndim == 3:
        return unfold(input[None], kernel_size, dilation, padding, stride)[0]
    return ops.unfold(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    if input.ndim == 2:
        return fold(input[None], output_size, kernel_size, dilation, padding, stride)[0]
    return ops.fold(input, output_size, kernel_size, dilation, padding, stride)


def pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    is_default = isinstance(value, int | float) and value == 0
    return ops.pad(input, pad, mode, None if is_default else value)


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Unlike `ops.interpolate`, bicubic has PyTorch's weights, and one cell samples the centre."""
    options = size, scale_factor, mode, align_corners, recompute_scale_factor
    if mode not in ("linear", "bicubic"):
        return ops.interpolate(input, *options)
    sizes, steps = _target(input, *options)
    return resample(input, sizes, mode, bool(align_corners), not align_corners, steps)


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    return interpolate(input, size, scale_factor, mode, align_corners)
