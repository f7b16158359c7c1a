"""Convolutions and poolings."""

from math import prod
from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import same_padding
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, chosen, unsupported
from msir.lowering.importers.tensorflow.operators.networks import CHANNELS_FIRST
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import pooling
from msir.runtime.functions.convolution import convolve, convolve_transposed
from msir.runtime.functions.creation import as_new_shape, iota
from msir.runtime.functions.windows import windows
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_GEOMETRY = ("strides", "padding", "explicit_paddings", "dilations", "data_format")


class _Window(NamedTuple):
    """The sizes, strides, pads and dilations have an entry for each spatial axis."""

    sizes: Ints
    strides: Ints
    pads: list[tuple[int, int]]
    dilations: Ints
    is_channels_first: bool

    def to_channels_first(self, x: Tensor) -> Tensor:
        return x if self.is_channels_first else x.transpose((0, x.ndim - 1, *range(1, x.ndim - 1)))

    def from_channels_first(self, y: Tensor) -> Tensor:
        return y if self.is_channels_first else y.transpose((0, *range(2, y.ndim), 1))

    def channels(self, shape: Ints) -> int:
        return shape[1 if self.is_channels_first else -1]


def _spatial(values: Any, data_format: str) -> Any:
    return values[2:] if chosen("data_format", data_format, CHANNELS_FIRST) else values[1:-1]


def _per_axis(name: str, values: Ints, rank: int, data_format: str) -> Ints:
    if len(values) != rank or min(values) < 1:
        raise ValueError(f"needs {rank} positive {name}, got {list(values)}")
    spatial: Ints = _spatial(values, data_format)
    if prod(spatial) != prod(values):
        raise unsupported(
            f"{name} = {list(values)}, which is not 1 for the batch and the channels,"
        )
    return spatial


def _window(
    shape: Ints,
    sizes: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    dilations: Ints = (),
    data_format: str = "NHWC",
) -> _Window:
    rank = len(sizes) + 2
    if len(shape) != rank:
        raise ValueError(f"needs an input of rank {rank}, got shape {list(shape)}")
    strides = _per_axis("strides", strides, rank, data_format)
    dilations = _per_axis("dilations", dilations or (1,) * rank, rank, data_format)
    paddings = {
        "VALID": [(0, 0)] * len(sizes),
        "SAME": [*map(same_padding, _spatial(shape, data_format), sizes, strides, dilations)],
        "EXPLICIT": _spatial([*zip(explicit_paddings[::2], explicit_paddings[1::2])], data_format),
    }
    pads = chosen("padding", padding, paddings)
    return _Window(sizes, strides, pads, dilations, CHANNELS_FIRST[data_format])


def _outputs_first(filter: Tensor) -> Tensor:
    """TensorFlow's filters are (*window, inputs, outputs)."""
    return filter.transpose((filter.ndim - 1, filter.ndim - 2, *range(filter.ndim - 2)))


