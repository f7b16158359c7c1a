"""`mindspore.ops.function.nn_func`: the names of `ops`, and helpers that libraries import."""

from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.dialects.dtypes import BOOL, F32, DType, Shape
from msir.nn.layer._multihead import Masks, attend, extended
from msir.ops._renamed import renamed
from msir.runtime.tensor import Tensor

linear = renamed(ops.dense, "x w b")
pad_ext = renamed(ops.pad, "input pad mode value")
_inner_dropout = renamed(ops.dropout, "x p training")


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(ops, name)


def _inner_pad(x: Tensor, padding: Any, value: Any = None) -> Tensor:
    return ops.pad(x, padding, value=value)


def _check_qkv_shape(query_ndim: int, key_ndim: int, value_ndim: int) -> bool:
    """Whether the inputs have a batch axis."""
    if query_ndim not in (2, 3) or not query_ndim == key_ndim == value_ndim:
        raise ValueError(
            f"the query, key and value need one rank, 2 or 3, got {query_ndim}, {key_ndim} and {value_ndim}"
        )
    return query_ndim == 3


def _check_kpm_shape(query_ndim: int, mask_ndim: int) -> None:
    if mask_ndim != query_ndim - 1:
        raise ValueError(f"key_padding_mask must have rank {query_ndim - 1}, got {mask_ndim}")


def _check_attn_mask_shape(
    query_ndim: int,
    query_shape: Shape,
    key_shape: Shape,
    mask_ndim: int,
    mask_shape: Shape,
    num_heads: int,
) -> None:
    if mask_ndim not in (2, 3):
        raise ValueError(f"attn_mask must have rank 2 or 3, got {mask_ndim}")
    by_head = num_heads, query_shape[0], key_shape[0]
    if (query_ndim, mask_ndim) == (2, 3) and tuple(mask_shape) != by_head:
        raise ValueError(f"attn_mask must have shape {by_head}, got {mask_shape}")


def _in_projection(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    w_q: Tensor,
    w_k: Tensor,
    w_v: Tensor,
    b_q: Tensor | None = None,
    b_k: Tensor | None = None,
    b_v: Tensor | None = None,
) -> tuple[Tensor, ...]:
    return tuple(map(ops.dense, (q, k, v), (w_q, w_k, w_v), (b_q, b_k, b_v)))


def _thirds(bias: Tensor | None) -> Sequence[Tensor | None]:
    return (None,) * 3 if bias is None else ops.chunk(bias, 3)


def _in_projection_packed(
    q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None, k_is_v: bool, q_is_k: bool
) -> tuple[Tensor, ...]:
    """`k_is_v` projects the keys as values, and with `q_is_k` too, the queries as both."""
    inputs = (q, k, v) if not k_is_v else (q, q, q) if q_is_k else (q, k, k)
    return tuple(map(ops.dense, inputs, ops.chunk(w, 3), _thirds(b)))


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    k_is_v: bool = False,
    q_is_k: bool = False,
    dtype: DType = F32,
) -> tuple[Tensor, Tensor]:
    """`nn.MultiheadAttention` as a function, on inputs of shape (length, [batch,] features)."""
    batched = _check_qkv_shape(query.ndim, key.ndim, value.ndim)
    if query.shape[-1] != embed_dim_to_check or embed_dim_to_check % num_heads:
        raise ValueError(
            f"a query of shape {query.shape} does not have {embed_dim_to_check} features in {num_heads} heads"
        )
    if static_k is not None or static_v is not None:
        raise NotImplementedError("msir does not support static_k and static_v")
    q, k, v = (x.swapaxes(0, 1) if batched else x[None] for x in (query, key, value))
    if use_separate_proj_weight:
        matrices = q_proj_weight, k_proj_weight, v_proj_weight
        q, k, v = map(ops.dense, (q, k, v), matrices, _thirds(in_proj_bias))
    else:
        q, k, v = _in_projection_packed(q, k, v, in_proj_weight, in_proj_bias, k_is_v, q_is_k)
    if is_causal:
        if attn_mask is not None:
            raise ValueError("is_causal makes the mask, so attn_mask must be None")
        attn_mask = ops.ones((q.shape[1], k.shape[1]), BOOL).triu(1)
    masks = Masks(attn_mask, key_padding_mask, k.shape[1], batched)
    k, v = extended(k, bias_k, add_zero_attn), extended(v, bias_v, add_zero_attn)
    mixed, weights = attend(
        q.astype(dtype),
        k.astype(dtype),
        v.astype(dtype),
        num_heads,
        masks,
        dropout_p if training else 0,
    )
    output = ops.dense(mixed.astype(q.dtype), out_proj_weight, out_proj_bias)
    weights = weights.mean(1) if average_attn_weights else weights
    return (output.swapaxes(0, 1), weights) if batched else (output[0], weights[0])
