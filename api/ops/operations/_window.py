"""Convolutions and poolings."""

from collections.abc import Callable
from typing import Any

from msir.common._names import refuse_options
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import relaid
from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.functions import pooling
from msir.runtime.functions import windows as w
from msir.runtime.functions.creation import as_shape, iota
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "AdaptiveAvgPool2D", "AdaptiveAvgPool3D", "AdaptiveMaxPool2D", "AvgPool", "AvgPool3D",
    "BiasAdd", "Conv2D", "Conv2DBackpropInput", "Conv2DTranspose", "Conv3D", "Conv3DTranspose",
    "MaxPool", "MaxPool3D", "MaxPoolWithArgmax", "MaxPoolWithArgmaxV2",
]  # fmt: skip


def _channels_first(x: Tensor, data_format: str) -> Tensor:
    if data_format not in ("NCHW", "NHWC", "NCDHW"):
        raise ValueError(f"data_format must be NCHW, NHWC or NCDHW, got {data_format!r}")
    return ops.movedim(x, -1, 1) if data_format == "NHWC" else x


def _in_format(y: Tensor, data_format: str) -> Tensor:
    return ops.movedim(y, 1, -1) if data_format == "NHWC" else y


def _check_weight(weight: Tensor, channels: int, kernel_size: Any, mode: int) -> None:
    if mode != 1:
        raise ValueError(f"mode must be 1, which is cross-correlation, got {mode}")
    sizes = w.per_axis(kernel_size, weight.ndim - 2, "kernel_size")
    if weight.shape[0] != channels or weight.shape[2:] != sizes:
        raise ValueError(
            f"a weight of shape {weight.shape} does not have {channels} kernels of size {kernel_size}"
        )


def _geometry(
    x: Tensor, count: int, kernel_size: Any, stride: Any, pad_mode: str, pad: Any
) -> tuple[Shape, Shape, w.Pads]:
    w.check_rank(x, count, "pooling")
    sizes = w.per_axis(kernel_size, count, "kernel_size")
    strides = w.per_axis(stride, count, "strides")
    return sizes, strides, w.mode_pads(pad_mode, pad, x.shape[2:], sizes, strides, (1,) * count)


class BiasAdd(Primitive):
    def __init__(self, data_format: str = "NCHW") -> None:
        self.data_format = data_format

    def __call__(self, input_x: Tensor, bias: Tensor) -> Tensor:
        y = ops.bias_add(_channels_first(input_x, self.data_format), bias)
        return _in_format(y, self.data_format)


