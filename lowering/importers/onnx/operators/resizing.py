"""Resize, as a weighted sum of gathered cells along one axis after another."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.lowering.importers.onnx.operators.elementwise import inexact, saturated
from msir.lowering.importers.onnx.rules import Ints, axis_of, chosen, constant, rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Floats = tuple[float, ...]

_TIE = 1e-6
"""ONNX Runtime takes a point that is this close to the middle of two cells for a tie."""
_ROUNDINGS = {
    "round_prefer_floor": lambda points: np.ceil(points - 0.5 - _TIE),
    "round_prefer_ceil": lambda points: np.floor(points + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}

Scale = Fraction | float
"""An exact ratio of sizes, or an entry of `scales`."""


def _points(mode: str, extent: int, count: int, scale: Scale, start: float, end: float) -> Array:
    """Where each of `count` cells of the result lies in the input.

    Rounding decides the nearest cell of a point on an edge. So a ratio of sizes is applied in one
    division of integers, which is exact there, and a given scale in float32, as in ONNX Runtime.
    """
    cells = np.arange(count, dtype=float)
    scaled: Array
    centred: Array
    symmetric: Array
    if isinstance(scale, Fraction):
        up, down = scale.as_integer_ratio()
        scaled, centred = cells * down / up, ((2 * cells + 1) * down - up) / (2 * up)
        symmetric = ((2 * cells + 1 - count) * down + (extent - 1) * up) / (2 * up)
    else:
        narrow, factor = cells.astype(np.float32), np.float32(scale)
        scaled, centred = narrow / factor, (narrow + 0.5) / factor - 0.5
        offset = np.float32(extent / 2) * (1 - np.float32(count) / (factor * np.float32(extent)))
        symmetric = (offset + (cells + 0.5) / factor - 0.5).astype(np.float32)
    if count > 1:
        cornered = cropped = cells * (extent - 1) / (count - 1)
    else:
        cornered, cropped = cells, cells + (extent - 1) / 2
    modes = {
        "half_pixel": centred,
        "half_pixel_symmetric": symmetric,
        "pytorch_half_pixel": centred if count > 1 else cells,
        "align_corners": cornered,
        "asymmetric": scaled,
        "tf_crop_and_resize": start * (extent - 1) + (end - start) * cropped,
    }
    points: Array = chosen("coordinate_transformation_mode", mode, modes)
    return points.astype(float)


def _taps(
    points: Array, extent: int, cubic: float | None, stretch: float, exclude_outside: bool
) -> tuple[Array, Array]:
    """The cells that each point reads, and their weights. The filter is `stretch` times as wide."""
    reach = int(np.ceil((1 if cubic is None else 2) * stretch))
    cells = np.floor(points)[:, None] + np.arange(1 - reach, reach + 1)
    d = np.abs(cells - points[:, None]) / stretch
    if cubic is None:
        weights = np.maximum(1 - d, 0)
    else:
        near, far = ((cubic + 2) * d - (cubic + 3)) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4)
        weights = np.where(d <= 1, near, np.where(d < 2, far, 0))
    if exclude_outside:
        weights = np.where((cells >= 0) & (cells < extent), weights, 0)
    totals = weights.sum(1, keepdims=True)
    return cells, weights / np.where(totals == 0, 1, totals)


def _targets(
    extents: Ints, scales: Floats | None, sizes: Ints | None, policy: str
) -> tuple[Sequence[Scale], Ints]:
    if bool(scales) == bool(sizes):
        raise ValueError("needs either scales or sizes")
    if not sizes:
        assert scales
        # In float32, where 10 * 0.7 is 7.
        return scales, tuple(
            int(np.float32(n) * np.float32(scale)) for n, scale in zip(extents, scales, strict=True)
        )
    ratios = [Fraction(size, n) for size, n in zip(sizes, extents, strict=True)]
    policies = {"stretch": None, "not_larger": min, "not_smaller": max}
    if pick := chosen("keep_aspect_ratio_policy", policy, policies):
        return [pick(ratios)] * len(ratios), tuple(int(pick(ratios) * n + 0.5) for n in extents)
    return ratios, sizes


@rule("Resize", known=(1, 2, 3))
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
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
    outside = constant(False)
    for axis, scale, count, start, end in zip(axes, factors, sizes, roi, roi[len(axes) :]):
        extent = x.shape[axis]
        points = _points(coordinate_transformation_mode, extent, count, scale, start, end)
        if np.array_equal(points, np.arange(extent)):
            continue
        if mode == "nearest":
            y = _gathered(y, axis, chosen("nearest_mode", nearest_mode, _ROUNDINGS)(points))
        else:
            stretch = max(1 / float(scale), 1) if antialias else 1
            cells, weights = _taps(points, extent, cubic, stretch, bool(exclude_outside))
            y = _weighted(y, axis, cells, weights)
        outside = outside | along(constant((points < 0) | (points > extent - 1)), axis, x.ndim)
    if coordinate_transformation_mode == "tf_crop_and_resize":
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
    if sizes == x.shape:
        return x
    y = inexact(x) if is_linear else x
    for axis, (scale, count) in enumerate(zip(scales, sizes)):
        if scale == 1:
            continue
        points = np.arange(count, dtype=np.float32) / np.float32(scale)
        if is_linear:
            y = _weighted(y, axis, *_taps(points.astype(float), x.shape[axis], None, 1, False))
        else:
            y = _gathered(y, axis, np.ceil(points) if scale < 1 else np.floor(points))
    return y.astype(x.dtype)


@rule("Upsample", before=7)
def upsample_image(
    x: Tensor, height_scale: float, width_scale: float, mode: str = "nearest"
) -> Tensor:
    return resize_asymmetric(x, (1, 1, height_scale, width_scale), mode)


def _weighted(x: Tensor, axis: int, cells: Array, weights: Array) -> Tensor:
    spread = constant(weights, x.dtype).reshape((*weights.shape, *[1] * (x.ndim - axis - 1)))
    return (_gathered(x, axis, cells) * spread).sum(axis + 1)


def _gathered(x: Tensor, axis: int, cells: Array) -> Tensor:
    return apply(ge.GatherV2, x, constant(cells.clip(0, x.shape[axis] - 1), t.I64), axis)
