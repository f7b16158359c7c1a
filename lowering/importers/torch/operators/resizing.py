"""Interpolation, on a regular grid or at given points."""

from collections.abc import Sequence
from itertools import product
from math import floor
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import identical, maximum
from msir.lowering.importers.core.rules import chosen, unsupported
from msir.lowering.importers.torch.table import pullback, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.resampling import taps
from msir.runtime.functions.shape import stack
from msir.runtime.operators.axes import along, gather_along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Scales = Sequence[float | None]


def _step(extent: int, size: int, scale: float | None, dtype: t.DType) -> Tensor:
    """The distance between samples. Its rounding decides the points that fall on an edge."""
    return as_tensor(1 / scale, dtype) if scale else as_tensor(extent, dtype) / size


def _nearest(x: Tensor, axis: int, size: int, scale: float | None, shift: float) -> Tensor:
    extent, before, after = x.shape[axis], x.shape[: axis + 1], x.shape[axis + 1 :]
    if identical(size, 2 * extent) and scale in (None, 2):
        doubled = x.reshape((*before, 1, *after)).broadcast_to((*before, 2, *after))
        return doubled.reshape((*before[:-1], size, *after))
    points = (iota(size).astype(t.F32) + shift) * _step(extent, size, scale, t.F32)
    return gather_along(x, axis, f.minimum(points.astype(t.I64), extent - 1))


def _interpolated(
    x: Tensor, axis: int, size: int, scale: float | None, kind: str, align_corners: bool
) -> Tensor:
    extent, order = x.shape[axis], iota(size).astype(x.dtype)
    if identical(size, extent) and (kind == "linear" or not scale):
        return x
    if align_corners:
        points = order * (as_tensor(extent - 1, x.dtype) / maximum(size - 1, 1))
    else:
        points = (order + 0.5) * _step(extent, size, scale, x.dtype) - 0.5
    points = f.maximum(points, 0) if kind == "linear" else points
    cells = f.floor(points)
    first, *rest = (
        gather_along(x, axis, f.minimum(f.maximum(cells.astype(t.I64) + offset, 0), extent - 1))
        * along(weights, axis, x.ndim)
        for offset, weights in taps(kind, points - cells).items()
    )
    return sum(rest, first)


def _resized(x: Tensor, sizes: Shape, scales: Scales, kind: str, align_corners: bool) -> Tensor:
    y = x if kind.startswith("nearest") else widened(to_float(x))
    for axis, size, scale in zip(range(2, x.ndim), sizes, [*scales, None, None, None]):
        if kind.startswith("nearest"):
            y = _nearest(y, axis, size, scale, 0.5 * (kind == "nearest-exact"))
        else:
            y = _interpolated(y, axis, size, scale, kind, align_corners)
    if y.dtype.is_float and x.dtype.is_integer:
        raise unsupported(f"{kind} interpolation of integers", "convert the image to float")
    return y


def _scaled(extent: int, factor: float) -> int:
    """`floor(extent * factor)`, which stays symbolic where the product in floats is exact."""
    numerator, denominator = float(factor).as_integer_ratio()
    return extent * numerator // denominator if denominator <= 1024 else floor(extent * factor)


def _register(name: str, kind: str) -> None:
    def resized(x: Tensor, sizes: Shape, *options: Any) -> Tensor:
        align_corners, *scales = (False, *options) if kind.startswith("nearest") else options
        return _resized(x, sizes, scales, kind, align_corners)

    def by_vector(x: Tensor, sizes: Shape | None, *options: Any) -> Tensor:
        if sizes is not None:
            return resized(x, sizes, *options)
        *flags, scales = options
        return resized(x, tuple(map(_scaled, x.shape[2:], scales)), *flags, *scales)

    def backward(dy: Tensor, sizes: Shape, shape: Shape, *options: Any) -> Tensor:
        blank = full(shape, 0, widened(dy).dtype)
        return pullback(lambda x: resized(x, sizes, *options), dy, blank)[0]

    rule(name)(resized)
    rule(f"{name}.vec")(by_vector)
    rule(f"{name}_backward")(backward)


for _count, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register(f"upsample_nearest{_count}d", "nearest")
    _register(f"_upsample_nearest_exact{_count}d", "nearest-exact")
    _register(f"upsample_{_linear}{_count}d", "linear")
_register("upsample_bicubic2d", "cubic")


def _folded(point: Tensor, extent: int, padding: str, align_corners: bool) -> Tensor:
    """Where a point outside the image reads."""
    if padding == "zeros":
        return point
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    if padding == "reflection" and span:
        point = as_tensor(span, point.dtype) + low - abs((point - low) % (2 * span) - span)
    return f.where(point <= 0, 0, f.where(point >= extent - 1, extent - 1, point))


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def sampled(x: Tensor, grid: Tensor, mode: int, padding_mode: int, align_corners: bool) -> Tensor:
    """The coordinates in `grid` run from -1 to 1, and start with that of the last axis."""
    kind = chosen("mode", mode, dict(enumerate(("linear", "nearest", "cubic"))))
    padding = chosen(
        "padding_mode", padding_mode, dict(enumerate(("zeros", "border", "reflection")))
    )

    def neighbours(coordinate: Tensor, n: int) -> list[tuple[Tensor, Any]]:
        point = (coordinate + 1) / 2 * (n - 1) if align_corners else ((coordinate + 1) * n - 1) / 2
        point = point if kind == "cubic" else _folded(point, n, padding, align_corners)
        if kind == "nearest":
            return [(f.round(point), 1)]
        cell = f.floor(point)
        found = [(cell + offset, weight) for offset, weight in taps(kind, point - cell).items()]
        if kind == "linear":
            return found
        return [(_folded(cell, n, padding, align_corners), weight) for cell, weight in found]

    extents, cells = x.shape[2:], widened(x).transpose((0, *range(2, x.ndim), 1))
    images = along(iota(x.shape[0]), 0, x.ndim - 1).broadcast_to(grid.shape[:-1])
    by_axis = [neighbours(widened(grid)[..., -1 - at], n) for at, n in enumerate(extents)]
    y = as_tensor(0, cells.dtype)
    for corner in product(*by_axis):
        index, weight, is_inside = [images], as_tensor(1, y.dtype), as_tensor(True)
        for (cell, share), n in zip(corner, extents):
            fits = (cell >= 0) & (cell < n)
            index.append(f.where(fits, cell, 0).astype(t.I64))
            weight, is_inside = weight * share, is_inside & fits
        values = apply(ge.GatherNd, cells, stack(index, -1))
        y = y + f.where(is_inside[..., None], values, 0) * weight[..., None]
    return y.transpose((0, -1, *range(1, x.ndim - 1)))


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def sampled_backward(dy: Tensor, x: Tensor, grid: Tensor, *options: Any) -> Sequence[Tensor]:
    mode, padding_mode, align_corners, _ = options
    return pullback(
        lambda x, grid: sampled(x, grid, mode, padding_mode, align_corners), dy, x, grid
    )