@rule("Conv2D", "Conv3D", also=_GEOMETRY)
def convolution(x: Tensor, filter: Tensor, **geometry: Any) -> Tensor:
    window = _window(x.shape, filter.shape[:-2], **geometry)
    groups = int(window.channels(x.shape) // filter.shape[-2])
    if x.ndim == 4 and x.dtype in t.FLOAT and not window.is_channels_first:
        return apply(
            ge.Conv2D,
            x,
            filter,
            formats={"filter": "HWCN"},
            strides=(1, *window.strides, 1),
            pads=(*window.pads[0], *window.pads[1]),
            dilations=(1, *window.dilations, 1),
            groups=groups,
        )
    operands = window.to_channels_first(x), _outputs_first(filter)
    y = convolve(*operands, None, window.strides, window.pads, window.dilations, groups)
    return window.from_channels_first(y)


def _as_grouped(filter: Tensor) -> Tensor:
    """A depthwise filter, as that of a convolution with a group for each channel."""
    return filter.reshape((*filter.shape[:2], 1, prod(filter.shape[2:])))


@rule("DepthwiseConv2dNative", also=_GEOMETRY)
def depthwise_convolution(x: Tensor, filter: Tensor, **geometry: Any) -> Tensor:
    if _window(x.shape, filter.shape[:2], **geometry).channels(x.shape) != filter.shape[2]:
        raise ValueError(f"a filter of shape {filter.shape} does not fit an input of {x.shape}")
    return convolution(x, _as_grouped(filter), **geometry)


@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2", sizes=(0,), also=_GEOMETRY)
def transposed_convolution(sizes: Sizes, filter: Tensor, x: Tensor, **geometry: Any) -> Tensor:
    """`sizes` is the shape of the result, or only its height and width."""
    shape, data_format = as_new_shape(sizes), geometry.get("data_format", "NHWC")
    if len(shape) == 2:
        batch, depth = x.shape[0], filter.shape[-2]
        shape = (batch, depth, *shape) if data_format == "NCHW" else (batch, *shape, depth)
    window = _window(shape, filter.shape[:-2], **geometry)
    x, cuts = window.to_channels_first(x), []
    for n, wanted, size, stride, (before, _), dilation in zip(
        x.shape[2:], _spatial(shape, data_format), *window[:4]
    ):
        cuts.append((before, (n - 1) * stride + (size - 1) * dilation + 1 - before - wanted))
    groups = int(window.channels(shape) // filter.shape[-2])
    weight = _outputs_first(filter)
    y = convolve_transposed(x, weight, None, window.strides, cuts, window.dilations, groups)
    return window.from_channels_first(y)


@rule("DepthwiseConv2dNativeBackpropInput", sizes=(0,), also=_GEOMETRY)
def transposed_depthwise(sizes: Sizes, filter: Tensor, x: Tensor, **geometry: Any) -> Tensor:
    return transposed_convolution(sizes, _as_grouped(filter), x, **geometry)


def _pool_window(x: Tensor, ksize: Ints, **geometry: Any) -> _Window:
    sizes = _per_axis("ksize", ksize, x.ndim, geometry.get("data_format", "NHWC"))
    return _window(x.shape, sizes, **geometry)


@rule("MaxPool", "MaxPool3D", also=_GEOMETRY)
def max_pool(x: Tensor, ksize: Ints, **geometry: Any) -> Tensor:
    window = _pool_window(x, ksize, **geometry)
    return window.from_channels_first(pooling.max_pool(window.to_channels_first(x), *window[:3]))


@rule("MaxPoolV2", known=(1, 2), also=_GEOMETRY)
def max_pool_of_inputs(x: Tensor, ksize: Ints, strides: Ints, **geometry: Any) -> Tensor:
    return max_pool(x, ksize, strides=strides, **geometry)


@rule("MaxPoolWithArgmax", also=_GEOMETRY)
def max_pool_with_places(
    x: Tensor,
    ksize: Ints,
    out_type: DType = t.I64,
    include_batch_in_index: bool = False,
    **geometry: Any,
) -> list[Tensor]:
    window = _pool_window(x, ksize, **geometry)
    pooled = pooling.max_pool(window.to_channels_first(x), *window[:3], return_indices=True)
    y, cells = map(window.from_channels_first, pooled)
    places = cells * x.shape[3] + iota(x.shape[3])
    if include_batch_in_index:
        places = places + iota(x.shape[0]).reshape((x.shape[0], 1, 1, 1)) * prod(x.shape[1:])
    return [y, places.astype(out_type)]


@rule("AvgPool", "AvgPool3D", also=_GEOMETRY)
def average_pool(x: Tensor, ksize: Ints, **geometry: Any) -> Tensor:
    window = _pool_window(x, ksize, **geometry)
    y = pooling.avg_pool(window.to_channels_first(x), *window[:3], count_include_pad=False)
    return window.from_channels_first(y)


def _patches(x: Tensor, window: _Window, fill: Any) -> Tensor:
    """The axes are the batch, the row, the column, the two of the window, and the channel."""
    return windows(window.to_channels_first(x), *window[:4], fill).transpose((0, 2, 3, 4, 5, 1))


@rule("ExtractImagePatches")
def patches(x: Tensor, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Tensor:
    y = _patches(x, _pool_window(x, ksizes, strides=strides, padding=padding, dilations=rates), 0)
    return y.reshape((*y.shape[:3], prod(y.shape[3:])))


@rule("Dilation2D")
def dilate(x: Tensor, filter: Tensor, strides: Ints, rates: Ints, padding: str) -> Tensor:
    window = _window(x.shape, filter.shape[:2], strides, padding, dilations=rates)
    if not x.dtype.is_float:
        raise unsupported(f"the dilation of {x.dtype}")
    return apply(ge.ReduceMax, _patches(x, window, x.dtype.limits[0]) + filter, (3, 4))
