"""Pooling over the last axes of a Tensor."""

from functools import partial, reduce
from math import gcd, prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.selection import Run
from msir.dialects.symbolic import identical, is_static, known_at_most
from msir.dialects.symbolic import maximum as larger
from msir.dialects.symbolic import minimum as smaller
from msir.runtime.functions.arithmetic import minimum, where
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import as_tensor, to_float, widened
from msir.runtime.functions.windows import Pads, cells_in_windows, windows
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused


def _check_rank(x: Tensor, count: int) -> None:
    if x.ndim - count not in (1, 2):
        raise ValueError(
            f"a {count}-D pooling needs an input of rank {count + 1} or {count + 2}, got shape {x.shape}"
        )


def _with_overhang(extents: Shape, spans: Shape, strides: Shape, pads: Pads) -> Pads:
    """The padding of `ceil_mode`, which keeps a last window that starts inside the input."""
    longer = []
    for extent, span, stride, (before, after) in zip(extents, spans, strides, pads):
        more = -(extent + before + after - span) % stride
        # The first factor is 1 where `after + more < span`, and else 0, without a guard.
        is_kept = smaller(larger(span - after - more, 0), 1)
        longer.append((before, after + is_kept * more))
    return longer


def _planar(
    operator: type[ge.Operator], x: Tensor, sizes: Shape, strides: Shape, pads: Pads, **attrs: Any
) -> Tensor:
    """One of GE's 2-D poolings, on an input with or without its batch and height axes."""
    count, lead = len(sizes), x.shape[: -len(sizes)]
    ones = (1,) * (4 - count)
    y = apply(
        operator,
        x.reshape((*ones[: 2 - len(lead)], *lead, *ones[2:], *x.shape[-count:])),
        ksize=(*ones, *sizes),
        strides=(*ones, *strides),
        pads=[side for pair in [(0, 0), *pads][-2:] for side in pair],
        **attrs,
    )
    return y.reshape((*lead, *y.shape[-count:]))


def _first_largest(values: Tensor, places: Tensor, count: int) -> Tensor:
    """The first of `places` that has the peak over the last `count` axes, which are kept.

    Padding has a negative place, and is never selected.
    """
    axes, values = tuple(range(-count, 0)), apply(ge.StopGradient, values)
    winners = ((values == values.max(axes, True)) | (values != values)) & (places >= 0)
    return where(winners, places, places.dtype.limits[1]).min(axes, True)


def _places(extents: Shape) -> Tensor:
    """The number of each cell, as int32 where that fits, which vectorises beside float32."""
    cells = prod(extents)
    return iota(cells).astype(t.I32 if known_at_most(cells, 2**30) else t.I64).reshape(extents)


