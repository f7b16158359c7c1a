"""The primitives of neural networks that `ops.operations` lacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msir import nn, ops
from msir._mindir.table import decoded, primitive, primitives, primitives_with_attributes
from msir.dialects import dtypes as t
from msir.lowering.importers.core.rules import chosen, unsupported
from msir.lowering.importers.mindir.values import Token
from msir.mint.nn import functional as F
from msir.ops.function._regions import deformed_taps
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.resampling import resample
from msir.runtime.tensor import Tensor

_CONVOLUTIONS: dict[int, Callable[..., Tensor]] = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}


def _first(y: Tensor, count: int) -> tuple[Any, ...]:
    return (y, *[Token.NOT_COMPUTED] * (count - 1))


@primitive("BatchNorm")
def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    epsilon: float,
    momentum: float,
    data_format: str,
) -> tuple[Any, ...]:
    axis = -1 if data_format == "NHWC" else 1
    y = ops.batch_norm(
        x.movedim(axis, 1), mean, variance, weight, bias, training, momentum, epsilon
    )
    return _first(y.movedim(1, axis), 5)


@primitive("BatchNormExt")
def mint_batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *options: Any
) -> tuple[Any, ...]:
    return _first(F.batch_norm(x, mean, variance, weight, bias, *options), 3)


@primitive("FuncDropoutExt", "Dropout2dExt")
def dropout(x: Tensor, p: float, training: bool, in_place: bool, seed: Any, offset: Any) -> Tensor:
    if training and p:
        raise unsupported("mint's dropout in training mode", "export after set_train(False)")
    return x


@primitive("MaxPoolWithIndices")
def max_pool(
    x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, dtype: t.DType
) -> tuple[Tensor, Tensor]:
    y, cells = F.max_pool2d(x, size, stride, padding, dilation, ceil_mode, True)
    return y, cells.astype(dtype)


def _max_pool_with_cells(
    x: Tensor,
    *,
    kernel_size: Any,
    strides: Any,
    pads: Any,
    dilation: Any,
    ceil_mode: bool,
    argmax_type: int,
) -> tuple[Tensor, Tensor]:
    y, cells = ops.max_pool2d(
        x, kernel_size[-2:], strides[-2:], pads[-2:], dilation[-2:], True, ceil_mode
    )
    return y, cells.astype(chosen("argmax_type", argmax_type, {3: t.I32, 4: t.I64}))


def _max_pool_with_flat_cells(
    x: Tensor, *, kernel_size: Any, strides: Any, pad_mode: Any, format: str
) -> Any:
    if decoded("pad_mode", pad_mode).lower() != "valid":
        raise unsupported("MaxPoolWithArgmax with padding")
    return ops.MaxPoolWithArgmax(kernel_size[1:3], strides[1:3], "valid", format)(x)


@primitive("AdaptiveMaxPool3D")
def adaptive_max_pool_3d(x: Tensor, size: Any) -> tuple[Tensor, Tensor]:
    y, cells = ops.adaptive_max_pool3d(x, as_shape(size), True)
    return y, cells.astype(t.I32)


def _max_pool_3d_with_cells(
    x: Tensor,
    *,
    ksize: Any,
    strides: Any,
    pads: Any,
    dilation: Any,
    ceil_mode: bool,
    argmax_type: str,
) -> tuple[Tensor, Tensor]:
    y, cells = ops.max_pool3d(
        x, ksize[-3:], strides[-3:], pads[-3:], dilation[-3:], ceil_mode, True
    )
    return y, cells.astype(chosen("argmax_type", argmax_type, {"int32": t.I32, "int64": t.I64}))


@primitive("ExtractImagePatches")
def patches(x: Tensor, sizes: Any, strides: Any, rates: Any, same_or_valid: str) -> Tensor:
    windows = ((1, *pair[-2:], 1) for pair in (sizes, strides, rates))
    y: Tensor = nn.Unfold(*windows, same_or_valid).construct(x)
    return y


def _columns(x: Tensor, *, ksizes: Any, dilations: Any, pads: Any, strides: Any) -> Tensor:
    """Unlike `unfold`, it keeps the channels and the cells of a window on two axes."""
    y = ops.unfold(x, ksizes, dilations, pads, strides)
    return y.reshape(x.shape[0], x.shape[1], -1, y.shape[-1])


def _deformed(
    x: Tensor,
    offsets: Tensor,
    *,
    ksize: Any,
    strides: Any,
    pads: Any,
    dilations: Any,
    deformable_groups: int,
    modulated: bool,
    format: str,
) -> Tensor:
    """The taps of each window lie side by side, for a convolution whose stride is its size."""
    if format != "NCHW" or not modulated:
        raise unsupported("a deformable convolution that is not modulated, or not in NCHW,")
    taps = deformed_taps(x, offsets, ksize, strides, pads, dilations, deformable_groups)
    batch, channels, height, width, rows, columns = taps.shape
    y = taps.transpose(0, 1, 4, 2, 5, 3).reshape(batch, channels, rows * height, columns * width)
    return y.astype(x.dtype)


def _clipped(x: Tensor, limit: Tensor, *, axis: Any) -> Any:
    if axis != ():
        raise unsupported("ClipByNorm along some axes only")
    return nn.ClipByNorm().construct(x, limit)


@primitive("Convolution")
def convolution(x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Tensor:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    if not is_transposed:
        return _CONVOLUTIONS[weight.ndim](x, weight, bias, stride, padding, dilation, groups)
    if weight.ndim != 4:
        raise unsupported("mint's transposed convolution in other than two dimensions")
    return F.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)


def _upsampled(mode: str, x: Tensor, size: Any, scales: Any, align_corners: Any = None) -> Tensor:
    return F.interpolate(x, size, scales, mode, align_corners)


def _resized(kind: str, x: Tensor, size: Any, align_corners: bool, half_pixel: bool) -> Tensor:
    return resample(x, as_shape(size), kind, align_corners, half_pixel)


@primitive("ResizeLinear1D")
def resize_line(x: Tensor, size: Any, transformation: str) -> Tensor:
    options = transformation == "align_corners", transformation == "half_pixel"
    return _resized("linear", x, size, *options)


def _padded_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    same_or_valid: str,
    dilation: Any,
    groups: int,
) -> Tensor:
    return _CONVOLUTIONS[weight.ndim](x, weight, bias, stride, same_or_valid, dilation, groups)


primitives(
    {
        "GeluExt": F.gelu,
        "SiLU": ops.silu,
        "MishExt": F.mish,
        "SeLUExt": F.selu,
        "EluExt": F.elu,
        "LeakyReLUExt": F.leaky_relu,
        "SoftplusExt": F.softplus,
        "Hardtanh": F.hardtanh,
        "Threshold": F.threshold,
        "LogSigmoid": lambda x: _first(F.logsigmoid(x), 2),
        "LogSoftmaxExt": F.log_softmax,
        "LayerNormExt": lambda *inputs: _first(F.layer_norm(*inputs), 3),
        "GroupNorm": lambda *inputs: _first(F.group_norm(*inputs), 3),
        "Embedding": F.embedding,
        "OneHotExt": lambda x, depth, on, off, axis: ops.where(
            F.one_hot(x, depth) != 0, on, off
        ).movedim(-1, axis),
        "PixelShuffle": F.pixel_shuffle,
        "Im2ColExt": F.unfold,
        "Col2ImExt": F.fold,
        "Conv1DExt": F.conv1d,
        "Conv2DExt": F.conv2d,
        "Conv3DExt": F.conv3d,
        "Conv1DPadding Conv2DPadding Conv3DPadding": _padded_convolution,
        "ConvTranspose2D": F.conv_transpose2d,
        "FuncMaxPool2D": F.max_pool2d,
        "MaxPoolWithMask": lambda *inputs: _first(F.max_pool2d(*inputs[:6]), 2),
        "AvgPool1D": F.avg_pool1d,
        "AvgPool2D": F.avg_pool2d,
        "AvgPool3DExt": F.avg_pool3d,
        "AdaptiveAvgPool1D": F.adaptive_avg_pool1d,
        "AdaptiveAvgPool2DExt": F.adaptive_avg_pool2d,
        "AdaptiveAvgPool3DExt": F.adaptive_avg_pool3d,
        "UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D": partial(_upsampled, "nearest"),
        "UpsampleLinear1D": partial(_upsampled, "linear"),
        "UpsampleBilinear2D": partial(_upsampled, "bilinear"),
        "UpsampleBicubic2D": partial(_upsampled, "bicubic"),
        "UpsampleTrilinear3D": partial(_upsampled, "trilinear"),
        "ResizeBicubic": partial(_resized, "cubic"),
        "ConstantPadND": lambda x, pad, value: F.pad(x, pad, value=value),
        "ReflectionPad1D ReflectionPad2D ReflectionPad3D": lambda x, pad: F.pad(x, pad, "reflect"),
        "ReplicationPad1D ReplicationPad2D ReplicationPad3D": lambda x, pad: F.pad(
            x, pad, "replicate"
        ),
        "MSELossExt": F.mse_loss,
        "L1LossExt": F.l1_loss,
    }
)

primitives_with_attributes(
    {
        "MaxPoolWithArgmaxV2": _max_pool_with_cells,
        "MaxPool3DWithArgmax": _max_pool_3d_with_cells,
        "MaxPoolWithArgmax": _max_pool_with_flat_cells,
        "Im2Col": _columns,
        "DeformableOffsets": _deformed,
        "AffineGrid": lambda theta, size, *, align_corners: ops.affine_grid(
            theta, as_shape(size), align_corners
        ),
        "ChannelShuffle": lambda x, *, group: ops.channel_shuffle(x, group),
        "ClipByNorm": _clipped,
    }
)
