"""Convolutions, dense layers, and the patches that a window covers."""

from math import prod
from typing import Any

from msir.dialects import ge
from msir.dialects.ge.shapes import window_count
from msir.runtime.functions import windows as w
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.functions.convolution import convolve, convolve_transposed
from msir.runtime.functions.promotion import promote
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "bias_add", "bidense", "conv1d", "conv2d", "conv3d", "conv3d_transpose", "conv_transpose2d",
    "dense", "fold", "unfold",
]  # fmt: skip


def _convolution(
    count: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    w.check_rank(x, count, f"conv{count}d")
    strides = w.per_axis(stride, count, "stride")
    dilations = w.per_axis(dilation, count, "dilation")
    pads = w.mode_pads(pad_mode, padding, x.shape[2:], weight.shape[2:], strides, dilations)
    return convolve(x, weight, bias, strides, pads, dilations, groups)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    pad_mode: str = "valid",
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(1, input, weight, bias, stride, pad_mode, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    pad_mode: str = "valid",
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(2, input, weight, bias, stride, pad_mode, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    pad_mode: str = "valid",
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    return _convolution(3, input, weight, bias, stride, pad_mode, padding, dilation, groups)


def _extended(pads: w.Pads, output_padding: Any) -> w.Pads:
    extra = w.explicit_pads(output_padding, len(pads))
    return [(before, after - more) for (before, after), (_, more) in zip(pads, extra)]


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    pads = _extended(w.explicit_pads(padding, 2), output_padding)
    strides, dilations = w.per_axis(stride, 2, "stride"), w.per_axis(dilation, 2, "dilation")
    return convolve_transposed(input, weight, bias, strides, pads, dilations, groups)


def conv3d_transpose(
    inputs: Tensor,
    weight: Tensor,
    pad_mode: str = "valid",
    padding: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    output_padding: Any = 0,
) -> Tensor:
    w.check_rank(inputs, 3, "conv3d_transpose")
    strides, dilations = w.per_axis(stride, 3, "stride"), w.per_axis(dilation, 3, "dilation")
    extents = tuple(n * step for n, step in zip(inputs.shape[2:], strides))
    pads = w.mode_pads(pad_mode, padding, extents, weight.shape[2:], strides, dilations)
    if pad_mode.lower() != "pad":
        # A stride longer than the window leaves cells at the end that no window reaches.
        gaps = [
            max(step - (size - 1) * gap - 1, 0)
            for step, size, gap in zip(strides, weight.shape[2:], dilations)
        ]
        pads = _extended(pads, gaps)
    return convolve_transposed(
        inputs, weight, None, strides, _extended(pads, output_padding), dilations, group
    )


@fused
def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    if weight.ndim not in (1, 2) or input.shape[-1:] != weight.shape[-1:]:
        raise ValueError(
            f"dense cannot apply a weight of shape {weight.shape} to an input of shape {input.shape}"
        )
    if weight.ndim == 1:
        y = matmul(input, weight)
    else:
        x, weight = promote(input, weight)
        rows = x.reshape((prod(x.shape[:-1]), x.shape[-1]))
        y = apply(ge.MatMul, rows, weight, transpose_x2=True).reshape(
            (*x.shape[:-1], weight.shape[0])
        )
    return y if bias is None else y + bias


def bidense(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.shape[1:] != (*input1.shape[-1:], *input2.shape[-1:]) or weight.ndim != 3:
        raise ValueError(
            f"a weight of shape {weight.shape} does not fit inputs of shapes {input1.shape} and {input2.shape}"
        )
    outputs, left, right = weight.shape
    half = dense(input2, weight.reshape((outputs * left, right)))
    y = (half.reshape((*input2.shape[:-1], outputs, left)) * input1.expand_dims(-2)).sum(-1)
    return y if bias is None else y + bias


def bias_add(input_x: Tensor, bias: Tensor) -> Tensor:
    return input_x + w.per_channel(bias, input_x)


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Each window as a column: (N, C, H, W) to (N, C * window, positions)."""
    w.check_rank(input, 2, "unfold")
    patches = w.windows(
        input,
        w.per_axis(kernel_size, 2, "kernel_size"),
        w.per_axis(stride, 2, "stride"),
        w.explicit_pads(padding, 2),
        w.per_axis(dilation, 2, "dilation"),
    )
    batch, channels, rows, columns, height, width = patches.shape
    offsets_first = patches.transpose(0, 1, 4, 5, 2, 3)
    return offsets_first.reshape(batch, channels * height * width, rows * columns)


def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    """The transpose of `unfold`: overlapping cells add up."""
    extents = w.per_axis(output_size, 2, "output_size")
    sizes = w.per_axis(kernel_size, 2, "kernel_size")
    strides, dilations = w.per_axis(stride, 2, "stride"), w.per_axis(dilation, 2, "dilation")
    pads = w.explicit_pads(padding, 2)
    padded = [extent + sum(pair) for extent, pair in zip(extents, pads)]
    counts = tuple(map(window_count, padded, sizes, strides, dilations))
    if input.ndim != 3 or input.shape[1] % prod(sizes) or input.shape[2] != prod(counts):
        raise ValueError(
            f"fold needs a shape (N, C * {prod(sizes)}, {prod(counts)}), got {input.shape}"
        )
    patches = input.reshape((input.shape[0], input.shape[1] // prod(sizes), *sizes, *counts))
    return w.overlap_add(patches.transpose(0, 1, 4, 5, 2, 3), extents, strides, pads, dilations)
