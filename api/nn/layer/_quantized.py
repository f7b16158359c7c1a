"""The matrix of a layer as 8-bit or 4-bit integers with scales."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msir import ops
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Spec
from msir.runtime.cell import CellBase
from msir.runtime.cell_state import CellState
from msir.runtime.functions.quantization import unpacked_fields
from msir.runtime.functions.shape import pad
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

GROUP = 32
"""How many 4-bit weights of a row share a scale."""

_PEAK_LEVELS = (8.0, 7.0, 7.5, 8.5, 9.0)
"""The levels to try for a group's largest weight. Beyond 8 it is clipped, and the others gain."""

_BLOCK = 1 << 16
"""How many weights are quantised at a time, so that the temporaries stay in cache."""


class QuantizedMatrix(NamedTuple):
    """Int8 `values[rows, columns]` with Float32 `scales[rows]`, or else two 4-bit weights in each
    of `values[rows, groups, 16]`, the low one first, with BFloat16 `scales[rows, groups]`.
    """

    values: Parameter
    scales: Parameter
    original: Spec

    @classmethod
    def of(cls, matrix: Parameter, bits: int) -> "QuantizedMatrix":
        array, step = matrix._peek(), max(_BLOCK // matrix.shape[1], 1)
        parts = []
        for start in range(0, len(array), step):
            block = array[start : start + step].astype(np.float32)
            if not np.isfinite(block).all():
                raise ValueError(f"cannot quantize '{matrix.name}', which holds NaN or infinity")
            parts.append(_to_int8(block) if bits == 8 else _to_int4(block))
        values, scales = (wrap(np.concatenate(arrays)) for arrays in zip(*parts))
        return cls(
            Parameter(values, f"{matrix.name}_quantized", requires_grad=False),
            Parameter(scales, f"{matrix.name}_scale", requires_grad=False),
            Spec(matrix.shape, matrix.dtype),
        )

    @property
    def bits(self) -> int:
        return 8 if self.values.ndim == 2 else 4

    def dequantized(self) -> Tensor:
        return self._rows(self.values, self.scales)

    def rows_at(self, indices: Tensor) -> Tensor:
        return self._rows(ops.gather(self.values, indices, 0), ops.gather(self.scales, indices, 0))

    def linear(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """`x @ matrix.T + bias` in Float32, rounded once to the dtype of `x`."""
        columns = self.original.shape[1]
        if x.shape[-1:] != (columns,):
            raise ValueError(f"expected {columns} features on the last axis, got shape {x.shape}")
        dtype = x.dtype if x.dtype.is_float else self.original.dtype
        return _linear(x, self.values, self.scales, bias, dtype)

    def _rows(self, values: Tensor, scales: Tensor) -> Tensor:
        return _decoded(values, scales, self.bits, self.original.shape[1], self.original.dtype)


@fused
def _linear(x: Tensor, values: Tensor, scales: Tensor, bias: Tensor | None, dtype: DType) -> Tensor:
    wide, columns = t.F64 if dtype is t.F64 else t.F32, x.shape[-1]
    flat = x.reshape(math.prod(x.shape[:-1]), columns).astype(wide)
    if values.ndim == 2:
        y = apply(ge.MatMul, flat, values.astype(wide), transpose_x2=True) * scales
    else:
        padded = pad(flat, [(0, 0), (0, -columns % GROUP)]) if columns % GROUP else flat
        y = apply(ge.MatMul, padded, _from_int4(values, scales).astype(wide), transpose_x2=True)
    y = y if bias is None else y + bias.astype(wide)
    return y.astype(dtype).reshape(*x.shape[:-1], values.shape[0])


@fused
def _decoded(values: Tensor, scales: Tensor, bits: int, columns: int, dtype: DType) -> Tensor:
    if bits == 8:
        return (values.astype(t.F32) * scales.expand_dims(-1)).astype(dtype)
    rows = _from_int4(values, scales)
    return (rows[..., :columns] if columns % GROUP else rows).astype(dtype)


def _to_int8(rows: Array) -> tuple[Array, Array]:
    scales = np.abs(rows).max(1) / np.float32(127)
    return _levels(rows, scales, -127, 127).astype(np.int8), scales


def _to_int4(rows: Array) -> tuple[Array, Array]:
    """A scale takes the sign that puts the group's largest weight on the longer, negative side."""
    groups = np.pad(rows, [(0, 0), (0, -rows.shape[1] % GROUP)]).reshape(-1, GROUP)
    peaks = groups[np.arange(len(groups)), np.abs(groups).argmax(1)]
    tried = np.stack([(peaks / -level).astype(t.BF16.numpy) for level in _PEAK_LEVELS])
    errors = []
    for scales in tried.astype(np.float32):
        residual = groups - _levels(groups, scales, -8, 7) * scales[:, None]
        errors.append(np.einsum("gj,gj->g", residual, residual, dtype=np.float64))
    best = tried[np.argmin(errors, 0), np.arange(len(groups))]
    levels = _levels(groups, best.astype(np.float32), -8, 7).astype(np.int8)
    values = levels[:, ::2] & 15 | levels[:, 1::2] << 4
    return values.reshape(len(rows), -1, GROUP // 2), best.reshape(len(rows), -1)


def _levels(rows: Array, scales: Array, least: int, greatest: int) -> Array:
    levels: Array = np.rint(rows / np.where(scales == 0, 1, scales)[:, None])
    return levels.clip(least, greatest)


def _from_int4(values: Tensor, scales: Tensor) -> Tensor:
    weights = unpacked_fields(values, 4).astype(t.F32) * scales.astype(t.F32)[..., None, None]
    return weights.reshape(*scales.shape[:-1], scales.shape[-1] * GROUP)


class Quantizable:
    """Marks the matrix of a layer's class. A Parameter of that name on the layer hides this.

    After `quantize` there is none, and reading the attribute gives the dequantised matrix.
    """

    def __set_name__(self, owner: type[CellState], name: str) -> None:
        self._name = name
        owner._msir_encodings += (self,)

    def convert(self, layer: CellBase, dtype: DType) -> Sequence[Parameter]:
        """The scales keep their dtype, since float16 would flush small ones to zero."""
        if (matrix := quantized(layer, self._name)) is None:
            return ()
        if not dtype.is_float:
            raise TypeError(f"a quantised matrix cannot become {dtype}")
        setattr(layer, f"_{self._name}_spec", matrix.original.cast(dtype))
        return matrix.values, matrix.scales

    def __get__(self, layer: CellBase | None, owner: type | None = None) -> Any:
        if layer is None:
            return self
        if (matrix := quantized(layer, self._name)) is None:
            raise AttributeError(f"'{type(layer).__name__}' object has no attribute '{self._name}'")
        return matrix.dequantized()


def quantized(layer: CellBase, name: str) -> QuantizedMatrix | None:
    """The quantised form of the attribute `name`, unless the layer has it as a Parameter."""
    own = vars(layer)
    if name in own or f"_{name}_spec" not in own:
        return None
    return QuantizedMatrix(own[f"{name}_quantized"], own[f"{name}_scale"], own[f"_{name}_spec"])


def install(layer: CellBase, name: str, matrix: QuantizedMatrix) -> None:
    delattr(layer, name)
    for key, value in zip((f"{name}_quantized", f"{name}_scale", f"_{name}_spec"), matrix):
        # A Parameter that is already there would take the values, and keep its old shape.
        if key in vars(layer):
            delattr(layer, key)
        setattr(layer, key, value)
