"""Poolings."""

from typing import Any

from msir import ops
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer import _window
from msir.runtime.functions.pooling import avg_pool, max_pool
from msir.runtime.functions.windows import mode_pads, per_axis
from msir.runtime.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Cell):
    _axes: int
    data_format = "NCHW"

    def __init__(
        self, kernel_size: Any, stride: Any, pad_mode: str, padding: Any, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.pad_mode, self.padding = _window.checked_mode(pad_mode, padding), padding
        self.ceil_mode = ceil_mode
        self._sizes = per_axis(self.kernel_size, self._axes, "kernel_size")
        self._strides = per_axis(self.stride, self._axes, "stride")

    def _only_with_pad(self, **given: bool) -> None:
        for name, is_given in given.items():
            if is_given and self.pad_mode != "pad":
                raise ValueError(f"{name} needs pad_mode='pad'")

    def _set_format(self, data_format: str) -> None:
        _checks.one_of(("NCHW", "NHWC"), data_format=data_format)
        self.data_format = data_format

    def _pool(self, x: Tensor, sizes: Any, strides: Any, pads: Any) -> Any:
        raise NotImplementedError

    def construct(self, x: Tensor) -> Any:
        _checks.rank(self, x, self._axes + 1, self._axes + 2)
        unbatched = x.ndim == self._axes + 1
        x = _window.channels_first(x.expand_dims(0) if unbatched else x, self.data_format)
        sizes, strides = self._sizes, self._strides
        pads = mode_pads(
            self.pad_mode, self.padding, x.shape[2:], sizes, strides, (1,) * self._axes
        )

        def restored(y: Tensor) -> Tensor:
            y = _window.in_format(y, self.data_format)
            return y.squeeze(0) if unbatched else y

        pooled = self._pool(x, sizes, strides, pads)
        return restored(pooled) if isinstance(pooled, Tensor) else tuple(map(restored, pooled))

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode)
        self.dilation = per_axis(dilation, self._axes, "dilation")
        self.return_indices = return_indices
        self._only_with_pad(
            ceil_mode=ceil_mode, dilation=max(self.dilation) > 1, return_indices=return_indices
        )

    def _pool(self, x: Tensor, sizes: Any, strides: Any, pads: Any) -> Any:
        return max_pool(x, sizes, strides, pads, self.dilation, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPool):
    _axes = 1


class MaxPool2d(_MaxPool):
    _axes = 2

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            kernel_size, stride, pad_mode, padding, dilation, return_indices, ceil_mode
        )
        self._set_format(data_format)


class MaxPool3d(_MaxPool):
    _axes = 3


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def _pool(self, x: Tensor, sizes: Any, strides: Any, pads: Any) -> Any:
        # MindSpore's plain 1-D and 2-D kernels leave the padding of "same" out of the divisor.
        is_plain = self.pad_mode != "pad" and self._axes < 3 and not self.ceil_mode
        counts_padding = self.count_include_pad and not is_plain
        return avg_pool(
            x, sizes, strides, pads, self.ceil_mode, counts_padding, self.divisor_override
        )


class AvgPool1d(_AvgPool):
    _axes = 1

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode, count_include_pad)


class AvgPool2d(_AvgPool):
    _axes = 2

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            kernel_size, stride, pad_mode, padding, ceil_mode, count_include_pad, divisor_override
        )
        self._set_format(data_format)


class AvgPool3d(_AvgPool):
    _axes = 3


class _AdaptivePool(Cell):
    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    def construct(self, input: Tensor) -> Tensor:
        return ops.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    def construct(self, input: Tensor) -> Tensor:
        return ops.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptivePool):
    def construct(self, input: Tensor) -> Tensor:
        return ops.adaptive_avg_pool3d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    def construct(self, x: Tensor) -> Any:
        return ops.adaptive_max_pool1d(x, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def construct(self, input: Tensor) -> Any:
        return ops.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptivePool):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def construct(self, input: Tensor) -> Any:
        return ops.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class _LPPool(Cell):
    def __init__(
        self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride = norm_type, kernel_size, stride
        self.ceil_mode = ceil_mode


class LPPool1d(_LPPool):
    def construct(self, x: Tensor) -> Tensor:
        return ops.lp_pool1d(x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool2d(_LPPool):
    def construct(self, x: Tensor) -> Tensor:
        return ops.lp_pool2d(x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _MaxUnpool(Cell):
    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding


class MaxUnpool1d(_MaxUnpool):
    def construct(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return ops.max_unpool1d(
            x, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool2d(_MaxUnpool):
    def construct(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return ops.max_unpool2d(
            x, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool3d(_MaxUnpool):
    def construct(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        return ops.max_unpool3d(
            x, indices, self.kernel_size, self.stride, self.padding, output_size
        )