def max_pool(
    x: Tensor,
    sizes: Shape,
    strides: Shape,
    pads: Pads,
    dilations: Shape | None = None,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The indices count the cells of one channel."""
    count = len(sizes)
    _check_rank(x, count)
    extents, dilations = x.shape[-count:], dilations or (1,) * count
    if ceil_mode:
        spans = tuple((size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations))
        pads = _with_overhang(extents, spans, strides, pads)
    if max(dilations) == 1 and not return_indices:
        pool = _planar_maxima if count == 3 else partial(_planar, ge.MaxPoolV3)
        return pool(x, sizes, strides, pads)
    return _general_max_pool(x, sizes, strides, pads, dilations, return_indices)


@fused
def _general_max_pool(
    x: Tensor, sizes: Shape, strides: Shape, pads: Pads, dilations: Shape, return_indices: bool
) -> Any:
    count, extents = len(sizes), x.shape[-len(sizes) :]
    values = windows(x, sizes, strides, pads, dilations, x.dtype.limits[0])
    places = windows(_places(extents), sizes, strides, pads, dilations, -1)
    first = _first_largest(values, places, count)
    chosen = where(places == first, values, x.dtype.limits[0]).max(tuple(range(-count, 0)))
    return (chosen, first.reshape(chosen.shape).astype(t.I64)) if return_indices else chosen


def _planar_maxima(x: Tensor, sizes: Shape, strides: Shape, pads: Pads) -> Tensor:
    """A 3-D pooling, within each plane and then across them, so that the first peak wins a tie."""
    *lead, depth, height, width = x.shape
    planes = x.reshape((prod(lead), depth, height, width))
    planes = _planar(ge.MaxPoolV3, planes, sizes[1:], strides[1:], pads[1:])
    columns = planes.reshape((prod(lead), depth, prod(planes.shape[2:])))
    y = _planar(ge.MaxPoolV3, columns, (sizes[0], 1), (strides[0], 1), [pads[0], (0, 0)])
    return y.reshape((*lead, y.shape[1], *planes.shape[2:]))


@fused
def avg_pool(
    x: Tensor,
    sizes: Shape,
    strides: Shape,
    pads: Pads,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Tensor:
    count = len(sizes)
    _check_rank(x, count)
    extents = x.shape[-count:]
    reach = _with_overhang(extents, sizes, strides, pads) if ceil_mode else pads
    x = to_float(x)
    if count < 3 and not ceil_mode and not divisor:
        return _planar(ge.AvgPoolV2, x, sizes, strides, pads, exclusive=not count_include_pad)
    patches = windows(widened(x), sizes, strides, reach, (1,) * count)
    total = patches.sum(tuple(range(-count, 0)))
    if divisor:
        return (total / divisor).astype(x.dtype)
    cells = as_tensor(1)
    for n, extent, size, stride, (before, after) in zip(
        total.shape[-count:], extents, sizes, strides, pads
    ):
        counted = (-before, extent + after) if count_include_pad else (0, extent)
        cells = cells[..., None] * cells_in_windows(Run(-before, n, stride), size, *counted)
    return (total / cells.astype(total.dtype)).astype(x.dtype)


def _bins(extent: int, count: int) -> tuple[Tensor, Tensor]:
    """The indices of each adaptive window, padded to one length, and a mask of the valid ones."""
    order = iota(count)[:, None]
    starts, stops = order * extent // count, -(-(order + 1) * extent // count)
    # A window starts at most `count - gcd` parts in `count` into its first cell.
    common = gcd(extent, count) if is_static((extent, count)) else 1
    longest = (extent + 2 * count - common - 1) // count
    positions = starts + iota(extent // count if identical(extent % count, 0) else longest)
    return minimum(positions, stops - 1), positions < stops


def _binned_along(x: Tensor, axis: int, count: int, fill: Any) -> Tensor:
    """`x` with `count` adaptive windows along `axis`, and a new axis after it that runs over one."""
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if identical(extent % count, 0):
        return x.reshape((*before, count, extent // count, *after))
    positions, real = _bins(extent, count)
    picked = x[(*[slice(None)] * axis, positions)]
    return where(real.reshape(*real.shape, *[1] * len(after)), picked, fill)


def _binned(x: Tensor, counts: Shape, fill: Any) -> Tensor:
    """The adaptive counterpart of `windows`."""
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _binned_along(x, axis, count, fill)
        x = x.transpose((*range(axis + 1), *range(axis + 2, x.ndim), axis + 1))
    return x


def _counts(x: Tensor, output_size: Any, count: int) -> Shape:
    _check_rank(x, count)
    sizes = tuple(output_size) if isinstance(output_size, tuple | list) else (output_size,) * count
    if len(sizes) != count or any(size is not None and size < 1 for size in sizes):
        raise ValueError(
            f"output_size must be one positive int or {count} of them, got {output_size}"
        )
    return tuple(size or extent for size, extent in zip(sizes, x.shape[-count:]))


@fused
def adaptive_avg_pool(x: Tensor, output_size: Any, count: int) -> Tensor:
    counts, x = _counts(x, output_size, count), to_float(x)
    axes = tuple(range(-count, 0))
    if all(identical(n, 1) for n in counts):
        return x.mean(axes, True)
    cells = [_bins(extent, n)[1].sum(1) for extent, n in zip(x.shape[-count:], counts)]
    total = widened(x)
    for axis, n in enumerate(counts, x.ndim - count):
        total = _binned_along(total, axis, n, 0).sum(axis + 1)
    return (total / reduce(lambda a, b: a[..., None] * b, cells).astype(total.dtype)).astype(
        x.dtype
    )


@fused
def adaptive_max_pool(x: Tensor, output_size: Any, count: int, return_indices: bool = False) -> Any:
    counts, extents = _counts(x, output_size, count), x.shape[-count:]
    values, places = _binned(x, counts, x.dtype.limits[0]), _binned(_places(extents), counts, -1)
    lead, channels = x.shape[:-count], prod(x.shape[:-count])
    first = _first_largest(values, places, count).reshape((channels, prod(counts)))
    # A lookup has a far cheaper gradient than a mask over every window.
    chosen = x.reshape((channels, prod(extents)))[iota(channels)[:, None], first]
    chosen = chosen.reshape((*lead, *counts))
    return (chosen, first.reshape(chosen.shape).astype(t.I64)) if return_indices else chosen
