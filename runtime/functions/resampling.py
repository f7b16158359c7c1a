"""Interpolation: the weights of the nearest, linear and cubic modes, and resizing with them."""

from collections.abc import Sequence
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import maximum
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.fusion import fused


def taps(kind: str, fraction: Any, a: float = -0.75) -> dict[int, Any]:
    """The weight of each cell, by its offset from the last one at or before the point.

    `a` is the parameter of Keys' cubic kernel.
    """
    if kind == "linear":
        return {0: 1 - fraction, 1: fraction}
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (fraction, 1 - fraction)]
    far = [a * (((d - 5) * d + 8) * d - 4) for d in (1 + fraction, 2 - fraction)]
    return {-1: far[0], 0: near[0], 1: near[1], 2: far[1]}


def _weights(
    kind: str, cells: Tensor, fraction: Tensor, extent: int, half_pixel: bool
) -> dict[int, Any]:
    if kind != "cubic":
        return taps(kind, fraction)
    # MindSpore reads the cubic kernel from a table of 1,024 entries.
    fraction = f.round(fraction * 1024) / 1024
    if not half_pixel:
        return taps(kind, fraction)
    inside = {
        offset: weight * (cells + offset >= 0) * (cells + offset < extent)
        for offset, weight in taps(kind, fraction, -0.5).items()
    }
    return {offset: weight / sum(inside.values()) for offset, weight in inside.items()}


@fused
def resample(
    x: Tensor,
    sizes: Shape,
    kind: str,
    align_corners: bool,
    half_pixel: bool,
    steps: Sequence[float] | None = None,
) -> Tensor:
    """Resize the last axes by "nearest", "linear" or "cubic" interpolation, or PyTorch's "bicubic".

    `steps` are the distances between samples, where they are not the ratios of the extents.
    """
    y = x if kind == "nearest" else widened(to_float(x))
    for at, size in enumerate(sizes):
        axis = x.ndim - len(sizes) + at
        extent, before = x.shape[axis], (slice(None),) * axis
        if steps and not align_corners and size != extent:
            step = as_tensor(steps[at], t.F64)
        else:
            step = as_tensor(extent - align_corners, t.F64) / maximum(size - align_corners, 1)
        order = iota(size).astype(t.F64) + 0.5 * half_pixel
        if kind == "nearest":
            # MindSpore finds the cell in float32, which decides the points that fall on an edge.
            points = order.astype(t.F32) * step.astype(t.F32) + 0.5 * align_corners
            y = y[(*before, f.minimum(points.astype(t.I64), extent - 1))]
            continue
        points = order * step - 0.5 * half_pixel
        cells = f.floor(points).astype(t.I64)
        first, *rest = (
            y[(*before, f.minimum(f.maximum(cells + offset, 0), extent - 1))]
            * weights.reshape(size, *[1] * (x.ndim - axis - 1)).astype(y.dtype)
            for offset, weights in _weights(kind, cells, points - cells, extent, half_pixel).items()
        )
        y = sum(rest, first)
    return y.astype(x.dtype) if x.dtype.is_inexact else y
