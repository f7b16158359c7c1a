"""Primitives for searching, counting, matrices, windows and sampling that `ops.operations` lacks."""

from math import prod
from typing import Any

from msir import mint, ops
from msir._mindir.table import primitive, primitives, primitives_with_attributes
from msir.dialects import dtypes as t
from msir.lowering.importers.core.rules import chosen, known, unsupported
from msir.lowering.importers.mindir.values import Token
from msir.runtime.tensor import Tensor

_WINDOW_DTYPES = {0: t.F32, 1: t.F16, 11: t.F64}
_NO_AXIS = -65530
"""Cross then takes the first axis of extent 3."""


def _integer(x: Any) -> int:
    return int(known(x).item() if isinstance(x, Tensor) else x)


@primitive("SearchSorted")
def search(sequence: Tensor, values: Tensor, sorter: Any, dtype: t.DType, right: bool) -> Any:
    if sorter is not None:
        raise unsupported("SearchSorted with a sorter")
    return mint.searchsorted(sequence, values, right=right).astype(dtype)


def _median(x: Tensor, *, global_median: bool, axis: int, keep_dims: bool, ignore_nan: bool) -> Any:
    if ignore_nan:
        raise unsupported("a median that ignores NaN")
    return (mint.median(x), Token.NOT_COMPUTED) if global_median else ops.median(x, axis, keep_dims)


def _with_diagonal(x: Tensor, diagonal: Tensor, offset: Tensor) -> Tensor:
    if offset.size != 1:
        raise unsupported("setting a band of diagonals")
    at, count, y = _integer(offset), diagonal.shape[-1], x.copy()
    y[..., ops.arange(count) + max(-at, 0), ops.arange(count) + max(at, 0)] = diagonal
    return y


def _hamming(length: Tensor, *, periodic: bool, alpha: float, beta: float, dtype: int) -> Any:
    kind = chosen("dtype", dtype, _WINDOW_DTYPES)
    return ops.hamming_window(_integer(length), periodic, alpha, beta, dtype=kind)


def _folded(
    x: Tensor, size: Any, *, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> Any:
    columns = x.reshape(x.shape[0], prod(x.shape[1:-1]), x.shape[-1])
    return ops.fold(columns, size, kernel_size, dilation, padding, stride)


primitives(
    {
        "Cross": lambda a, b, dim: mint.cross(a, b, None if dim == _NO_AXIS else dim),
        "MatrixBandPart": ops.matrix_band_part,
        "MatrixSetDiagV3": _with_diagonal,
        "RandpermV2": lambda n, seed, offset, dtype: ops.randperm(_integer(n), seed, offset, dtype),
    }
)

primitives_with_attributes(
    {
        "Median": _median,
        "Histogram": lambda x, *, bins, min, max: ops.histc(x, bins, min, max),
        "MatrixPower": lambda x, *, n: ops.matrix_power(x, n),
        "TrilIndices": lambda *, row, col, offset, dtype: ops.tril_indices(
            row, col, offset, dtype=dtype
        ),
        "TriuIndices": lambda *, row, col, offset, dtype: ops.triu_indices(
            row, col, offset, dtype=dtype
        ),
        "HammingWindow": _hamming,
        "Col2Im": _folded,
        "Bernoulli": lambda x, p, *, seed: ops.bernoulli(x, p, None if seed < 0 else seed),
        "RandomShuffle": lambda x, *, seed, seed2: ops.shuffle(x, seed2 or seed or None),
    }
)
