"""Resize, as a weighted sum of gathered cells along one axis after another."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical, is_static, same_shape
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, axis_of, chosen, constant
from msir.lowering.importers.onnx.operators.elementwise import inexact
from msir.lowering.importers.onnx.operators.quantisation import saturated
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import maximum, minimum, where
from msir.runtime.functions.creation import as_new_shape, iota
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.extents import bind, tensor_of
from msir.runtime.tensor.graph import building

Floats = tuple[float, ...]

_TIE = 1e-6
"""ONNX Runtime takes a point that is this close to the middle of two cells for a tie."""
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda points: (points - 0.5 - _TIE).ceil(),
    "round_prefer_ceil": lambda points: (points + 0.5 + _TIE).floor(),
    "floor": lambda points: points.floor(),
    "ceil": lambda points: points.ceil(),
}
_SHORTEST_SCALE = 64
"""A scale whose numerator is below this has an exact product with any usual extent in float32."""


class _Ratio(NamedTuple):
    up: int
    down: int


Scale = _Ratio | float
"""An exact ratio of sizes, or an entry of `scales`."""


def _tables_for(*extents: int) -> AbstractContextManager[None]:
    """For static extents, the tables of cells and weights are computed now, whatever their size."""
    return building(None) if is_static(extents) else nullcontext()


def _real(extent: int) -> Tensor:
    return tensor_of(extent).astype(t.F64)


def _points(mode: str, extent: int, count: int, scale: Scale, start: float, end: float) -> Tensor:
    """Where each of `count` cells of the result lies in the input.

    Rounding decides the nearest cell of a point on an edge. So a ratio of sizes is applied in one
    division of integers, which is exact there, and a given scale in float32, as in ONNX Runtime.
    """
    cells, old, new = iota(count).astype(t.F64), _real(extent), _real(count)
    if isinstance(scale, _Ratio):
        up, down = map(_real, scale)
        scaled, centred = cells * down / up, ((2 * cells + 1) * down - up) / (2 * up)
        symmetric = ((2 * cells + 1 - new) * down + (old - 1) * up) / (2 * up)
    else:
        narrow, factor = cells.astype(t.F32), constant(scale, t.F32)
        scaled, centred = narrow / factor, (narrow + 0.5) / factor - 0.5
        offset = old.astype(t.F32) / 2 * (1 - new.astype(t.F32) / (factor * old.astype(t.F32)))
        symmetric = (offset + (cells + 0.5) / factor - 0.5).astype(t.F32)
    cornered = cells * (old - 1) / maximum(new - 1, 1)
    modes = {
        "half_pixel": centred,
        "half_pixel_symmetric": symmetric,
        "pytorch_half_pixel": where(new > 1, centred, 0),
        "align_corners": cornered,
        "asymmetric": scaled,
        "tf_crop_and_resize": start * (old - 1)
        + (end - start) * where(new > 1, cornered, (old - 1) / 2),
    }
    points: Tensor = chosen("coordinate_transformation_mode", mode, modes)
    return points.astype(t.F64)


def _taps(
    points: Tensor, extent: int, cubic: float | None, stretch: float, exclude_outside: bool
) -> tuple[Tensor, Tensor]:
    """The cells that each point reads, and their weights. The filter is `stretch` times as wide."""
    reach, points = ceil((1 if cubic is None else 2) * stretch), points.expand_dims(1)
    cells = points.floor() + constant(np.arange(1 - reach, reach + 1), t.F64)
    d = abs(cells - points) / stretch
    if cubic is None:
        weights = maximum(1 - d, 0)
    else:
        near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4)
        weights = where(d <= 1, near, where(d < 2, far, 0))
    if exclude_outside:
        weights = where((cells >= 0) & (cells < _real(extent)), weights, 0)
    totals = weights.sum(1).expand_dims(1)
    return cells, weights / where(totals == 0, 1, totals)


def _scaled(extent: int, scale: float) -> int:
    """In float32, where 10 * 0.7 is 7."""
    if not 0 < scale < np.inf:
        raise ValueError(f"needs positive scales, got {scale}")
    up, down = scale.as_integer_ratio()
    if up < _SHORTEST_SCALE:
        return extent * up // down
    count = tensor_of(extent).astype(t.F32) * constant(scale, t.F32)
    return bind(count.astype(t.I64), extent * ceil(scale) + 1)


def _targets(
    extents: Ints, scales: Floats | None, sizes: Sizes | None, policy: str
) -> tuple[Sequence[Scale], Ints]:
    if bool(scales) == bool(sizes):
        raise ValueError("needs either scales or sizes")
    if not sizes:
        assert scales
        return scales, tuple(_scaled(n, scale) for n, scale in zip(extents, scales, strict=True))
    counts = as_new_shape(sizes)
    ratios = [_Ratio(size, n) for size, n in zip(counts, extents, strict=True)]
    policies = {"stretch": None, "not_larger": min, "not_smaller": max}
    if pick := chosen("keep_aspect_ratio_policy", policy, policies):
        ratio = pick(Fraction(int(up), int(down)) for up, down in ratios)
        counts = tuple(int(ratio * int(n) + 0.5) for n in extents)
        return [_Ratio(*ratio.as_integer_ratio())] * len(ratios), counts
    return ratios, counts


@rule("Resize", known=(1, 2), sizes=(3,))
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Sizes | None = None,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    axes = tuple(axis_of(axis, x.ndim) for axis in axes or range(x.ndim))
    extents = tuple(x.shape[axis] for axis in axes)
    factors, sizes = _targets(extents, scales, sizes, keep_aspect_ratio_policy)
    roi = roi or (0.0,) * len(axes) + (1.0,) * len(axes)
    cubic = chosen("mode", mode, {"nearest": None, "linear": None, "cubic": cubic_coeff_a})
    y = x if mode == "nearest" else inexact(x)
    outside, is_cropped = constant(False), coordinate_transformation_mode == "tf_crop_and_resize"
    for axis, scale, count, start, end in zip(axes, factors, sizes, roi, roi[len(axes) :]):
        extent = x.shape[axis]
        is_unscaled = identical(*scale) if isinstance(scale, _Ratio) else scale == 1
        if is_unscaled and not (is_cropped and (start, end) != (0, 1)):
            continue
        up, down = scale if isinstance(scale, _Ratio) else (scale, 1)
        stretch = max(float(down) / float(up), 1) if antialias else 1
        with _tables_for(extent, count):
            points = _points(coordinate_transformation_mode, extent, count, scale, start, end)
            if mode == "nearest":
                cells, weights = chosen("nearest_mode", nearest_mode, _ROUNDINGS)(points), None
            else:
                cells, weights = _taps(points, extent, cubic, stretch, bool(exclude_outside))
            beyond = (points < 0) | (points > _real(extent) - 1)
        y = _gathered(y, axis, cells) if weights is None else _weighted(y, axis, cells, weights)
        outside = outside | along(beyond, axis, x.ndim) if is_cropped else outside
    if is_cropped:
        y = where(outside, constant(extrapolation_value, y.dtype), y)
    if x.dtype.is_float or y.dtype is x.dtype:
        return y.astype(x.dtype)
    return saturated(y, constant(0, x.dtype))


@rule("Resize", known=(1,), before=11)
@rule("Upsample", known=(1,), before=10)
def resize_asymmetric(x: Tensor, scales: Floats, mode: str = "nearest") -> Tensor:
    """The specification leaves the coordinates open, so they are ONNX Runtime's, in float32."""
    is_linear = chosen("mode", mode, {"nearest": False, "linear": True, "bilinear": True})
    if len(scales) != x.ndim or min(scales, default=1) <= 0:
        raise ValueError(f"needs a positive scale for each of {x.ndim} axes, got {list(scales)}")
    _, sizes = _targets(x.shape, scales, None, "stretch")
    if same_shape(sizes, x.shape):
        return x
    y = inexact(x) if is_linear else x
    for axis, (scale, count) in enumerate(zip(scales, sizes)):
        if scale == 1:
            continue
        points = iota(count).astype(t.F32) / constant(scale, t.F32)
        if is_linear:
            y = _weighted(y, axis, *_taps(points.astype(t.F64), x.shape[axis], None, 1, False))
        else:
            y = _gathered(y, axis, points.ceil() if scale < 1 else points.floor())
    return y.astype(x.dtype)


@rule("Upsample", before=7)
def upsample_image(
    x: Tensor, height_scale: float, width_scale: float, mode: str = "nearest"
) -> Tensor:
    return resize_asymmetric(x, (1.0, 1.0, height_scale, width_scale), mode)


def _weighted(x: Tensor, axis: int, cells: Tensor, weights: Tensor) -> Tensor:
    spread = weights.astype(x.dtype).reshape((*weights.shape, *[1] * (x.ndim - axis - 1)))
    return (_gathered(x, axis, cells) * spread).sum(axis + 1)


def _gathered(x: Tensor, axis: int, cells: Tensor) -> Tensor:
    return apply(ge.GatherV2, x, minimum(maximum(cells.astype(t.I64), 0), x.shape[axis] - 1), axis)
