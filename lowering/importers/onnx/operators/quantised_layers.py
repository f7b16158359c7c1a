"""ONNX Runtime's quantised forms of attention, of BERT's embeddings and of the LSTM."""

from collections.abc import Iterator
from typing import Any

from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.operators import attention, fused, recurrent
from msir.lowering.importers.onnx.operators.integer_products import (
    product_as_float,
    product_by_range,
)
from msir.lowering.importers.onnx.operators.quantisation import real, unless_zero
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.tensor import Tensor


@rule("com.microsoft.QAttention", literal=(6, 7))
def self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Tensor]:
    """Only the projection is of integers."""
    if do_rotary or past_present_share_buffer:
        raise unsupported("do_rotary" if do_rotary else "past_present_share_buffer")
    projected = product_as_float(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    return attention.attend_to_projection(
        projected, mask, past, None, num_heads, (), unidirectional, scale, mask_filter_value
    )


@rule("com.microsoft.QEmbedLayerNormalization")
def embed_and_normalise(
    ids: Tensor, segments: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> list[Tensor]:
    """`inputs` has three tables, gamma and beta, then the mask, five scales and five zero points."""
    if len(inputs) != 16:
        raise ValueError(f"needs 18 inputs, got {len(inputs) + 2}")
    parts: list[Any] = [
        None if steps is None else real(steps, scale, zero)
        for steps, scale, zero in zip(inputs[:5], inputs[6:11], inputs[11:])
    ]
    words, positions, kinds, gamma, beta = parts
    return fused.embed_and_normalise(
        ids, segments, words, positions, kinds, gamma, beta, inputs[5], epsilon=epsilon
    )[:2]


@rule(
    "com.microsoft.DynamicQuantizeLSTM", also=(*recurrent.SHARED, "input_forget"), literal=(9, 11)
)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **options: Any,
) -> Iterator[Tensor]:
    """The weights are transposed. The whole input has one range, and each hidden state its own."""

    def product(scale: Tensor, zero: Tensor | None) -> recurrent.Product:
        return lambda rows, matrix, number: product_by_range(
            rows, matrix, scale[number], None if zero is None else zero[number]
        )

    options["input_product"] = product(w_scale, unless_zero(w_zero))
    options["state_product"] = product(r_scale, unless_zero(r_zero))
    return recurrent.lstm(x, w.swapaxes(1, 2), r.swapaxes(1, 2), b, lengths, h, c, p, **options)
