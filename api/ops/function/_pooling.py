"""Pooling, with fixed windows and with windows that adapt to the size of the result."""

from typing import Any

from msir.dialects.dtypes import Shape
from msir.runtime.functions import pooling
from msir.runtime.functions.windows import Pads, explicit_pads, per_axis
from msir.runtime.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "max_pool2d", "max_pool3d",
]  # fmt: skip


def _geometry(count: int, kernel_size: Any, stride: Any, padding: Any) -> tuple[Shape, Shape, Pads]:
    sizes = per_axis(kernel_size, count, "kernel_size")
    strides = sizes if stride is None else per_axis(stride, count, "stride")
    return sizes, strides, explicit_pads(padding, count)


def avg_pool1d(
    input_x: Tensor,
    kernel_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    geometry = _geometry(1, kernel_size, stride, padding)
    return pooling.avg_pool(input_x, *geometry, ceil_mode, count_include_pad)


def avg_pool2d(
    input_x: Tensor,
    kernel_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = 0,
) -> Tensor:
    geometry = _geometry(2, kernel_size, stride, padding)
    return pooling.avg_pool(input_x, *geometry, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input_x: Tensor,
    kernel_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = 0,
) -> Tensor:
    geometry = _geometry(3, kernel_size, stride, padding)
    return pooling.avg_pool(input_x, *geometry, ceil_mode, count_include_pad, divisor_override)


def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    geometry = _geometry(2, kernel_size, stride, padding)
    dilations = per_axis(dilation, 2, "dilation")
    return pooling.max_pool(x, *geometry, dilations, ceil_mode, return_indices)


def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    geometry = _geometry(3, kernel_size, stride, padding)
    dilations = per_axis(dilation, 3, "dilation")
    return pooling.max_pool(x, *geometry, dilations, ceil_mode, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    return pooling.adaptive_avg_pool(input, output_size, 1)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    return pooling.adaptive_avg_pool(input, output_size, 2)


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    return pooling.adaptive_avg_pool(input, output_size, 3)


def adaptive_max_pool1d(input: Tensor, output_size: Any) -> Any:
    return pooling.adaptive_max_pool(input, output_size, 1)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return pooling.adaptive_max_pool(input, output_size, 2, return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return pooling.adaptive_max_pool(input, output_size, 3, return_indices)
