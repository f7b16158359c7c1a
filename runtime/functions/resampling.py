"""Interpolation: the weights of the nearest, linear and cubic modes, and resizing with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from msir.dialects.dtypes import Array, Shape
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.tensor import Tensor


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
    kind: str, cells: Array, fraction: Array, extent: int, half_pixel: bool
) -> dict[int, Any]:
    if kind != "cubic":
        return taps(kind, fraction)
    # MindSpore reads the cubic kernel from a table of 1,024 entries.
    fraction = np.round(fraction * 1024) / 1024
    if not half_pixel:
        return taps(kind, fraction)
    inside = {
        offset: weight * (cells + offset >= 0) * (cells + offset < extent)
        for offset, weight in taps(kind, fraction, -0.5).items()
    }
    return {offset: weight / sum(inside.values()) for offset, weight in inside.items()}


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
        if align_corners:
            step = (extent - 1) / max(size - 1, 1)
        else:
            step = steps[at] if steps and size != extent else extent / size
        order = np.arange(size) + (0.5 if half_pixel else 0)
        if kind == "nearest":
            # MindSpore finds the cell in float32, which decides the points that fall on an edge.
            points = order.astype(np.float32) * np.float32(step) + np.float32(0.5 * align_corners)
            y = y[(*before, np.minimum(points.astype(np.int64), extent - 1))]
            continue
        points = order * step - (0.5 if half_pixel else 0)
        cells = np.floor(points).astype(np.int64)
        first, *rest = (
            y[(*before, np.clip(cells + offset, 0, extent - 1))]
            * as_tensor(weights.reshape(size, *[1] * (x.ndim - axis - 1)), y.dtype)
            for offset, weights in _weights(kind, cells, points - cells, extent, half_pixel).items()
        )
        y = sum(rest, first)
    return y.astype(x.dtype) if x.dtype.is_inexact else y
