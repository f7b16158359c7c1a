"""The geometry that convolutions and poolings share. The axes are batch, channel, then space."""

from collections.abc import Sequence
from typing import Any

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.selection import Run
from msir.dialects.ge.shapes import same_padding
from msir.dialects.symbolic import known_at_most
from msir.runtime.functions.arithmetic import maximum, minimum
from msir.runtime.functions.creation import as_shape, iota
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import pad
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

Pads = Sequence[tuple[int, int]]
"""The cells before and after each spatial axis."""


def per_axis(value: Any, count: int, name: str) -> Shape:
    """A positive int for each spatial axis, from one int, `count` of them, or those after two 1s."""
    values = as_shape(value)
    if len(values) == count + 2 and values[:2] == (1, 1):
        values = values[2:]
    if len(values) not in (1, count) or any(n < 1 for n in values):
        raise ValueError(f"{name} must be one positive int or {count} of them, got {value}")
    return values * (count // len(values))


def explicit_pads(padding: Any, count: int) -> Pads:
    """From one int, one for each axis, or two for each axis."""
    values = as_shape(padding)
    if len(values) not in (1, count, 2 * count) or any(n < 0 for n in values):
        raise ValueError(
            f"padding must be 1, {count} or {2 * count} ints of 0 or more, got {padding}"
        )
    sides = [side for side in values for _ in range(2 * count // len(values))]
    return list(zip(sides[::2], sides[1::2]))


def mode_pads(
    pad_mode: str, padding: Any, extents: Shape, sizes: Shape, strides: Shape, dilations: Shape
) -> Pads:
    mode = pad_mode.lower()
    if mode not in ("same", "valid", "pad"):
        raise ValueError(f"pad_mode must be same, valid or pad, got {pad_mode!r}")
    if mode != "pad" and any(as_shape(padding)):
        raise ValueError(f"a padding of {padding} needs pad_mode='pad'")
    if mode == "same":
        return list(map(same_padding, extents, sizes, strides, dilations))
    return explicit_pads(padding, len(extents))


def check_rank(x: Tensor, count: int, what: str) -> None:
    if x.ndim != count + 2:
        raise ValueError(f"{what} needs an input of rank {count + 2}, got shape {x.shape}")


def windows(
    x: Tensor, sizes: Shape, strides: Shape, pads: Pads, dilations: Shape, fill: Any = 0
) -> Tensor:
    """Slide over the last axes of `x`, which each gain a trailing axis that runs over a window."""
    first = x.ndim - len(sizes)
    padded = pad(x, [*[(0, 0)] * first, *pads], fill)
    axes = tuple(range(first, x.ndim))
    return apply(ge.Windows, padded, sizes=sizes, axes=axes, strides=strides, dilations=dilations)


def overlap_add(
    patches: Tensor, extents: Shape, strides: Shape, pads: Pads, dilations: Shape
) -> Tensor:
    """The transpose of `windows`, for an input whose last axes have these extents."""
    first = patches.ndim - 2 * len(extents)
    shape = (*patches.shape[:first], *(n + sum(pair) for n, pair in zip(extents, pads)))
    axes = tuple(range(first, len(shape)))
    total = apply(
        ge.OverlapAdd, patches, shape=shape, axes=axes, strides=strides, dilations=dilations
    )
    return pad(total, [*[(0, 0)] * first, *((-before, -after) for before, after in pads)])


def cells_in_windows(starts: Run, size: int, low: int, high: int) -> Tensor:
    """How many cells of each window lie from `low` up to `high`. If all do, it is one number."""
    if known_at_most(low, starts.start) and known_at_most(starts.last + size, high):
        return as_tensor([size])
    first = iota(starts.length) * starts.step + starts.start
    return maximum(minimum(first + size, high) - maximum(first, low), 0)


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """`values`, shaped to broadcast along axis 1 of `x`."""
    if values.shape != x.shape[1:2]:
        raise ValueError(
            f"needs one value for each channel of shape {x.shape}, got shape {values.shape}"
        )
    return values.reshape((values.size, *[1] * (x.ndim - 2)))
