"""GroupQueryAttention, with its cache and its rotary embedding."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical, known_at_most, maximum
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import constant, unsupported
from msir.lowering.importers.onnx.operators.attention import (
    merge_heads,
    rotated,
    scores_of,
    split_heads,
)
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import matmul, where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.dynamic import as_count
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import concat, pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind


def _present(past: Tensor | None, new: Tensor, starts: Tensor, size: int) -> Tensor:
    """Each row of the batch keeps the first `starts` of its past, and then has `new`, then zeros."""
    if past is None or identical(past.shape[2], 0):
        return pad(new, [(0, 0), (0, 0), (0, size - new.shape[2]), (0, 0)])
    kept, length = past.shape[2], new.shape[2]
    places = iota(size) - starts.expand_dims(1)
    sources = where(places < 0, iota(size), kept + places.minimum(as_count(length - 1)))
    rows = apply(ge.GatherV2, concat([past, new], 2), sources, 2, batch_dims=1)
    return where((places < length)[:, None, :, None], rows, 0)


@rule("com.microsoft.GroupQueryAttention", sizes=(6,))
def grouped_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last: Tensor,
    total: Sizes,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sink: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    causal: int = 1,
) -> list[Tensor]:
    """`last` is the position of each row's last token, and `total` the most tokens of any row."""
    if others:
        raise unsupported("a quantised cache, a norm of queries and keys, or query_seqlens")
    if key is None or value is None:
        packed, ends = split_heads(query, num_heads + 2 * kv_num_heads), num_heads + kv_num_heads
        query, key, value = packed[:, :num_heads], packed[:, num_heads:ends], packed[:, ends:]
    else:
        query = split_heads(query, num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    (batch, _, length, width), (longest,) = query.shape, total
    kept = 0 if past_key is None else past_key.shape[2]
    last, tokens = last.reshape((batch,)).astype(t.I64), as_count(longest)
    # A first prompt may be padded on the right. Later tokens end their rows.
    starts = where(tokens == length, 0, last + 1 - length)
    fits = (starts >= 0) & (starts <= kept) & (last >= 0) & (last < tokens)
    message = "the lengths {0} + 1 of {1} in all do not fit {2} cached and {3} new tokens"
    check(fits & (tokens <= kept + length), ValueError, message, last, tokens, kept, length)
    if isinstance(longest, int) and known_at_most(longest, kept + length):
        size = maximum(longest, kept)
    else:
        size = bind(tokens.maximum(as_count(kept)), kept + length)
    places = starts.expand_dims(1) + iota(length)
    if do_rotary:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        # Of a first prompt's positions, ONNX Runtime reads the very first, and counts on from it.
        turns = (
            places
            if positions is None
            else where(tokens == length, positions[0, 0] + places, positions)
        )
        query, key = (rotated(x, turns, cosines, sines, rotary_interleaved) for x in (query, key))
    key, value = _present(past_key, key, starts, size), _present(past_value, value, starts, size)

    shape = (batch, kv_num_heads, num_heads // kv_num_heads * length)
    scores = scores_of(query.reshape((*shape, width)), key, scale)
    scores = scores.reshape((batch, num_heads, length, size))
    if softcap:
        scores = apply(ge.Tanh, scores / softcap) * softcap
    if bias is not None:
        scores = scores + apply(ge.GatherV2, widened(bias), iota(size).minimum(tokens - 1), 3)
    keys, own = iota(size), places[:, None, :, None]
    is_seen = keys <= last[:, None, None, None]
    if causal:
        is_seen = is_seen & (keys <= own)
    if local_window_size >= 0:
        is_seen = is_seen & (keys > own - local_window_size)
    scores = where(is_seen, scores, scores.dtype.limits[0])
    if sink is not None or smooth_softmax == 1:
        spare = constant(0, scores.dtype) if sink is None else widened(sink)[:, None, None]
        scores = concat([scores, spare.broadcast_to((batch, num_heads, length, 1))], 3)
    shares = apply(ge.SoftmaxV2, scores, axes=(3,))[..., :size]
    y = matmul(shares.reshape((*shape, size)), widened(value))
    return [
        merge_heads(y.reshape((batch, num_heads, length, width))).astype(query.dtype),
        key,
        value,
    ]
