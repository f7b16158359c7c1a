"""Attention with several heads."""

import math
from typing import Any

from msir import ops
from msir.dialects.dtypes import BOOL, F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._weights import linear, weight
from msir.nn.layer.basic import Dense
from msir.runtime.graph import call
from msir.runtime.tensor import Tensor


class MultiheadAttention(Cell):
    """A Bool mask is True where attention is barred; a float mask is added to the scores."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        _checks.sizes(embed_dim=embed_dim, num_heads=num_heads)
        _checks.fractions(dropout=dropout)
        if embed_dim % num_heads:
            raise ValueError(f"an embed_dim of {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight: Any = weight(
                "in_proj_weight", "xavier_uniform", (3 * embed_dim, embed_dim), dtype
            )
        else:
            self.in_proj_weight = None
            self.q_proj_weight = weight(
                "q_proj_weight", "xavier_uniform", (embed_dim, embed_dim), dtype
            )
            self.k_proj_weight = weight(
                "k_proj_weight", "xavier_uniform", (embed_dim, self.kdim), dtype
            )
            self.v_proj_weight = weight(
                "v_proj_weight", "xavier_uniform", (embed_dim, self.vdim), dtype
            )
        self.in_proj_bias = (
            weight("in_proj_bias", "zeros", (3 * embed_dim,), dtype) if has_bias else None
        )
        self.out_proj = Dense(
            embed_dim, embed_dim, bias_init="zeros", has_bias=has_bias, dtype=dtype
        )
        self.bias_k = (
            weight("bias_k", "xavier_normal", (1, 1, embed_dim), dtype) if add_bias_kv else None
        )
        self.bias_v = (
            weight("bias_v", "xavier_normal", (1, 1, embed_dim), dtype) if add_bias_kv else None
        )

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        _checks.rank(self, query, 2, 3)
        if key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
            raise ValueError(
                f"a query, key and value of shapes {query.shape}, {key.shape} and {value.shape} do not fit together"
            )
        batched = query.ndim == 3
        query, key, value = self._projected(query, key, value)
        batch, targets, sources = *query.shape[:2], key.shape[1]
        key, value = self._extended(key, self.bias_k), self._extended(value, self.bias_v)
        scores = self._heads(query / math.sqrt(self.head_dim)) @ self._heads(key).swapaxes(2, 3)
        if attn_mask is not None:
            _check_mask(
                "attn_mask",
                attn_mask,
                (targets, sources),
                (batch * self.num_heads, targets, sources),
            )
            scores = _masked(
                scores,
                attn_mask
                if attn_mask.ndim == 2
                else attn_mask.reshape(batch, -1, targets, sources),
            )
        if key_padding_mask is not None:
            _check_mask(
                "key_padding_mask", key_padding_mask, (batch, sources) if batched else (sources,)
            )
            scores = _masked(scores, key_padding_mask.reshape(batch, 1, 1, sources))
        weights = ops.softmax(scores, -1)
        if self.training and self.dropout:
            weights = ops.dropout(weights, self.dropout)
        mixed = (
            (weights @ self._heads(value)).swapaxes(1, 2).reshape(batch, targets, self.embed_dim)
        )
        output = call(self.out_proj, mixed)
        weights = weights.mean(1) if average_attn_weights else weights
        if not batched:
            output, weights = output[0], weights[0]
        elif not self.batch_first:
            output = output.swapaxes(0, 1)
        return (output, weights) if need_weights else (output,)

    def _projected(self, *inputs: Tensor) -> list[Tensor]:
        """The query, key and value as (batch, length, embed_dim)."""
        matrices = (
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
            if self.in_proj_weight is None
            else ops.chunk(self.in_proj_weight, 3)
        )
        biases = (None,) * 3 if self.in_proj_bias is None else ops.chunk(self.in_proj_bias, 3)
        batches = (
            x.expand_dims(0) if x.ndim == 2 else x if self.batch_first else x.swapaxes(0, 1)
            for x in inputs
        )
        return list(map(linear, batches, self._cast(matrices), self._cast(biases)))

    def _extended(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Keys or values, followed by the learnt position and the position of zeros."""
        if bias is not None:
            x = ops.concat([x, self._cast(bias).broadcast_to((len(x), 1, self.embed_dim))], 1)
        return ops.pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], self.num_heads, self.head_dim).swapaxes(1, 2)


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
    return (
        ops.where(mask, -math.inf, scores)
        if mask.dtype is BOOL
        else scores + mask.astype(scores.dtype)
    )
