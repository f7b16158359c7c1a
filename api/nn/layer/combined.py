"""A layer, a batch normalisation and an activation in one. `after_fake` concerns quantisers."""

from typing import Any

from msir.nn.cell import Cell
from msir.nn.layer.activation import LeakyReLU, _chosen
from msir.nn.layer.basic import Dense
from msir.nn.layer.conv import Conv2d
from msir.nn.layer.normalization import BatchNorm1d, BatchNorm2d
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = ["Conv2dBnAct", "DenseBnAct"]


class _Combined(Cell):
    def _finish_with(self, batchnorm: Cell | None, activation: Any, alpha: float) -> None:
        self.batchnorm = batchnorm
        self.activation = LeakyReLU(alpha) if activation == "leakyrelu" else _chosen(activation)
        self.has_bn, self.has_act = batchnorm is not None, activation is not None

    def _finish(self, x: Tensor) -> Any:
        x = x if self.batchnorm is None else call(self.batchnorm, x)
        return x if self.activation is None else call(self.activation, x)


class Conv2dBnAct(_Combined):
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
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float = 0.997,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.conv = Conv2d(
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
        )
        batchnorm = BatchNorm2d(out_channels, eps, momentum) if has_bn else None
        self._finish_with(batchnorm, activation, alpha)

    def construct(self, x: Tensor) -> Any:
        return self._finish(call(self.conv, x))


class DenseBnAct(_Combined):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: float = 0.9,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        batchnorm = BatchNorm1d(out_channels, eps, momentum) if has_bn else None
        self._finish_with(batchnorm, activation, alpha)

    def construct(self, x: Tensor) -> Any:
        return self._finish(call(self.dense, x))
