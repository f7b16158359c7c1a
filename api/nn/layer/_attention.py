"""Attention with several heads."""

from collections.abc import Sequence

from msir import ops
from msir.dialects.dtypes import F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._multihead import Masks, attend, extended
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
        mixed, weights = attend(
            query,
            extended(key, self._msir_cast(self.bias_k), self.add_zero_attn),
            extended(value, self._msir_cast(self.bias_v), self.add_zero_attn),
            self.num_heads,
            Masks(attn_mask, key_padding_mask, key.shape[1], batched),
            self.dropout if self.training else 0,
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
        matrices: Sequence[Tensor]
        if self.in_proj_weight is None:
            matrices = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        else:
            matrices = ops.chunk(self.in_proj_weight, 3)
        biases = (None,) * 3 if self.in_proj_bias is None else ops.chunk(self.in_proj_bias, 3)
        batches = map(self._by_batch, inputs)
        return list(map(linear, batches, self._msir_cast(matrices), self._msir_cast(biases)))

    def _by_batch(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x.expand_dims(0)
        return x if self.batch_first else x.swapaxes(0, 1)
