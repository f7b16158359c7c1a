"""The Transformer and its parts."""

import copy
from collections.abc import Callable
from typing import Any

from msir import ops
from msir.common.initializer import initializer
from msir.dialects.dtypes import F32, DType
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.nn.layer._attention import MultiheadAttention
from msir.nn.layer.basic import Dense, Dropout
from msir.nn.layer.container import CellList
from msir.nn.layer.normalization import LayerNorm
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call

__all__ = [
    "MultiheadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

Mask = Tensor | None


def _attended(attention: Cell, x: Tensor, source: Tensor, mask: Mask, padding: Mask) -> Any:
    need_weights = False
    return call(attention, x, source, source, padding, need_weights, mask)[0]


class _Layer(Cell):
    _reads_memory: bool

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        if isinstance(activation, str):
            _checks.one_of(("relu", "gelu"), activation=activation)

        def attention() -> MultiheadAttention:
            return MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype)

        def norm() -> LayerNorm:
            return LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)

        self.self_attn = attention()
        if self._reads_memory:
            self.multihead_attn = attention()
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        self.norm_first = norm_first
        self.norm1, self.norm2 = norm(), norm()
        self.dropout1, self.dropout2 = Dropout(p=dropout), Dropout(p=dropout)
        if self._reads_memory:
            self.norm3, self.dropout3 = norm(), Dropout(p=dropout)
        self.activation = getattr(ops, activation) if isinstance(activation, str) else activation

    def _residual(
        self, x: Tensor, block: Callable[[Tensor], Tensor], dropout: Cell, norm: Cell
    ) -> Any:
        if self.norm_first:
            return x + call(dropout, block(call(norm, x)))
        return call(norm, x + call(dropout, block(x)))

    def _attend_to_self(self, x: Tensor, mask: Mask, padding: Mask) -> Any:
        def attend(x: Tensor) -> Any:
            return _attended(self.self_attn, x, x, mask, padding)

        return self._residual(x, attend, self.dropout1, self.norm1)

    def _feed_forward(self, x: Tensor) -> Any:
        for layer in self.dense1, self.activation, self.dropout, self.dense2:
            x = call(layer, x)
        return x


class TransformerEncoderLayer(_Layer):
    _reads_memory = False

    def construct(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None
    ) -> Any:
        x = self._attend_to_self(src, src_mask, src_key_padding_mask)
        return self._residual(x, self._feed_forward, self.dropout2, self.norm2)


class TransformerDecoderLayer(_Layer):
    _reads_memory = True

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        def attend_to_memory(x: Tensor) -> Any:
            return _attended(self.multihead_attn, x, memory, memory_mask, memory_key_padding_mask)

        x = self._attend_to_self(tgt, tgt_mask, tgt_key_padding_mask)
        x = self._residual(x, attend_to_memory, self.dropout2, self.norm2)
        return self._residual(x, self._feed_forward, self.dropout3, self.norm3)


class _Stack(Cell):
    """Copies of one layer, which start from its weights, and then a normalisation."""

    def __init__(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        super().__init__()
        self.layers = CellList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, *others: Any) -> Any:
        for layer in self.layers:
            x = call(layer, x, *others)
        return x if self.norm is None else call(self.norm, x)


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None
    ) -> Any:
        return self._through(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        return self._through(
            tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        )


class Transformer(Cell):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: DType = F32,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

        def stack(kind: Callable[..., Cell], layer: type[_Layer], count: int) -> Cell:
            first = layer(
                d_model,
                nhead,
                dim_feedforward,
                dropout,
                activation,
                layer_norm_eps,
                batch_first,
                norm_first,
                dtype,
            )
            return kind(first, count, LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype))

        encoder, decoder = custom_encoder, custom_decoder
        if encoder is None:
            encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if decoder is None:
            decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = encoder, decoder
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Any:
        memory = call(
            self.encoder, src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask
        )
        return call(
            self.decoder,
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )
