"""Simulated quantisation, and weights that are stored as integers."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.rules import chosen, constant
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def _rounded(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    return f.sign(x) * f.floor(abs(x) + 0.5)


@rule("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", frozen=(1, 2))
def fake_quantize(
    x: Tensor, low: Tensor, high: Tensor, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    """The range is moved so that 0 is one of its levels. The gradient passes the rounding."""
    first, last = int(narrow_range), 2**num_bits - 1
    is_empty = (low == 0) & (high == 0)
    width = f.where(is_empty, 1, high - low)
    step, per_unit = width / (last - first), (last - first) / width
    zero = _rounded((first - low / step).clamp(first, last))
    least, greatest = (first - zero) * step, (last - zero) * step
    clamped = apply(ge.ClipByValue, x, least, greatest)
    fixed = apply(ge.StopGradient, clamped)
    level = f.floor((fixed - least) * per_unit - f.floor(-least * per_unit + 0.5) + 0.5)
    return f.where(is_empty, 0, level * step + (clamped - fixed))


@rule("FakeQuantWithMinMaxArgs")
def fake_quantize_in_range(
    x: Tensor, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    return fake_quantize(x, constant(min, t.F32), constant(max, t.F32), num_bits, narrow_range)


@rule("Dequantize", frozen=(1, 2))
def dequantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    dtype: DType = t.F32,
) -> Tensor:
    chosen("mode", mode, dict.fromkeys(("MIN_COMBINED", "MIN_FIRST", "SCALED")))
    low, high = (y.reshape(()) if axis == -1 else along(y, axis, x.ndim) for y in (low, high))
    (least, greatest), levels = map(float, x.dtype.limits), x.astype(t.F32)
    if mode == "SCALED":
        scale = high / greatest
        scale = f.maximum(low / (least + narrow_range), scale) if least else scale
        return (levels * scale).astype(dtype)
    step = (high - low) / (greatest - least)
    if mode == "MIN_FIRST":
        low = f.where(step == 0, low, _rounded(low / step) * step)
    return ((levels - least) * step + low).astype(dtype)
