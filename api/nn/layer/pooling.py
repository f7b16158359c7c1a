"""Poolings."""

from typing import Any

from msir.dialects import ge
from msir.nn.cell import Cell
from msir.nn.layer import _window
from msir.runtime.dispatch import apply
from msir.runtime.tensor import Tensor

__all__ = ["MaxPool2d"]


class MaxPool2d(Cell):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        *,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        self.kernel_size = _window.pair(kernel_size, "kernel_size")
        self.stride = _window.pair(kernel_size if stride is None else stride, "stride")
        self.pad_mode = _window.check_padding(pad_mode, padding, data_format)
        if ceil_mode and self.pad_mode != "pad":
            raise ValueError("ceil_mode needs pad_mode='pad'")
        self.padding, self.ceil_mode, self.data_format = padding, ceil_mode, data_format

    def construct(self, x: Tensor) -> Tensor:
        return apply(
            ge.MaxPoolV3,
            x,
            ksize=_window.per_axis(self.kernel_size, self.data_format),
            strides=_window.per_axis(self.stride, self.data_format),
            padding_mode="SAME" if self.pad_mode == "same" else "CALCULATED",
            pads=_window.pads("pad", self.padding),
            data_format=self.data_format,
            ceil_mode=self.ceil_mode,
        )
