"""Conversions between floats and integers with a scale and a zero point."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import is_static
from msir.lowering.importers.core.rules import axis_of, constant, unsupported
from msir.lowering.importers.onnx.operators.elementwise import clip
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import iota
from msir.runtime.operators.axes import along, gather_along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import known_elements


def unless_zero(zero: Tensor | None) -> Tensor | None:
    """A zero point, or None if it is known to shift nothing."""
    elements = None if zero is None else known_elements(zero)
    return None if elements is not None and not elements.any() else zero


def scalar_or_vector(factor: Tensor) -> Tensor:
    return factor.reshape(()) if factor.size == 1 else factor


def broadcastable(factor: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, ready to broadcast against `x`."""
    if factor.size == 1:
        return factor.reshape(())
    if block_size:
        axis = axis_of(axis, x.ndim)
        return gather_along(factor, axis, iota(x.shape[axis]) // block_size)
    return along(factor, axis_of(axis, x.ndim), x.ndim)


def saturated(x: Tensor, zero: Tensor) -> Tensor:
    """`x` rounded, offset by the zero point `zero`, and saturated to the dtype of `zero`."""
    if not zero.dtype.is_integer:
        raise unsupported(f"quantising to {zero.dtype}")
    low, high = (constant(limit, t.F32) for limit in zero.dtype.limits)
    steps = clip(apply(ge.Round, x).astype(t.F32) + zero.astype(t.F32), low, high)
    # Vector instructions convert floats to Int32 alone.
    return (steps.astype(t.I32) if zero.dtype.bits < 32 else steps).astype(zero.dtype)


def real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """The Float32 values that `x` stands for. The factors broadcast against it."""
    if (zero := unless_zero(zero)) is not None:
        return (x.astype(t.F32) - zero.astype(t.F32)) * scale.astype(t.F32)
    return x.astype(t.F32) * scale.astype(t.F32)


@rule("QuantizeLinear", "com.microsoft.QuantizeLinear", literal=(2,))
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    if zero is None:
        zero = constant(0, dtype_of(output_dtype) if output_dtype else t.U8)
    else:
        zero = broadcastable(zero, x, axis, block_size)
    dtype = dtype_of(precision) if precision else scale.dtype
    return saturated(
        x.astype(dtype) / broadcastable(scale, x, axis, block_size).astype(dtype), zero
    )


@rule("DequantizeLinear", "com.microsoft.DequantizeLinear", literal=(2,))
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype, zero = dtype_of(output_dtype) if output_dtype else scale.dtype, unless_zero(zero)
    at = axis_of(axis, x.ndim) if block_size and scale.size > 1 else None
    if at is not None and is_static(x.shape) and x.shape[at] == scale.shape[at] * block_size:
        # With an axis for the blocks, a product can read `x` in place.
        blocks = x.reshape((*x.shape[:at], scale.shape[at], block_size, *x.shape[at + 1 :]))
        zero = None if zero is None else zero.expand_dims(at + 1)
        return real(blocks, scale.expand_dims(at + 1), zero).reshape(x.shape).astype(dtype)
    zero = None if zero is None else broadcastable(zero, x, axis, block_size)
    return real(x, broadcastable(scale, x, axis, block_size), zero).astype(dtype)


@rule("DynamicQuantizeLinear")
def quantize_by_range(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The range of `x` and 0 fills a UInt8. If it is empty, the scale is 1, as in ONNX Runtime."""
    if 0 in (extent for extent in x.shape if type(extent) is int):
        return x.astype(t.U8), constant(1, t.F32), constant(0, t.U8)
    low, high = x.min().minimum(0), x.max().maximum(0)
    scale = where(low == high, 1, (high - low) / 255)
    zero = saturated(-low / scale, constant(0, t.U8))
    return saturated(x / scale, zero), scale, zero
