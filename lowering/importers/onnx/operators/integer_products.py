"""Matrix products and convolutions of quantised operands, which are summed in Int32."""

from typing import Any

from msir.dialects import dtypes as t
from msir.lowering.importers.core.rules import unsupported
from msir.lowering.importers.onnx.operators.quantisation import (
    quantize_by_range,
    saturated,
    scalar_or_vector,
    unless_zero,
)
from msir.lowering.importers.onnx.operators.windows import GEOMETRY, filter_window
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.quantization import integer_convolve, integer_matmul
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor


def _per_row(factor: Tensor) -> Tensor:
    return (
        factor.expand_dims(1) if factor.ndim == 1 and factor.size > 1 else scalar_or_vector(factor)
    )


@rule("MatMulInteger", "com.microsoft.MatMulInteger16", literal=(2, 3))
def integer_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero, b_zero = unless_zero(a_zero), unless_zero(b_zero)
    a_zero = None if a_zero is None else _per_row(a_zero)
    y = integer_matmul(a, b, a_zero, None if b_zero is None else scalar_or_vector(b_zero))
    return y.astype(t.U32) if a.dtype is b.dtype is t.U16 else y


@rule("QLinearMatMul", literal=(2, 5))
def quantised_product(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    if not (a.dtype.is_integer and b.dtype.is_integer):
        raise unsupported("a product of 8-bit floats")
    factor = widened(_per_row(a_scale)) * widened(scalar_or_vector(b_scale))
    sums = integer_product(a, b, a_zero, b_zero).astype(t.F32)
    return saturated(sums * (factor / widened(_per_row(scale))), _per_row(zero))


@rule("com.microsoft.MatMulIntegerToFloat", literal=(4, 5))
def product_as_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    factor = widened(scalar_or_vector(a_scale)) * widened(scalar_or_vector(b_scale))
    y = integer_product(a, b, a_zero, b_zero).astype(t.F32) * factor
    return (y if bias is None else y + widened(bias)).astype(a_scale.dtype)


@rule("com.microsoft.DynamicQuantizeMatMul", literal=(3,))
def product_by_range(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    steps, scale, zero = quantize_by_range(a)
    return product_as_float(steps, b, scale, b_scale, zero, b_zero, bias)


@rule("com.microsoft.QGemm", literal=(2, 5))
def quantised_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    """Without a scale and a zero point of its own, the result is a float."""
    if (scale is None) != (zero is None):
        raise ValueError("needs both y_scale and y_zero_point, or neither")
    sums = integer_product(a.T if trans_a else a, b.T if trans_b else b, a_zero, b_zero)
    sums = (sums if bias is None else sums + bias).astype(t.F32)
    factor = alpha * scalar_or_vector(a_scale) * b_scale
    if scale is None or zero is None:
        return sums * factor
    return saturated(sums * (factor / scale), zero)


@rule("ConvInteger", also=GEOMETRY, literal=(2, 3))
def integer_convolution(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    group: int = 1,
    **geometry: Any,
) -> Tensor:
    _, strides, pads, dilations = filter_window(x, weight, geometry)
    if x_zero is not None and x_zero.size != 1:
        raise ValueError(f"needs one zero point for its input, got shape {x_zero.shape}")
    x_zero = None if x_zero is None else unless_zero(x_zero.reshape(()))
    weight_zero = unless_zero(weight_zero)
    return integer_convolve(x, weight, x_zero, weight_zero, strides, pads, dilations, group)


@rule("QLinearConv", "com.microsoft.QLinearConv", also=GEOMETRY, literal=(2, 5))
def quantised_convolution(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    channels_last: int = 0,
    **geometry: Any,
) -> Tensor:
    x = x.movedim(-1, 1) if channels_last else x
    y = integer_convolution(x, weight, x_zero, weight_zero, **geometry)
    if bias is not None:
        y = y + along(bias, 1, x.ndim)
    y = saturated(y.astype(t.F32) * along(x_scale * weight_scale / scale, 1, x.ndim), zero)
    return y.movedim(1, -1) if channels_last else y
