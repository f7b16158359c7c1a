"""Integers of under 8 bits and floats of under 16, which no Tensor has.

Such a value is held exactly in a wider dtype: Int8, UInt8 or Float32. So only the nodes that make
one need to know its type, and `marking` tells them.
"""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType
from msir.lowering.importers.core.rules import chosen, constant
from msir.runtime.functions.arithmetic import where
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


class SmallType(NamedTuple):
    """`name` is that of ml_dtypes."""

    name: str
    bits: int
    holder: DType

    @property
    def numpy(self) -> np.dtype[np.generic]:
        scalar: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar)

    @property
    def values(self) -> Array:
        """The value of each pattern of bits."""
        return np.arange(2**self.bits, dtype=np.uint8).view(self.numpy).astype(self.holder.numpy)


SMALL_TYPES = {
    17: SmallType("float8_e4m3fn", 8, t.F32),
    18: SmallType("float8_e4m3fnuz", 8, t.F32),
    19: SmallType("float8_e5m2", 8, t.F32),
    20: SmallType("float8_e5m2fnuz", 8, t.F32),
    21: SmallType("uint4", 4, t.U8),
    22: SmallType("int4", 4, t.I8),
    23: SmallType("float4_e2m1fn", 4, t.F32),
    24: SmallType("float8_e8m0fnu", 8, t.F32),
    25: SmallType("uint2", 2, t.U8),
    26: SmallType("int2", 2, t.I8),
}
"""By ONNX's codes, of which older releases of onnx lack the last."""


def unpacked(kind: SmallType, data: Array, shape: tuple[int, ...]) -> Array:
    """The elements that are packed into the bytes `data`, from the low bits up."""
    count = int(np.prod(shape))
    if data.size != -(-count * kind.bits // 8):
        raise ValueError(f"{data.size} bytes do not hold {count} elements of {kind.name}")
    shifts = np.arange(0, 8, kind.bits, dtype=np.uint8)
    patterns = (data[:, None] >> shifts & 2**kind.bits - 1).reshape(-1)[:count]
    return np.asarray(kind.values[patterns]).reshape(shape)


def narrowed(x: Tensor, kind: SmallType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`x` cast to `kind`, in the dtype that holds it."""
    if kind.holder.is_integer:
        least, most = int(kind.values.min()), int(kind.values.max())
        if x.dtype.is_float:
            # ONNX leaves a float that is out of range undefined, and its own evaluator gives 0.
            x = where((x > least - 1) & (x < most + 1), x, 0)
        return ((x.astype(t.I64) - least) % (1 << kind.bits) + least).astype(kind.holder)
    x = x.astype(t.F32 if x.dtype in t.FLOAT else t.F64)
    if kind.values.min(where=~np.isnan(kind.values), initial=1) > 0:
        return _power_of_two(x, kind, saturate, round_mode).astype(t.F32)
    return _nearest_even(x, kind, saturate).astype(t.F32)


@cache
def _ladder(kind: SmallType) -> Array:
    """The finite magnitudes in order, and then the one that a wider exponent would give next."""
    steps = np.unique(abs(kind.values[np.isfinite(kind.values)])).astype(np.float64)
    return np.append(steps, 2 * steps[-1] - steps[-2])


def _neighbours(size: Tensor, kind: SmallType) -> tuple[Tensor, Tensor, Tensor]:
    """By binary search: the number of the last step that is at most `size`, it, and the next."""
    ladder = _ladder(kind)
    steps, at = constant(ladder, size.dtype), constant(0, t.I32).broadcast_to(size.shape)
    for bit in reversed(range((len(ladder) - 2).bit_length())):
        further = (at + 2**bit).minimum(len(ladder) - 2)
        at = where(apply(ge.GatherV2, steps, further, 0) <= size, further, at)
    return at, apply(ge.GatherV2, steps, at, 0), apply(ge.GatherV2, steps, at + 1, 0)


def _nearest_even(x: Tensor, kind: SmallType, saturate: int) -> Tensor:
    size, largest, values = abs(x), float(_ladder(kind)[-2]), kind.values
    at, low, high = _neighbours(size, kind)
    middle = (low + high) / 2
    y = where((size > middle) | ((size == middle) & (at % 2 == 1)), high, low)
    has_nan = np.isnan(values).any()
    beyond = largest if saturate or not has_nan else np.inf if np.isinf(values).any() else np.nan
    y = where(y > largest, beyond, y)
    has_negative_zero = np.signbit(values[values == 0]).any()
    is_negative = (x < 0) | (1 / x < 0) if has_negative_zero else (x < 0) & (y != 0)
    return where(x != x, np.nan if has_nan else -0.0, where(is_negative, -y, y))


def _power_of_two(x: Tensor, kind: SmallType, saturate: int, round_mode: str) -> Tensor:
    """The type that is an exponent alone."""
    size, ladder = abs(x).astype(t.F64), _ladder(kind)
    low = _neighbours(size, kind)[1]
    modes = {"up": size > low, "down": constant(False), "nearest": size >= low * 1.5}
    y = where(chosen("round_mode", round_mode, modes), low * 2, low)
    if saturate:
        return where(x != x, np.nan, y.minimum(float(ladder[-2])))
    return where((size >= float(ladder[0])) & (size <= float(ladder[-2])), y, np.nan)
