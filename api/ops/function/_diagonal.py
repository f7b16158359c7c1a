"""The diagonals and triangles of matrices."""

from typing import Any

from msir.common._names import refuse_options
from msir.dialects.ge.shapes import normal_axes
from msir.dialects.symbolic import minimum
from msir.ops.function._shape import movedim
from msir.runtime.compat import makes_views
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.creation import as_shape, iota, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor, steps
from msir.runtime.tensor.views import rearranged

__all__ = [
    "diag", "diag_embed", "diagflat", "diagonal", "matrix_band_part", "matrix_diag", "trace",
    "tril", "triu",
]  # fmt: skip


def _offsets(x: Tensor) -> Tensor:
    """How far above the main diagonal each cell of a matrix lies."""
    if x.ndim < 2:
        raise ValueError(f"needs matrices, got shape {x.shape}")
    return iota(x.shape[-1]) - iota(x.shape[-2])[:, None]


def _only(kept: Tensor, x: Tensor) -> Tensor:
    return where(kept, x, zeros((), x.dtype))


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return _only(_offsets(input) <= diagonal, input)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return _only(_offsets(input) >= diagonal, input)


def matrix_band_part(x: Tensor, lower: int, upper: int) -> Tensor:
    """A negative count keeps that whole triangle."""
    offsets = _offsets(x)
    return _only(((offsets >= -lower) | (lower < 0)) & ((offsets <= upper) | (upper < 0)), x)


@makes_views
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = movedim(input, normal_axes((dim1, dim2), input.ndim), (-2, -1))
    matrices = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    side = minimum(*matrices.shape[-2:])
    return rearranged(matrices[..., :side, :side], steps.Diagonal())


def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise ValueError(f"trace needs a matrix, got shape {input.shape}")
    return diagonal(input).sum(dtype=input.dtype)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    if not input.ndim:
        raise ValueError("diag_embed needs a rank of at least 1")
    before = max(-offset, 0)
    column = shapes.pad(input, [*[(0, 0)] * (input.ndim - 1), (before, abs(offset) - before)])
    order = iota(column.shape[-1])
    matrices = _only(order - order[:, None] == offset, column[..., None])
    return movedim(matrices, (-2, -1), (dim1, dim2))


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(input.flatten(), offset)


def diag(input: Tensor) -> Tensor:
    """`y[i..., i...] = input[i...]`, with zeros elsewhere: the rank doubles."""
    return diagflat(input).reshape(input.shape * 2)


def matrix_diag(
    x: Tensor,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with `x` on the diagonal `k`. `align` concerns only a band, which is refused."""
    offsets = set(as_shape(k))
    refuse_options("matrix_diag", **{"a band as k": len(offsets) != 1})
    (offset,), rows, columns = offsets, int(num_rows), int(num_cols)
    least_rows, least_columns = (x.shape[-1] + max(shift, 0) for shift in (-offset, offset))
    if rows == columns == -1:
        rows = columns = max(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    if min(rows - least_rows, columns - least_columns) != 0:
        raise ValueError(f"{x.shape[-1]} values are not diagonal {offset} of {rows} by {columns}")
    down, across = iota(rows)[:, None], iota(columns)
    values = x[..., f.minimum(f.minimum(down, across), x.shape[-1] - 1)]
    return f.where(across - down == offset, values, as_tensor(padding_value, x.dtype))
