"""Attention with several heads."""

import math
from collections.abc import Sequence

from msir import ops
from msir.dialects.dtypes import BOOL, F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._weights import linear, weight
from msir.nn.layer.basic import Dense
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call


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

        def projection(name: str, rows: int, columns: int) -> Parameter:
            return weight(name, "xavier_uniform", (rows, columns), dtype)

        self.in_proj_weight = self.in_proj_bias = self.bias_k = self.bias_v = None
        if self.kdim == self.vdim == embed_dim:
            self.in_proj_weight = projection("in_proj_weight", 3 * embed_dim, embed_dim)
        else:
            self.q_proj_weight = projection("q_proj_weight", embed_dim, embed_dim)
            self.k_proj_weight = projection("k_proj_weight", embed_dim, self.kdim)
            self.v_proj_weight = projection("v_proj_weight", embed_dim, self.vdim)
        if has_bias:
            self.in_proj_bias = weight("in_proj_bias", "zeros", (3 * embed_dim,), dtype)
        self.out_proj = Dense(embed_dim, embed_dim, has_bias=has_bias, dtype=dtype)
        if add_bias_kv:
            self.bias_k = weight("bias_k", "xavier_normal", (1, 1, embed_dim), dtype)
            self.bias_v = weight("bias_v", "xavier_normal", (1, 1, embed_dim), dtype)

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
            for_each_head = batch * self.num_heads, targets, sources
            _check_mask("attn_mask", attn_mask, (targets, sources), for_each_head)
            if attn_mask.ndim == 3:
                attn_mask = attn_mask.reshape(batch, self.num_heads, targets, sources)
            scores = _masked(scores, attn_mask)
        if key_padding_mask is not None:
            shape = (batch, sources) if batched else (sources,)
            _check_mask("key_padding_mask", key_padding_mask, shape)
            scores = _masked(scores, key_padding_mask.reshape(batch, 1, 1, sources))
        weights = ops.softmax(scores, -1)
        if self.training and self.dropout:
            weights = ops.dropout(weights, self.dropout)
        mixed = (weights @ self._heads(value)).swapaxes(1, 2)
        output = call(self.out_proj, mixed.reshape(batch, targets, self.embed_dim))
        weights = weights.mean(1) if average_attn_weights else weights
        if not batched:
            output, weights = output[0], weights[0]
        elif not self.batch_first:
            output = output.swapaxes(0, 1)
        return (output, weights) if need_weights else (output,)

    def _projected(self, *inputs: Tensor) -> list[Tensor]:
        """The query, key and value as (batch, length, embed_dim)."""
        matrices: Sequence[Tensor]
        if self.in_proj_weight is None:
            matrices = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        else:
            matrices = ops.chunk(self.in_proj_weight, 3)
        biases = (None,) * 3 if self.in_proj_bias is None else ops.chunk(self.in_proj_bias, 3)
        batches = map(self._by_batch, inputs)
        return list(map(linear, batches, self._cast(matrices), self._cast(biases)))

    def _by_batch(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x.expand_dims(0)
        return x if self.batch_first else x.swapaxes(0, 1)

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
    if mask.dtype is BOOL:
        return ops.where(mask, -math.inf, scores)
    return scores + mask.astype(scores.dtype)
