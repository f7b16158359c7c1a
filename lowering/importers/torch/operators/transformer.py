"""The fused kernels that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` infer with."""

import math
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.torch.operators.activation import gelu
from msir.lowering.importers.torch.operators.normalization import layer_norm
from msir.lowering.importers.torch.operators.products import linear
from msir.lowering.importers.torch.operators.shape import chunk
from msir.lowering.importers.torch.table import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_PADDING_MASK = 1


@rule("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    needs_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> list[Tensor]:
    """An element of `mask` that is not 0 hides a key."""
    q, k, v = (
        linear(x, weight, bias).reshape((*x.shape[:2], heads, width // heads)).swapaxes(1, 2)
        for x, weight, bias in zip((query, key, value), chunk(qkv_weight, 3), chunk(qkv_bias, 3))
    )
    scores = apply(ge.BatchMatMul, q, k, adj_x2=True) * (1 / math.sqrt(width // heads))
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _PADDING_MASK and mask.ndim == 2 else mask
        scores = f.where(as_tensor(mask, t.BOOL), -math.inf, scores)
    weights = apply(ge.SoftmaxV2, scores, axes=(-1,))
    y = linear(f.matmul(weights, v).swapaxes(1, 2).reshape(query.shape), out_weight, out_bias)
    if not needs_weights:
        return [y, full((0,), 0.0)]
    return [y, weights.mean(1) if averages_weights else weights]


@rule("_transformer_encoder_layer_fwd")
def encoder_layer(x: Tensor, *options: Any) -> Tensor:
    attention, (uses_gelu, norm_first, eps), norms = options[:6], options[6:9], options[9:13]
    up, down, (mask, mask_type, *_) = options[13:15], options[15:17], (*options[17:], None, None)

    def attend(x: Tensor) -> Tensor:
        width, heads, qkv_weight, qkv_bias, out_weight, out_bias = attention
        weights = qkv_weight, qkv_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[
            0
        ]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = linear(x, *up)
        return linear(gelu(hidden) if uses_gelu else f.relu(hidden), *down)

    for block, (weight, bias) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(layer_norm(x, x.shape[-1:], weight, bias, eps)[0])
        else:
            x = layer_norm(x + block(x), x.shape[-1:], weight, bias, eps)[0]
    return x
