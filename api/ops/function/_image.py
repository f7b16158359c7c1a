"""Resizing, warping and rearranging images."""

from math import floor, prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.symbolic import maximum
from msir.ops.function._creation import meshgrid
from msir.runtime.functions import sampling
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape, iota, ones
from msir.runtime.functions.pooling import adaptive_avg_pool
from msir.runtime.functions.resampling import resample
from msir.runtime.functions.windows import per_axis
from msir.runtime.tensor import Tensor

__all__ = [
    "affine_grid", "channel_shuffle", "grid_sample", "interpolate", "pixel_shuffle",
    "pixel_unshuffle", "upsample",
]  # fmt: skip

_RANKS = {
    "nearest": (3, 4, 5),
    "nearest-exact": (3, 4, 5),
    "area": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
}


def _target(
    input: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
) -> tuple[tuple[int, ...], list[float] | None]:
    """The extents of an interpolation, and the distances between its samples if a factor sets them."""
    if mode not in _RANKS:
        raise ValueError(f"mode must be one of {', '.join(_RANKS)}, got {mode!r}")
    if input.ndim not in _RANKS[mode]:
        raise ValueError(f"mode {mode!r} needs a rank in {_RANKS[mode]}, got shape {input.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs exactly one of size and scale_factor")
    if align_corners is not None and mode.startswith(("nearest", "area")):
        raise ValueError(f"mode {mode!r} takes no align_corners")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
    count, steps = input.ndim - 2, None
    if size is None:
        factors = scale_factor if isinstance(scale_factor, tuple | list) else [scale_factor] * count
        if len(factors) != count:
            raise ValueError(
                f"scale_factor must be one number or {count} of them, got {scale_factor}"
            )
        size = _interpolate_ext_scale_factor_convert_size(input, factors)
        steps = None if recompute_scale_factor else [1 / factor for factor in factors]
    return per_axis(size, count, "size"), steps


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after the batch and the channel."""
    sizes, steps = _target(input, size, scale_factor, mode, align_corners, recompute_scale_factor)
    if mode == "area":
        return adaptive_avg_pool(input, sizes, len(sizes))
    if mode.startswith("nearest"):
        return resample(input, sizes, "nearest", False, mode == "nearest-exact", steps)
    if mode == "linear" and sizes == (1,):
        # Unlike the other modes, MindSpore's takes the first cell and not the centre.
        align_corners = True
    kind = "cubic" if mode == "bicubic" else "linear"
    return resample(input, sizes, kind, bool(align_corners), not align_corners, steps)


upsample = interpolate


def _interploate_ext_make_tuple(input: Tensor, value: Any) -> tuple[Any, ...]:
    """One value for each resized axis. Libraries import this, and the next, under these spellings."""
    return tuple(value) if isinstance(value, tuple | list) else (value,) * (input.ndim - 2)


def _interpolate_ext_scale_factor_convert_size(input: Tensor, scale_factor: Any) -> tuple[int, ...]:
    return tuple(map(_scaled, input.shape[2:], scale_factor))


def _scaled(extent: int, factor: float) -> int:
    """`floor(extent * factor)`, which stays symbolic where the product in floats is exact."""
    numerator, denominator = float(factor).as_integer_ratio()
    return extent * numerator // denominator if denominator <= 1024 else floor(extent * factor)


def affine_grid(theta: Tensor, size: Any, align_corners: bool = False) -> Tensor:
    """The points, for `grid_sample`, to which each matrix maps the cells of an image."""
    batch, _, *extents = as_shape(size)
    count = len(extents)
    if theta.shape != (batch, count, count + 1):
        raise ValueError(f"theta must have shape {(batch, count, count + 1)}, got {theta.shape}")
    axes = [
        (2 * iota(n) + 1 - n).astype(t.F64) / (maximum(n - 1, 1) if align_corners else n)
        for n in extents
    ]
    points = shapes.stack([*meshgrid(*axes, indexing="ij")[::-1], ones(extents, t.F64)], -1)
    mapped = points.reshape(-1, count + 1).astype(theta.dtype) @ theta.swapaxes(1, 2)
    return mapped.reshape((batch, *extents, count))


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read `input` at the points of `grid`, whose coordinates run from -1 to 1, last axis first."""
    if input.ndim not in (4, 5):
        raise ValueError(
            f"a grid of shape {grid.shape} does not fit an input of shape {input.shape}"
        )
    return sampling.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % r**2:
        raise ValueError(
            f"pixel_shuffle needs a multiple of {r}**2 channels, got shape {input.shape}"
        )
    *batch, channels, height, width = input.shape
    blocks = input.reshape(prod(batch) * (channels // r**2), r, r, height, width).transpose(
        0, 3, 1, 4, 2
    )
    return blocks.reshape((*batch, channels // r**2, height * r, width * r))


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise ValueError(
            f"pixel_unshuffle needs a height and a width that {r} divides, got shape {input.shape}"
        )
    *batch, channels, height, width = input.shape
    blocks = input.reshape(prod(batch) * channels, height // r, r, width // r, r).transpose(
        0, 2, 4, 1, 3
    )
    return blocks.reshape((*batch, channels * r**2, height // r, width // r))


def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise ValueError(f"the channels of shape {x.shape} do not divide into {groups} groups")
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return grouped.swapaxes(1, 2).reshape(x.shape)