class _Convolution(Primitive):
    _function: Callable[..., Tensor]

    def __init__(
        self,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        self.out_channel = out_channel
        self.kernel_size = kernel_size
        self.mode = mode
        self.pad_mode = pad_mode
        self.pad = pad
        self.stride = stride
        self.dilation = dilation
        self.group = group
        self.data_format = data_format

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        x, weight = (_channels_first(given, self.data_format) for given in (x, weight))
        _check_weight(weight, self.out_channel, self.kernel_size, self.mode)
        y = self._function(
            x, weight, None, self.stride, self.pad_mode, self.pad, self.dilation, self.group
        )
        return _in_format(y, self.data_format)


class Conv2D(_Convolution):
    _function = staticmethod(ops.conv2d)


class Conv3D(_Convolution):
    _function = staticmethod(ops.conv3d)

    def __init__(
        self,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            out_channel, kernel_size, mode, pad_mode, pad, stride, dilation, group, data_format
        )


class Conv2DTranspose(Primitive):
    """The gradient of a Conv2D by its input of shape `input_size`. The weight gives the channels."""

    def __init__(
        self,
        out_channel: int,
        kernel_size: Any,
        pad_mode: str = "valid",
        pad: Any = 0,
        pad_list: Any = None,
        mode: int = 1,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        self.out_channel = out_channel
        self.kernel_size = kernel_size
        self.pad_mode = pad_mode
        self.pad = pad
        self.pad_list = pad_list
        self.mode = mode
        self.stride = stride
        self.dilation = dilation
        self.group = group
        self.data_format = data_format

    def __call__(self, dout: Tensor, weight: Tensor, input_size: Any) -> Tensor:
        dout, weight = (_channels_first(given, self.data_format) for given in (dout, weight))
        _check_weight(weight, weight.shape[0], self.kernel_size, self.mode)
        shape = relaid(as_shape(input_size), self.data_format, "NCHW")
        strides = w.per_axis(self.stride, 2, "stride")
        dilations = w.per_axis(self.dilation, 2, "dilation")
        if self.pad_list is None:
            pads = w.mode_pads(
                self.pad_mode, self.pad, shape[2:], weight.shape[2:], strides, dilations
            )
        else:
            pads = w.explicit_pads(self.pad_list, 2)
        y = apply(
            ge.Conv2DBackpropInput,
            shape,
            weight,
            dout,
            strides=(1, 1, *strides),
            pads=(*pads[0], *pads[1]),
            dilations=(1, 1, *dilations),
            groups=self.group,
            data_format="NCHW",
        )
        return _in_format(y, self.data_format)


Conv2DBackpropInput = Conv2DTranspose


class Conv3DTranspose(Primitive):
    def __init__(
        self,
        in_channel: int,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        output_padding: Any = 0,
        data_format: str = "NCDHW",
    ) -> None:
        refuse_options("Conv3DTranspose", data_format=data_format != "NCDHW")
        self.in_channel, self.out_channel, self.kernel_size = in_channel, out_channel, kernel_size
        self.mode, self.pad_mode, self.pad, self.stride = mode, pad_mode, pad, stride
        self.dilation, self.group, self.output_padding = dilation, group, output_padding

    def __call__(self, dout: Tensor, weight: Tensor) -> Tensor:
        _check_weight(weight, self.in_channel, self.kernel_size, self.mode)
        geometry = (self.pad_mode, self.pad, self.stride, self.dilation)
        return ops.conv3d_transpose(dout, weight, *geometry, self.group, self.output_padding)


class MaxPool(Primitive):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:
        self.kernel_size = kernel_size
        self.strides = strides
        self.pad_mode = pad_mode
        self.data_format = data_format

    def __call__(self, x: Tensor) -> Any:
        x = _channels_first(x, self.data_format)
        y = pooling.max_pool(x, *_geometry(x, 2, self.kernel_size, self.strides, self.pad_mode, 0))
        return _in_format(y, self.data_format)


class MaxPoolWithArgmax(MaxPool):
    """The int32 indices count the cells of one image, through all its channels."""

    def __call__(self, x: Tensor) -> Any:
        refuse_options("MaxPoolWithArgmax", data_format=self.data_format != "NCHW")
        geometry = _geometry(x, 2, self.kernel_size, self.strides, self.pad_mode, 0)
        y, cells = pooling.max_pool(x, *geometry, return_indices=True)
        return y, (cells + iota(x.shape[1])[:, None, None] * x.shape[2] * x.shape[3]).astype(t.I32)


class MaxPoolWithArgmaxV2(Primitive):
    """The indices count the cells of one channel."""

    def __init__(
        self,
        kernel_size: Any,
        strides: Any = None,
        pads: Any = 0,
        dilation: Any = (1, 1),
        ceil_mode: bool = False,
        argmax_type: t.DType = t.I64,
    ) -> None:
        self.kernel_size, self.strides, self.pads = kernel_size, strides, pads
        self.dilation, self.ceil_mode, self.argmax_type = dilation, ceil_mode, argmax_type

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y, cells = ops.max_pool2d(
            x, self.kernel_size, self.strides, self.pads, self.dilation, True, self.ceil_mode
        )
        return y, cells.astype(self.argmax_type)


class AvgPool(Primitive):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "VALID",
        data_format: str = "NCHW",
    ) -> None:
        self.kernel_size = kernel_size
        self.strides = strides
        self.pad_mode = pad_mode
        self.data_format = data_format

    def __call__(self, x: Tensor) -> Tensor:
        x = _channels_first(x, self.data_format)
        geometry = _geometry(x, 2, self.kernel_size, self.strides, self.pad_mode, 0)
        y = pooling.avg_pool(x, *geometry, count_include_pad=False)
        return _in_format(y, self.data_format)


class MaxPool3D(Primitive):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "VALID",
        pad_list: Any = 0,
        ceil_mode: bool | None = None,
        data_format: str = "NCDHW",
    ) -> None:
        self.kernel_size = kernel_size
        self.strides = strides
        self.pad_mode = pad_mode
        self.pad_list = pad_list
        self.ceil_mode = ceil_mode
        self.data_format = data_format

    def __call__(self, x: Tensor) -> Tensor:
        x = _channels_first(x, self.data_format)
        geometry = _geometry(x, 3, self.kernel_size, self.strides, self.pad_mode, self.pad_list)
        y = pooling.max_pool(x, *geometry, ceil_mode=bool(self.ceil_mode))
        return _in_format(y, self.data_format)


class AvgPool3D(Primitive):
    def __init__(
        self,
        kernel_size: Any = 1,
        strides: Any = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int = 0,
        data_format: str = "NCDHW",
    ) -> None:
        self.kernel_size = kernel_size
        self.strides = strides
        self.pad_mode = pad_mode
        self.pad = pad
        self.ceil_mode = ceil_mode
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override
        self.data_format = data_format

    def __call__(self, x: Tensor) -> Tensor:
        x = _channels_first(x, self.data_format)
        geometry = _geometry(x, 3, self.kernel_size, self.strides, self.pad_mode, self.pad)
        y = pooling.avg_pool(
            x, *geometry, self.ceil_mode, self.count_include_pad, self.divisor_override
        )
        return _in_format(y, self.data_format)


class AdaptiveAvgPool2D(Primitive):
    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def __call__(self, input_x: Tensor) -> Tensor:
        return ops.adaptive_avg_pool2d(input_x, self.output_size)


class AdaptiveAvgPool3D(Primitive):
    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def __call__(self, x: Tensor) -> Tensor:
        return ops.adaptive_avg_pool3d(x, self.output_size)


class AdaptiveMaxPool2D(Primitive):
    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def __call__(self, input: Tensor) -> Any:
        return ops.adaptive_max_pool2d(input, self.output_size, True)
