"""Convolutions."""

from math import prod
from typing import Any

from msir.dialects.dtypes import F32, DType, Shape
from msir.mint.nn import functional as F
from msir.mint.nn.functional._spatial import _convolution, _pads
from msir.nn import Cell, _checks
from msir.nn.layer._weights import weight
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.windows import per_axis
from msir.runtime.tensor import Tensor

__all__ = [
    "Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d",
]  # fmt: skip


class _Convolution(Cell):
    """The weight and the bias start uniform within 1 / sqrt(fan_in)."""

    _axes: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        _checks.sizes(in_channels=in_channels, out_channels=out_channels, groups=groups)
        _checks.one_of(("zeros", "reflect", "replicate", "circular"), padding_mode=padding_mode)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels do not divide into {groups} groups"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(kernel_size, self._axes, "kernel_size")
        self.stride = per_axis(stride, self._axes, "stride")
        self.dilation = per_axis(dilation, self._axes, "dilation")
        self.padding: Any = padding if isinstance(padding, str) else self._per_axis(padding)
        self.padding_mode, self.output_padding = padding_mode, self._per_axis(0)
        _pads(self.padding, self.kernel_size, self.stride, self.dilation)
        first, second = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        shape, dtype = (first, second // groups, *self.kernel_size), dtype or F32
        self.weight = weight("weight", None, shape, dtype, prod(shape[1:]))
        self.bias = weight("bias", None, (out_channels,), dtype, prod(shape[1:])) if bias else None

    def _per_axis(self, counts: Any) -> Shape:
        values = as_shape(counts)
        return values * self._axes if len(values) == 1 else values

    def extend_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}, "
            f"groups={self.groups}, bias={self.bias is not None}"
        )


class _Forward(_Convolution):
    @property
    def _reversed_padding(self) -> list[int]:
        """The padding as `pad` takes it. Subclasses in libraries read this, and call `conv2d`."""
        pads = _pads(self.padding, self.kernel_size, self.stride, self.dilation)
        return [side for pair in reversed(pads) for side in pair]

    def construct(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding, self.padding_mode), 0
        kernel, bias = self._msir_cast((self.weight, self.bias))
        return _convolution(
            self._axes, input, kernel, bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(_Forward):
    _axes = 1
    conv1d = staticmethod(F.conv1d)


class Conv2d(_Forward):
    _axes = 2
    conv2d = staticmethod(F.conv2d)


class Conv3d(_Forward):
    _axes = 3
    conv3d = staticmethod(F.conv3d)


class ConvTranspose2d(_Convolution):
    _axes = 2
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        dtype: DType | None = None,
    ) -> None:
        _checks.one_of(("zeros",), padding_mode=padding_mode)
        if isinstance(padding, str):
            raise ValueError(f"ConvTranspose2d needs its padding as ints, got {padding!r}")
        geometry = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *geometry, groups, bias, dtype=dtype)
        self.output_padding = self._per_axis(output_padding)

    def construct(self, input: Tensor, output_size: Any = None) -> Tensor:
        """`output_size` chooses among the extents that the stride makes ambiguous."""
        extra = self._output_padding(
            input,
            output_size,
            self.stride,
            self.padding,
            self.kernel_size,
            self._axes,
            self.dilation,
        )
        kernel, bias = self._msir_cast((self.weight, self.bias))
        return F.conv_transpose2d(
            input, kernel, bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _output_padding(
        self,
        input: Tensor,
        output_size: Any,
        stride: Shape,
        padding: Shape,
        kernel_size: Shape,
        num_spatial_dims: int,
        dilation: Shape,
    ) -> Shape:
        """Subclasses in libraries call this, with these arguments."""
        if output_size is None:
            return self.output_padding
        geometry = zip(input.shape[-num_spatial_dims:], kernel_size, stride, padding, dilation)
        least = [
            (n - 1) * step - 2 * cut + (size - 1) * gap + 1 for n, size, step, cut, gap in geometry
        ]
        wanted = as_shape(output_size)[-num_spatial_dims:]
        extra = tuple(extent - n for extent, n in zip(wanted, least, strict=True))
        if not all(0 <= more < step for more, step in zip(extra, stride)):
            raise ValueError(
                f"output_size must be from {least} to less than a stride above it, got {output_size}"
            )
        return extra
