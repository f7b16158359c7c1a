"""Convolutions."""

from typing import Any

from msir.common.initializer import _by_fan_in
from msir.dialects import ge
from msir.dialects.dtypes import F32, DType
from msir.dialects.ge.shapes import relaid
from msir.nn.cell import Cell
from msir.nn.layer import _window
from msir.runtime.dispatch import apply
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = ["Conv2d"]


class Conv2d(Cell):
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
        if in_channels % group or out_channels % group:
            raise ValueError(
                f"{in_channels} and {out_channels} channels do not divide into {group} groups"
            )
        self.in_channels, self.out_channels, self.group, self.has_bias = (
            in_channels,
            out_channels,
            group,
            has_bias,
        )
        self.kernel_size, self.stride, self.dilation = map(
            _window.pair, (kernel_size, stride, dilation), ("kernel_size", "stride", "dilation")
        )
        self.pad_mode, self.padding, self.data_format = (
            _window.check_padding(pad_mode, padding, data_format),
            padding,
            data_format,
        )
        shape = relaid((out_channels, in_channels // group, *self.kernel_size), "NCHW", data_format)
        fan_in = shape[1] * shape[2] * shape[3]
        self.weight = Parameter(_by_fan_in(weight_init, shape, fan_in, dtype), "weight")
        self.bias = (
            Parameter(_by_fan_in(bias_init, (out_channels,), fan_in, dtype), "bias")
            if has_bias
            else None
        )

    def construct(self, x: Tensor) -> Tensor:
        layout = self.data_format
        if x.ndim != 4:
            raise ValueError(f"Conv2d needs an input of rank 4 in {layout}, got shape {x.shape}")
        return apply(
            ge.Conv2D,
            x,
            self.weight,
            self.bias,
            strides=_window.per_axis(self.stride, layout),
            dilations=_window.per_axis(self.dilation, layout),
            pads=_window.pads(
                self.pad_mode,
                self.padding,
                relaid(x.shape, layout, "HW"),
                self.kernel_size,
                self.stride,
                self.dilation,
            ),
            groups=self.group,
            data_format=layout,
        )
