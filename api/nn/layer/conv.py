"""Convolutions, and their transposes."""

import math
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32, DType
from msir.dialects.ge.shapes import relaid, same_padding
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer import _window
from msir.nn.layer._weights import weight
from msir.runtime.functions.convolution import convolve, convolve_transposed
from msir.runtime.functions.windows import explicit_pads, mode_pads, per_axis
from msir.runtime.tensor import Tensor

__all__ = ["Conv1d", "Conv1dTranspose", "Conv2d", "Conv2dTranspose", "Conv3d", "Conv3dTranspose"]


class _Conv(Cell):
    """Over two axes or three. The layers over one axis treat it as an image of one row."""

    _axes = 2
    _transposed = False
    output_padding: Any = 0

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCHW",
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(in_channels=in_channels, out_channels=out_channels, group=group)
        _checks.one_of(("NCHW", "NHWC") if self._axes == 2 else ("NCDHW",), data_format=data_format)
        if in_channels % group or out_channels % group:
            raise ValueError(
                f"{in_channels} and {out_channels} channels do not divide into {group} groups"
            )
        self.in_channels, self.out_channels, self.group = in_channels, out_channels, group
        self.kernel_size = per_axis(kernel_size, self._axes, "kernel_size")
        self.stride = per_axis(stride, self._axes, "stride")
        self.dilation = per_axis(dilation, self._axes, "dilation")
        self.pad_mode, self.padding = _window.checked_mode(pad_mode, padding), padding
        self.has_bias, self.data_format = has_bias, data_format
        if self._transposed:
            shape = (in_channels, out_channels // group, *self.kernel_size)
        else:
            shape = (out_channels, in_channels // group, *self.kernel_size)
        fan_in = math.prod(shape[1:])
        if data_format == "NHWC":
            shape = relaid(shape, "NCHW", "NHWC")
        self.weight = weight("weight", weight_init, shape, dtype, fan_in)
        self.bias = weight("bias", bias_init, (out_channels,), dtype, fan_in) if has_bias else None

    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, self._axes + 2)
        return self._convolve(x, self.weight, self.bias)

    def _convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        x = _window.channels_first(x, self.data_format)
        kernel, bias = (
            _window.channels_first(self._msir_cast(kernel), self.data_format),
            self._msir_cast(bias),
        )
        if x.shape[1] != self.in_channels:
            raise ValueError(
                f"{self.cls_name} expected {self.in_channels} channels, got {x.shape[1]}"
            )
        pads = mode_pads(
            self.pad_mode, self.padding, x.shape[2:], self.kernel_size, self.stride, self.dilation
        )
        if self._transposed:
            cuts = self._cuts(pads)
            y = convolve_transposed(x, kernel, bias, self.stride, cuts, self.dilation, self.group)
        else:
            y = convolve(x, kernel, bias, self.stride, pads, self.dilation, self.group)
        return _window.in_format(y, self.data_format)

    def _cuts(self, pads: Any) -> list[tuple[int, int]]:
        """What a transposed convolution takes off each end of each axis of its full result."""
        if self.pad_mode == "pad":
            extras = explicit_pads(self.output_padding, self._axes)
            return [(before, after - extra) for (before, after), (_, extra) in zip(pads, extras)]
        cuts = []
        for size, stride, dilation in zip(self.kernel_size, self.stride, self.dilation):
            # A window shorter than the stride leaves a gap after the last one too.
            gap = max(stride - dilation * (size - 1) - 1, 0)
            before, after = 0, 0
            if self.pad_mode == "same":
                before, after = same_padding(stride, size, stride, dilation)
            cuts.append((before, after - gap))
        return cuts

    def _set_output_padding(self, output_padding: Any) -> None:
        if any(map(any, explicit_pads(output_padding, self._axes))) and self.pad_mode != "pad":
            raise ValueError("output_padding needs pad_mode='pad'")
        self.output_padding = output_padding

    def extend_repr(self) -> str:
        shown = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias"
        options = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{self.in_channels}, {self.out_channels}, {options}"


class _RowConv(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        pad_mode: str = "same",
        padding: int = 0,
        dilation: int = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: DType = F32,
    ) -> None:
        _checks.sizes(kernel_size=kernel_size, stride=stride, dilation=dilation)
        if isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = weight_init.expand_dims(2)
        super().__init__(
            in_channels,
            out_channels,
            (1, kernel_size),
            (1, stride),
            pad_mode,
            (0, 0, padding, padding),
            (1, dilation),
            group,
            has_bias,
            weight_init,
            bias_init,
            dtype=dtype,
        )

    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, 3)
        return self._convolve(x.expand_dims(2), self.weight, self.bias).squeeze(2)


class Conv1d(_RowConv):
    """Its weight is (out, in / group, 1, kernel_size)."""


class Conv2d(_Conv):
    """Its weight is (out, in / group, height, width).

    Subclasses that transform the weight, to standardise it say, build on the two methods.
    """

    def conv2d(self, x: Tensor, weight: Tensor) -> Tensor:
        return self._convolve(x, weight, None)

    def bias_add(self, x: Tensor, bias: Tensor) -> Tensor:
        by_channel = bias if self.data_format == "NHWC" else bias.reshape(-1, 1, 1)
        return ops.add(x, self._msir_cast(by_channel))


class Conv3d(_Conv):
    _axes = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: DType = F32,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            pad_mode,
            padding,
            dilation,
            group,
            has_bias,
            weight_init,
            bias_init,
            data_format,
            dtype,
        )


class Conv1dTranspose(_RowConv):
    """Its weight is (in, out / group, 1, kernel_size)."""

    _transposed = True


class Conv2dTranspose(_Conv):
    """Its weight is (in, out / group, height, width)."""

    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: DType = F32,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            pad_mode,
            padding,
            dilation,
            group,
            has_bias,
            weight_init,
            bias_init,
            dtype=dtype,
        )
        self._set_output_padding(output_padding)

    def construct(self, x: Tensor) -> Tensor:
        """Unlike PyTorch's, the cells that `output_padding` adds are zero, without even the bias."""
        _checks.rank(self, x, 4)
        (_, rows), (_, columns) = explicit_pads(self.output_padding, 2)
        y = self._convolve(x, self.weight, self.bias)
        if not rows and not columns:
            return y
        height, width = y.shape[2:]
        return ops.pad(y[:, :, : height - rows, : width - columns], (0, columns, 0, rows))


class Conv3dTranspose(_Conv):
    _axes = 3
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        output_padding: Any = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: DType = F32,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            pad_mode,
            padding,
            dilation,
            group,
            has_bias,
            weight_init,
            bias_init,
            data_format,
            dtype,
        )
        self._set_output_padding(output_padding)
