"""Quantisation and dequantisation."""

import math

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.ge.inference import channel_axis
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite

_ROUNDINGS = {"Round": ge.Round, "Floor": ge.Floor, "Ceil": ge.Ceil, "Trunc": ge.Trunc}


@composite(ge.AscendQuant)
def quantize(
    x: Tensor, scale: float, offset: float, sqrt_mode: bool, round_mode: str, result: Spec
) -> Tensor:
    least, greatest = np.iinfo(result.dtype.numpy).min, np.iinfo(result.dtype.numpy).max
    scaled = widened(x) * scale
    whole = apply(_ROUNDINGS[round_mode], (scaled * scale if sqrt_mode else scaled) + offset)
    return f.minimum(f.maximum(whole, least), greatest).astype(result.dtype)


def _float_of_bits(bits: Tensor) -> Tensor:
    """The Float32 in the low half of a UInt64, in exact Float64 arithmetic."""
    exponent, fraction = ((bits >> 23) & 0xFF).astype(t.I64), (bits & 0x7FFFFF).astype(t.F64)
    # The last place is worth 2 ** (exponent - 127 - 23), where subnormal numbers count as 1.
    units = wrap(np.ldexp(1.0, np.maximum(np.arange(256), 1) - 127 - 23))
    significand = f.where(exponent == 0, fraction, fraction + 2**23)
    finite = significand * apply(ge.GatherV2, units, exponent, 0)
    size = f.where(exponent == 0xFF, f.where(fraction == 0, math.inf, math.nan), finite)
    return f.where((bits >> 31) & 1 == 1, -size, size).astype(t.F32)


@composite(ge.AscendDequant)
def dequantize(
    node: ge.Node, x: Tensor, deq_scale: Tensor, sqrt_mode: bool, relu_flag: bool, result: Spec
) -> Tensor:
    scale = _float_of_bits(deq_scale) if deq_scale.dtype is t.U64 else widened(deq_scale)
    if scale.size == 1:
        scale = scale.reshape(())
    else:
        scale = along(scale, channel_axis(node, "x", x.shape), x.ndim)
    y = x * scale * scale if sqrt_mode else x * scale
    return (f.relu(y) if relu_flag else y).astype(result.dtype)
