"""Interpolation, on a regular grid or at given points."""

from collections.abc import Sequence
from math import ceil, floor
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape
from msir.dialects.symbolic import identical, maximum
from msir.lowering.importers.core.rules import chosen, unsupported
from msir.lowering.importers.torch.table import pullback, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.resampling import taps
from msir.runtime.functions.sampling import grid_sample
from msir.runtime.operators.axes import along, gather_along
from msir.runtime.tensor import Tensor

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


def _antialiased(
    x: Tensor, axis: int, size: int, scale: float | None, kind: str, align_corners: bool
) -> Tensor:
    """When shrinking, the kernel widens with the step, so the extents decide the number of taps."""
    extent, size = int(x.shape[axis]), int(size)
    if align_corners:
        step = (extent - 1) / (size - 1) if size > 1 else 0
    else:
        step = 1 / scale if scale else extent / size
    if size == extent:
        return x
    stretch = max(step, 1)
    reach = stretch * (1 if kind == "linear" else 2)
    centres = (iota(size).astype(t.F64).expand_dims(1) + 0.5) * step
    cells = f.floor(centres - reach + 0.5).astype(t.I64) + iota(2 * ceil(reach) + 1)
    distance = abs(cells + 0.5 - centres) / stretch
    if kind == "linear":
        weights = f.maximum(1 - distance, 0)
    else:
        near, far = taps(kind, distance, -0.5)[0], taps(kind, distance - 1, -0.5)[-1]
        weights = f.where(distance < 1, near, f.where(distance < 2, far, 0))
    weights = f.where((cells >= 0) & (cells < extent), weights, 0)
    weights = (weights / weights.sum(1, keepdims=True)).astype(x.dtype)
    picked = gather_along(x, axis, f.minimum(f.maximum(cells, 0), extent - 1).flatten())
    spread = picked.reshape((*x.shape[:axis], *cells.shape, *x.shape[axis + 1 :]))
    return (spread * weights.reshape((*cells.shape, *[1] * (x.ndim - axis - 1)))).sum(axis + 1)


def _resized(x: Tensor, sizes: Shape, scales: Scales, kind: str, align_corners: bool) -> Tensor:
    y = x if kind.startswith("nearest") else widened(to_float(x))
    for axis, size, scale in zip(range(2, x.ndim), sizes, [*scales, None, None, None]):
        if kind.startswith("nearest"):
            y = _nearest(y, axis, size, scale, 0.5 * (kind == "nearest-exact"))
        elif kind.startswith("antialiased"):
            y = _antialiased(y, axis, size, scale, kind.split()[1], align_corners)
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
_register("_upsample_bilinear2d_aa", "antialiased linear")
_register("_upsample_bicubic2d_aa", "antialiased cubic")


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def sampled(x: Tensor, grid: Tensor, mode: int, padding_mode: int, align_corners: bool) -> Tensor:
    kind = chosen("mode", mode, dict(enumerate(("bilinear", "nearest", "bicubic"))))
    padding = chosen(
        "padding_mode", padding_mode, dict(enumerate(("zeros", "border", "reflection")))
    )
    return grid_sample(x, grid, kind, padding, align_corners)


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def sampled_backward(dy: Tensor, x: Tensor, grid: Tensor, *options: Any) -> Sequence[Tensor]:
    mode, padding_mode, align_corners, _ = options
    return pullback(
        lambda x, grid: sampled(x, grid, mode, padding_mode, align_corners), dy, x, grid
    )
