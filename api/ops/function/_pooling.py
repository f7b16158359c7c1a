"""Pooling, with fixed windows and with windows that adapt to the size of the result."""

from math import prod
from typing import Any

from msir.dialects.dtypes import I64, Shape
from msir.runtime.functions import pooling
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.windows import Pads, explicit_pads, per_axis
from msir.runtime.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "lp_pool1d", "lp_pool2d", "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d",
    "max_unpool3d",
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


def _lp_pool(
    x: Tensor, count: int, power: float, kernel_size: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    if not power:
        raise ValueError("norm_type cannot be 0")
    sizes, strides, pads = _geometry(count, kernel_size, stride, 0)
    return (pooling.avg_pool(x**power, sizes, strides, pads, ceil_mode) * prod(sizes)) ** (
        1 / power
    )


def lp_pool1d(
    x: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window."""
    return _lp_pool(x, 1, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    x: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window."""
    return _lp_pool(x, 2, norm_type, kernel_size, stride, ceil_mode)


def _max_unpool(x: Tensor, indices: Tensor, count: int, output_size: Any, *window: Any) -> Tensor:
    """Zeros, with each element at the position in its channel that the pooling gave."""
    if x.ndim - count not in (1, 2) or indices.shape != x.shape:
        raise ValueError(
            f"max_unpool{count}d needs an input of rank {count + 1} or {count + 2} and indices of its shape, got {x.shape} and {indices.shape}"
        )
    geometry = zip(x.shape[-count:], *_geometry(count, *window))
    extents = tuple((n - 1) * step + size - sum(pair) for n, size, step, pair in geometry)
    extents = as_shape(() if output_size is None else output_size)[-count:] or extents
    channels, flat = x.shape[:-count], (*x.shape[:-count], prod(x.shape[-count:]))
    blank = x.new_zeros((*channels, prod(extents)))
    filled = blank.scatter(-1, indices.reshape(flat).astype(I64), x.reshape(flat))
    return filled.reshape((*channels, *extents))


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    return _max_unpool(x, indices, 1, output_size, kernel_size, stride, padding)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    return _max_unpool(x, indices, 2, output_size, kernel_size, stride, padding)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Tensor:
    return _max_unpool(x, indices, 3, output_size, kernel_size, stride, padding)
