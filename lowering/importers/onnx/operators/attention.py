"""The attention operators that ONNX Runtime's transformer optimiser writes."""

from math import log

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, constant, unsupported
from msir.lowering.importers.onnx.operators.fused import plus
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import matmul, where
from msir.runtime.functions.creation import as_new_shape, iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import concat, stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From (batch, length, heads * size) to (batch, heads, length, size)."""
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).swapaxes(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape((batch, length, heads * size))


def scores_of(query: Tensor, key: Tensor, scale: float) -> Tensor:
    return matmul(widened(query), widened(key).swapaxes(-1, -2)) * (
        scale or query.shape[-1] ** -0.5
    )


def _allowed(mask: Tensor, batch: int, total: int) -> Tensor:
    """Which keys may be read, ready to broadcast against the scores."""
    keys = iota(total)
    if mask.ndim == 2:
        return (mask > 0)[:, None, None]
    if mask.ndim == 3:
        return (mask > 0)[:, None]
    if mask.ndim == 1 and mask.size == batch:
        return keys < mask[:, None, None, None]
    if mask.ndim == 1 and mask.size == 2 * batch:
        ends, starts = mask.reshape((2, batch, 1, 1, 1))
        return (keys >= starts) & (keys < ends)
    raise unsupported(f"a mask of shape {mask.shape} for a batch of {batch}")


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    scale: float,
    earlier: int | None,
    mask_filter_value: float,
) -> Tensor:
    """The result with merged heads. Inputs are (batch, heads, length, size).

    For causal attention, `earlier` is the number of keys before that of the first query.
    """
    (batch, _, length, _), total = query.shape, key.shape[2]
    scores = plus(scores_of(query, key, scale), None if bias is None else widened(bias))
    if mask is not None:
        is_allowed = _allowed(mask, batch, total)
        scores = scores + where(is_allowed, 0, constant(mask_filter_value, scores.dtype))
    if earlier is not None:
        is_earlier = iota(total) <= iota(length).expand_dims(1) + earlier
        scores = where(is_earlier, scores, scores.dtype.limits[0])
    y = matmul(apply(ge.SoftmaxV2, scores, axes=(3,)), widened(value))
    return merge_heads(y).astype(query.dtype)


@rule("com.microsoft.Attention")
def self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Tensor]:
    """`past_length` is for a shared buffer alone."""
    if do_rotary or past_present_share_buffer:
        raise unsupported("do_rotary" if do_rotary else "past_present_share_buffer")
    projected = plus(matmul(x, weight), bias)
    options = num_heads, qkv_hidden_sizes, unidirectional, scale, mask_filter_value
    return attend_to_projection(projected, mask, past, attention_bias, *options)


def attend_to_projection(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    num_heads: int,
    qkv_hidden_sizes: Ints,
    unidirectional: int,
    scale: float,
    mask_filter_value: float,
) -> list[Tensor]:
    """The last axis of `projected` has the queries, then the keys, then the values."""
    first, second, _ = qkv_hidden_sizes or (projected.shape[-1] // 3,) * 3
    parts = slice(first), slice(first, first + second), slice(first + second, None)
    query, key, value = (split_heads(projected[..., part], num_heads) for part in parts)
    if past is not None:
        key, value = concat([past[0], key], 2), concat([past[1], value], 2)
    earlier = key.shape[2] - projected.shape[1] if unidirectional else None
    y = attend(query, key, value, mask, attention_bias, scale, earlier, mask_filter_value)
    return [y, stack([key, value])] if identical(key.shape[3], value.shape[3]) else [y]


@rule("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *shared_buffer: Tensor | None,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> list[Tensor]:
    if shared_buffer:
        raise unsupported("a past in a shared buffer")
    if key is None:
        query, key, value = (query[:, :, :, at].flatten(start_dim=2) for at in range(3))
    elif value is None:
        key, value = (key[:, :, :, at].flatten(start_dim=2) for at in range(2))
    width = query.shape[2]

    def headed(x: Tensor, part: slice) -> Tensor:
        # Keys and values that come in heads are a cache, to which the bias was added before.
        return x if x.ndim == 4 else split_heads(x if bias is None else x + bias[part], num_heads)

    query = headed(query, slice(width))
    key, value = headed(key, slice(width, 2 * width)), headed(value, slice(2 * width, None))
    if unidirectional and key.shape[2] != query.shape[2]:
        raise unsupported("unidirectional attention between sequences of different lengths")
    if past_key is not None and past_value is not None:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    earlier = (0 if past_key is None else past_key.shape[2]) if unidirectional else None
    y = attend(query, key, value, mask, attention_bias, scale, earlier, mask_filter_value)
    return [y, key, value]


def rotated(
    x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, interleaved: int
) -> Tensor:
    """`x` is (batch, heads, length, size). The tables' width says how many pairs turn."""
    cos, sin = (apply(ge.GatherV2, table, positions, 0)[:, None] for table in (cosines, sines))
    half = cosines.shape[1]
    turning = x[..., : 2 * half]
    a, b = (
        (turning[..., ::2], turning[..., 1::2])
        if interleaved
        else (x[..., :half], turning[..., half:])
    )
    y = stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2).reshape(
        turning.shape
    )
    return y if identical(2 * half, x.shape[3]) else concat([y, x[..., 2 * half :]], 3)


@rule("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    """`is_packed_batching` only lifts a check on the length of the sequence."""
    if scale != 1:
        raise unsupported("a scale other than 1")
    heads = x if x.ndim == 4 else split_heads(x, num_heads or x.shape[2] // (2 * cosines.shape[1]))
    if positions.ndim < 2:
        positions = positions.reshape((1, 1)) + iota(heads.shape[2])
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    if cosines.shape[1] < half:
        raise ValueError(f"needs tables with {half} columns, got shape {cosines.shape}")
    y = rotated(heads, positions, cosines[:, :half], sines[:, :half], interleaved)
    return y if x.ndim == 4 else merge_heads(y)


@rule("com.microsoft.RelativePositionBias", sizes=(1, 2))
def relative_position_bias(
    table: Tensor, queries: Sizes, keys: Sizes, max_distance: int, is_bidirectional: int = 0
) -> Tensor:
    """T5's buckets: one for each near distance, and then logarithmic ones.

    The optimiser stores the table by head, though its shape is (buckets, heads).
    """
    buckets, heads = table.shape
    rows, columns = map(iota, as_new_shape((*queries, *keys)))
    distance, start = rows.expand_dims(1) - columns, constant(0)
    if is_bidirectional:
        buckets //= 2
        start, distance = where(distance < 0, buckets, 0), abs(distance)
    distance, near = distance.maximum(0), buckets // 2
    share = apply(ge.Log, distance.maximum(near).astype(t.F32) / near) / log(max_distance / near)
    far = (near + (share * (buckets - near)).astype(t.I64)).minimum(buckets - 1)
    places = start + where(distance < near, distance, far)
    return apply(ge.GatherV2, table.reshape((heads, table.shape[0])), places, 1).expand_dims(0)
