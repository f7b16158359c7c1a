"""Scaled dot-product attention, in the form that the loop passes fuse."""

import math
from typing import NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.torch.operators.random import dropout
from msir.lowering.importers.torch.operators.reduction import log_sum_exp
from msir.lowering.importers.torch.table import Scalar, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.random import Source
from msir.runtime.operators.axes import total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


class _Heads(NamedTuple):
    """Several heads of the query may share one of the key, and then get an axis of their own."""

    shared: int | None

    @classmethod
    def of(cls, query: Tensor, key: Tensor, may_share: bool) -> "_Heads":
        differ = may_share and not identical(query.shape[-3], key.shape[-3])
        return cls(key.shape[-3] if differ else None)

    def split(self, x: Tensor) -> Tensor:
        if self.shared is None or x.ndim < 3:
            return x
        groups = 1 if identical(x.shape[-3], 1) else self.shared
        return x.reshape((*x.shape[:-3], groups, x.shape[-3] // groups, *x.shape[-2:]))

    def merge(self, x: Tensor) -> Tensor:
        if self.shared is None:
            return x
        return x.reshape((*x.shape[:-4], x.shape[-4] * x.shape[-3], *x.shape[-2:]))

    def summed(self, dx: Tensor) -> Tensor:
        """The gradient of a shared head."""
        return dx if self.shared is None else total(dx, [-3], keep_dims=False)


def _scale(query: Tensor, scale: Scalar) -> Tensor:
    if scale is None:
        scale = 1 / f.sqrt(as_tensor(query.shape[-1], t.F64))
    return as_tensor(scale, query.dtype)


def _scores(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: Scalar
) -> tuple[Tensor, Tensor | None]:
    """The scores, and which queries see no key. Those get finite scores, and are zeroed later."""
    scores = apply(ge.BatchMatMul, query, key, adj_x2=True) * _scale(query, scale)
    is_past = iota(key.shape[-2]) <= iota(query.shape[-2]).expand_dims(1) if is_causal else None
    if mask is None:
        return scores if is_past is None else f.where(is_past, scores, -math.inf), None
    bias = f.where(mask, 0, -math.inf) if mask.dtype is t.BOOL else mask
    bias = as_tensor(bias if is_past is None else f.where(is_past, bias, -math.inf), scores.dtype)
    is_blind = (bias == -math.inf).all(-1, True)
    return scores + f.where(is_blind, 0, bias), is_blind


def _without_blind(y: Tensor, is_blind: Tensor | None) -> Tensor:
    return y if is_blind is None else f.where(is_blind, 0, y)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: Scalar,
    heads: _Heads,
    source: Source,
) -> tuple[Tensor, Tensor, Tensor | None]:
    q, k, v = (heads.split(widened(x)) for x in (query, key, value))
    scores, is_blind = _scores(q, k, mask if mask is None else heads.split(mask), is_causal, scale)
    weights = dropout(apply(ge.SoftmaxV2, scores, axes=(-1,)), dropout_p, True, source=source)
    return heads.merge(_without_blind(f.matmul(weights, v), is_blind)), scores, is_blind


@rule("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: Scalar = None,
    enable_gqa: bool = False,
    source: Source,
) -> Tensor:
    heads = _Heads.of(query, key, enable_gqa)
    return _attend(query, key, value, attn_mask, dropout_p, is_causal, scale, heads, source)[0]


@rule("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: Scalar = None,
) -> list[Tensor]:
    """The second result lets the backward pass recompute the weights."""
    if dropout_p:
        raise unsupported("dropout in this kernel")
    heads = _Heads.of(query, key, True)
    y, scores, is_blind = _attend(query, key, value, attn_mask, 0, is_causal, scale, heads, None)
    totals = _without_blind(log_sum_exp(scores, -1, True, result=scores.dtype), is_blind)
    return [y, totals.reshape(y.shape[:-1])]


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    dy: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    y: Tensor,
    log_totals: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: Scalar = None,
) -> list[Tensor]:
    if dropout_p:
        raise unsupported("dropout in this kernel")
    heads, given = _Heads.of(query, key, True), (dy, query, key, value, y, log_totals[..., None])
    dy, q, k, v, y, log_totals = (heads.split(widened(x)) for x in given)
    mask = None if attn_mask is None else heads.split(attn_mask)
    scores, is_blind = _scores(q, k, mask, is_causal, scale)
    weights = _without_blind(f.exp(scores - log_totals), is_blind)
    dweights = apply(ge.BatchMatMul, dy, v, adj_x2=True)
    dscores = weights * (dweights - total(dy * y, [-1])) * _scale(q, scale)
    return [
        heads.merge(f.matmul(dscores, k)),
        heads.summed(apply(ge.BatchMatMul, dscores, q, adj_x1=True)),
        heads.summed(apply(ge.BatchMatMul, weights, dy, adj_x1=True)),
    ]
