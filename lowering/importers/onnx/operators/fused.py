"""The fused activations, products and normalisations that ONNX Runtime's optimisers write."""

from collections.abc import Callable
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import axis_of, chosen, constant
from msir.lowering.importers.onnx.operators import elementwise, networks, windows
from msir.lowering.importers.onnx.operators.activations import activation_of
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import per_channel
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def plus(x: Tensor, *others: Tensor | None) -> Tensor:
    return sum((y for y in others if y is not None), x)


@rule("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(plus(x, bias))


@rule("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(plus(x, bias), "tanh")


@rule("com.microsoft.GemmFastGelu")
def product_and_gelu(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(matmul(x, weight), bias)


@rule("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, alpha: float = 1.702) -> Tensor:
    return x * apply(ge.Sigmoid, x * alpha)


@rule("com.microsoft.BiasSplitGelu")
def gated_gelu(x: Tensor, bias: Tensor) -> Tensor:
    both, half = x + bias, x.shape[-1] // 2
    return both[..., :half] * gelu(both[..., half:])


@rule("com.microsoft.BiasAdd")
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return plus(x, bias, skip)


@rule("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def product(
    a: Tensor,
    b: Tensor,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Tensor:
    def arranged(x: Tensor, transposed: int, batch_follows: int) -> Tensor:
        if batch_follows:
            x = x.transpose((*range(1, x.ndim - 1), 0, x.ndim - 1))
        return x.swapaxes(-1, -2) if transposed and x.ndim > 1 else x

    y = matmul(arranged(a, trans_a, trans_batch_a), arranged(b, trans_b, trans_batch_b))
    return y if alpha == 1 else y * alpha


@rule("com.microsoft.FusedGemm", also=("alpha", "beta", "trans_a", "trans_b"))
def gemm_and_activation(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **options: Any,
) -> Tensor:
    given = (activation_alpha, activation_beta, activation_gamma)
    numbers = (number for number in given if number is not None)
    return activation_of(activation, numbers)(networks.gemm(a, b, c, **options))


@rule("com.microsoft.FusedConv", also=windows.GEOMETRY)
def convolution_and_activation(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    skip: Tensor | None = None,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    **geometry: Any,
) -> Tensor:
    y = plus(windows.convolution(x, weight, bias, **geometry), skip)
    return activation_of(activation, iter(activation_params))(y)


def _channels_first(x: Tensor) -> Tensor:
    return x.transpose((0, x.ndim - 1, *range(1, x.ndim - 1)))


def _channels_last(x: Tensor) -> Tensor:
    return x.transpose((0, *range(2, x.ndim), 1))


@rule("com.microsoft.NhwcConv", also=windows.GEOMETRY)
def channels_last_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, **geometry: Any
) -> Tensor:
    y = windows.convolution(_channels_first(x), _channels_first(weight), bias, **geometry)
    return _channels_last(y)


@rule("SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Tensor]:
    wide, axes = widened(x), tuple(range(axis_of(axis, x.ndim), x.ndim))
    squares = apply(ge.ReduceMean, apply(ge.Square, wide), axes, keep_dims=True)
    inverse = apply(ge.Rsqrt, squares + epsilon)
    y = wide * inverse * scale.astype(wide.dtype)
    return [y.astype(scale.dtype), inverse.astype(dtype_of(stash_type))]


@rule("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = plus(x, skip, bias)
    return [*networks.layer_norm(total, scale, shift, epsilon=epsilon), total]


@rule("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, epsilon: float = 1e-12
) -> list[Tensor]:
    """The second output is the mean, which this norm takes to be 0."""
    total = plus(x, skip, bias)
    y, inverse = rms_norm(total, scale, epsilon=epsilon)
    return [y, constant(0, t.F32).broadcast_to(inverse.shape), inverse, total]


@rule("com.microsoft.EmbedLayerNormalization")
def embed_and_normalise(
    ids: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    """The second output counts the tokens of each row. `mask_index_type` is for shape inference."""
    positions = iota(ids.shape[1]) if positions is None else positions
    total = apply(ge.GatherV2, word_table, ids, 0) + apply(
        ge.GatherV2, position_table, positions, 0
    )
    if segments is not None and segment_table is not None:
        total = total + apply(ge.GatherV2, segment_table, segments, 0)
    lengths = constant(0).broadcast_to(ids.shape[:1]) if mask is None else (mask == 1).sum(1)
    return [
        networks.layer_norm(total, scale, shift, epsilon=epsilon)[0],
        lengths.astype(t.I32),
        total,
    ]


@rule("com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm")
def group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> list[Tensor]:
    first: Callable[[Tensor], Tensor] = _channels_first if channels_last else Tensor.copy
    if skip is not None:
        skip = skip[:, :, None, None] if skip.ndim == 2 else first(skip)
    x = first(x)
    total = plus(x, skip, None if bias is None else per_channel(bias, x))
    grouped = widened(total).reshape((x.shape[0], groups, x.size // (x.shape[0] * groups)))
    normal = networks.layer_norm(grouped, constant(1, grouped.dtype), epsilon=epsilon)[0]
    y = normal.reshape(total.shape) * per_channel(widened(scale), x) + per_channel(
        widened(shift), x
    )
    if chosen("activation", activation, {0: False, 1: True}):
        y = y * apply(ge.Sigmoid, y)
    return [
        (_channels_last(each) if channels_last else each).astype(x.dtype) for each in (y, total)
    ]
