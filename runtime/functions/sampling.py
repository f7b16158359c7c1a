"""Reading images at computed points."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import broadcast
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, widened
from msir.runtime.functions.resampling import taps
from msir.runtime.functions.shape import stack
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

Neighbours = list[tuple[Tensor, Any]]
"""Along one axis, the cells that a point reads, and their weights."""


def _weighted(cells: Tensor, image: Tensor, by_axis: Sequence[Neighbours]) -> Iterator[Tensor]:
    """Each combination of neighbours, times its weight. Cells outside the image are zeros."""
    for corner in product(*by_axis):
        index, weight, inside = [image.astype(t.I64)], as_tensor(1, cells.dtype), as_tensor(True)
        for (cell, share), n in zip(corner, cells.shape[1:]):
            fits = (cell >= 0) & (cell < n)
            index.append(f.where(fits, cell, 0).astype(t.I64))
            weight, inside = weight * share, inside & fits
        shape = reduce(broadcast, (part.shape for part in index))
        values = apply(ge.GatherNd, cells, stack([part.broadcast_to(shape) for part in index], -1))
        yield f.where(inside[..., None], values, 0) * weight[..., None]


def _linear(point: Tensor) -> Neighbours:
    cell = f.floor(point)
    return [(cell + offset, weight) for offset, weight in taps("linear", point - cell).items()]


def corners(cells: Tensor, image: Tensor, points: Sequence[Tensor]) -> Iterator[Tensor]:
    """The terms of a linear interpolation of `cells[image, *points]`, whose channels come last."""
    return _weighted(cells, image, [*map(_linear, points)])


def _folded(point: Tensor, extent: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Where a point outside the image reads."""
    if padding_mode == "zeros":
        return point
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    if padding_mode == "reflection" and span:
        point = as_tensor(span, point.dtype) + low - abs((point - low) % (2 * span) - span)
    return f.where(point <= 0, 0, f.where(point >= extent - 1, extent - 1, point))


@fused
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Read `input` at the points of `grid`, whose coordinates run from -1 to 1, last axis first."""
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"mode must be bilinear, nearest or bicubic, got {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"padding_mode must be zeros, border or reflection, got {padding_mode!r}")
    if (
        input.ndim < 3
        or grid.ndim != input.ndim
        or (grid.shape[0], grid.shape[-1]) != (input.shape[0], input.ndim - 2)
    ):
        raise ValueError(
            f"a grid of shape {grid.shape} does not fit an input of shape {input.shape}"
        )
    aligned, extents = align_corners, input.shape[2:]

    def neighbours(coordinate: Tensor, n: int) -> Neighbours:
        point = (coordinate + 1) * (n - 1) / 2 if aligned else ((coordinate + 1) * n - 1) / 2
        if mode != "bicubic":
            point = _folded(point, n, padding_mode, aligned)
        if mode == "nearest":
            return [(f.round(point), 1)]
        if mode == "bilinear":
            return _linear(point)
        cell = f.floor(point)
        return [
            (_folded(cell + offset, n, padding_mode, aligned), w)
            for offset, w in taps("cubic", point - cell).items()
        ]

    cells = widened(input).transpose((0, *range(2, input.ndim), 1))
    batch = iota(input.shape[0]).reshape((input.shape[0], *[1] * len(extents)))
    by_axis = [neighbours(widened(grid)[..., -1 - at], n) for at, n in enumerate(extents)]
    total = reduce(f.add, _weighted(cells, batch, by_axis))
    return total.transpose((0, -1, *range(1, input.ndim - 1))).astype(input.dtype)
