"""The fused attention operators of the Ascend, as plain arithmetic."""

from math import inf
from typing import Any

from msir.common._names import refuse_options, unsupported
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.ops.function._random import dropout
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.shape import concat, stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "flash_attention_score", "moe_token_permute", "moe_token_unpermute",
    "rotary_position_embedding", "speed_fusion_attention",
]  # fmt: skip

(speed_fusion_attention,) = unsupported("speed_fusion_attention", "use flash_attention_score")
moe_token_permute, moe_token_unpermute = unsupported(
    "moe_token_permute moe_token_unpermute", "route the tokens with argsort and gather"
)

UNLIMITED = 2**31 - 1
_TO_HEADS_FIRST = {
    "BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3),
    "TND": (0, 2, 1, 3),
}  # fmt: skip


def _heads_first(x: Tensor, layout: str, depth: int) -> Tensor:
    """`x` as (batch, heads, sequence, depth)."""
    if x.ndim != len(layout):
        raise ValueError(f"the layout {layout} does not fit the shape {x.shape}")
    if layout.endswith("H"):
        x = x.reshape((*x.shape[:2], -1, depth))
    return widened(x[None] if layout == "TND" else x).transpose(_TO_HEADS_FIRST[layout])


def _segments(count: int, ends: Any) -> tuple[Tensor, Tensor, Tensor]:
    """For each of `count` packed tokens: its sequence, and its place from the start and the end."""
    places, ends = iota(count), as_tensor([count] if ends is None else ends, t.I64)
    is_past = places[:, None] >= ends
    start = f.where(is_past, ends, 0).amax(1)
    return is_past.sum(1), places - start, places - f.where(is_past, count, ends).amin(1)


def _hidden(
    shape: tuple[int, int], mask: Tensor | None, mode: int, band: tuple[int, int], ends: Any
) -> Tensor:
    """Which keys each query does not see. Modes 2 to 4 imply a triangle, whatever the mask holds."""
    queries = [part[:, None] for part in _segments(shape[0], ends[0])]
    keys = _segments(shape[1], ends[1])
    hidden = queries[0] != keys[0]
    if mask is None:
        if mode:
            raise ValueError(f"sparse_mode {mode} needs an attn_mask")
        return hidden
    if mode in (0, 1):
        if mask.shape[-2:] != shape:
            raise ValueError(f"attn_mask must end in the shape {shape}, got {mask.shape}")
        hidden = hidden | (mask != 0)
    before, after = {1: (UNLIMITED, UNLIMITED), 2: (UNLIMITED, 0), 3: (UNLIMITED, 0)}.get(
        mode, band
    )
    aligned = 2 if mode in (3, 4) else 1
    ahead = keys[aligned] - queries[aligned]
    return hidden | (ahead > after) | (ahead < -before)


def flash_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    real_shift: Tensor | None = None,
    drop_mask: Tensor | None = None,
    padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    prefix: Any = None,
    actual_seq_qlen: Any = None,
    actual_seq_kvlen: Any = None,
    keep_prob: float = 1.0,
    scalar_value: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = UNLIMITED,
    inner_precise: int = 0,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
) -> Tensor:
    """`dropout(softmax(scalar_value * query @ key.T + real_shift)) @ value`, for each head.

    A true element of `attn_mask` hides a key. Several heads may share a key and a value.
    """
    refuse_options(
        "flash_attention_score", drop_mask=drop_mask, padding_mask=padding_mask, prefix=prefix
    )
    if input_layout not in _TO_HEADS_FIRST or sparse_mode not in range(5):
        raise ValueError(
            f"needs an input_layout of {', '.join(_TO_HEADS_FIRST)} and a sparse_mode from 0 to 4, "
            f"got {input_layout!r} and {sparse_mode}"
        )
    ends = (actual_seq_qlen, actual_seq_kvlen)
    if any((given is None) == (input_layout == "TND") for given in ends):
        raise ValueError("the layout TND needs actual_seq_qlen and actual_seq_kvlen, and no other")
    depth = query.shape[-1] // head_num
    q, k, v = (_heads_first(x, input_layout, depth) for x in (query, key, value))
    (batch, heads, length, _), (_, shared, keys, _) = q.shape, k.shape
    if heads != head_num or heads % shared:
        raise ValueError(f"{heads} query heads and {shared} key heads do not fit {head_num} heads")
    scores = (q.reshape(batch, shared, -1, q.shape[-1]) @ k.swapaxes(2, 3)) * scalar_value
    scores = scores.reshape(batch, heads, length, keys)
    if real_shift is not None:
        scores = scores + real_shift
    hidden = _hidden((length, keys), attn_mask, sparse_mode, (pre_tokens, next_tokens), ends)
    scores = f.where(hidden, -inf, scores)
    # A query that sees no key gives zeros.
    largest = apply(ge.StopGradient, scores.amax(-1, True))
    weights = f.exp(scores - f.where(largest == -inf, 0, largest))
    weights = weights / f.where(largest == -inf, 1, weights.sum(-1, keepdims=True))
    y = dropout(weights, 1 - keep_prob).reshape(batch, shared, -1, keys) @ v
    order = _TO_HEADS_FIRST[input_layout]
    y = y.reshape(batch, heads, length, -1).transpose([order.index(axis) for axis in range(4)])
    return y.reshape((*query.shape[:-1], -1)).astype(query.dtype)


def rotary_position_embedding(x: Tensor, cos: Tensor, sin: Tensor, mode: int = 0) -> Tensor:
    """Rotate pairs of features: one from each half in mode 0, and neighbours in mode 1."""
    if mode not in (0, 1) or x.shape[-1] % 2:
        raise ValueError(f"needs mode 0 or 1 and an even last axis, got {mode} and {x.shape}")
    if mode:
        turned = stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    else:
        half = x.shape[-1] // 2
        turned = concat([-x[..., half:], x[..., :half]], -1)
    return x * cos + turned * sin
