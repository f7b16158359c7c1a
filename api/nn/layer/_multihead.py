"""Attention with several heads, on projected inputs of shape (batch, length, features)."""

import math
from typing import NamedTuple

from msir import ops
from msir.dialects.dtypes import BOOL
from msir.runtime.tensor import Tensor


class Masks(NamedTuple):
    """A Bool mask is True where attention is barred; a float mask is added to the scores."""

    attention: Tensor | None
    key_padding: Tensor | None
    sources: int
    """The number of keys that the masks cover, which leaves out those that `extended` adds."""
    batched: bool


def extended(x: Tensor, bias: Tensor | None, add_zeros: bool) -> Tensor:
    """Keys or values, followed by the learnt position and the position of zeros."""
    if bias is not None:
        x = ops.concat([x, bias.broadcast_to((x.shape[0], 1, x.shape[2]))], 1)
    return ops.pad(x, (0, 0, 0, 1)) if add_zeros else x


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, masks: Masks, dropout: float
) -> tuple[Tensor, Tensor]:
    """The mixed values in the shape of `query`, and each head's weights."""
    batch, targets, features = query.shape

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], heads, features // heads).swapaxes(1, 2)

    scores = by_head(query / math.sqrt(features // heads)) @ by_head(key).swapaxes(2, 3)
    if (mask := masks.attention) is not None:
        pairs = targets, masks.sources
        _check_mask("attn_mask", mask, pairs, (batch * heads, *pairs))
        scores = _masked(scores, mask.reshape(batch, heads, *pairs) if mask.ndim == 3 else mask)
    if (mask := masks.key_padding) is not None:
        _check_mask(
            "key_padding_mask", mask, (batch, masks.sources) if masks.batched else (masks.sources,)
        )
        scores = _masked(scores, mask.reshape(batch, 1, 1, masks.sources))
    weights = ops.softmax(scores, -1)
    if dropout:
        weights = ops.dropout(weights, dropout)
    return (weights @ by_head(value)).swapaxes(1, 2).reshape(query.shape), weights


def _check_mask(name: str, mask: Tensor, *shapes: tuple[int, ...]) -> None:
    if mask.dtype is not BOOL and not mask.dtype.is_float:
        raise TypeError(f"{name} must be Bool or float, got {mask.dtype}")
    if mask.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, got {mask.shape}"
        )


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if extra := scores.shape[-1] - mask.shape[-1]:
        mask = ops.concat([mask, ops.zeros((*mask.shape[:-1], extra), mask.dtype)], -1)
    if mask.dtype is BOOL:
        return ops.where(mask, -math.inf, scores)
    return scores + mask.astype(scores.dtype)
