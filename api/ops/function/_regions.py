"""Reading images at computed points: regions of interest, crops and deformable convolutions."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.ops.function._boxes import checked_rows
from msir.ops.function._elementwise import clamp
from msir.ops.function._loops import repeat
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import iota, zeros
from msir.runtime.functions.promotion import to_float, widened
from msir.runtime.functions.resampling import taps
from msir.runtime.functions.windows import check_rank, per_axis, per_channel
from msir.runtime.tensor import Tensor, control
from msir.runtime.tensor.dispatch import apply

__all__ = ["crop_and_resize", "deformable_conv2d"]


def _pixels(images: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """The channels of `images[image, y, x]` for whole `y` and `x`, or zeros outside the image."""
    batch, height, width, channels = images.shape
    is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    place = (image * height + y.astype(t.I64)) * width + x.astype(t.I64)
    rows = images.reshape(batch * height * width, channels)
    found = apply(ge.GatherV2, rows, f.where(is_inside, place, 0), 0)
    return f.where(is_inside[..., None], found, 0)


def _bilinear(images: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    top, left, total = f.floor(y), f.floor(x), zeros((), images.dtype)
    corners = product(taps("linear", y - top).items(), taps("linear", x - left).items())
    for (down, of_row), (right, of_column) in corners:
        weight = (of_row * of_column)[..., None]
        total = total + _pixels(images, image, top + down, left + right) * weight
    return total


def _image_numbers(numbers: Tensor, batch: int) -> Tensor:
    numbers = numbers.astype(t.I64)
    message = "a region belongs to none of the {0} images"
    control.check((numbers >= 0) & (numbers < batch), ValueError, message, batch)
    return numbers[:, None, None]


def roi_align(
    features: Tensor, rois: Tensor, sizes: Sequence[int], scale: float, samples: int, end_mode: int
) -> Tensor:
    """The mean of `samples` by `samples` bilinear readings in each bin of each region.

    A region is a row `image, x0, y0, x1, y1`. With 0 samples, a bin gets one for each whole pixel.
    """
    check_rank(features, 2, "ROIAlign")
    images = widened(features).transpose(0, 2, 3, 1)
    rois = apply(ge.StopGradient, checked_rows("rois", rois, 5)).astype(images.dtype)
    image = _image_numbers(rois[:, 0], features.shape[0])
    starts = [rois[:, at, None] * scale for at in (2, 1)]
    spans = [(rois[:, at, None] + end_mode) * scale - start for at, start in zip((4, 3), starts)]
    bins = [(span if end_mode else f.maximum(span, 1)) / n for span, n in zip(spans, sizes)]
    counts = [size * 0 + samples if samples > 0 else f.maximum(size.floor(), 1) for size in bins]

    def along(axis: int, sample: Any) -> tuple[Tensor, Tensor]:
        """Each bin's coordinate for this sample, and its weight in the mean."""
        extent, count = features.shape[2 + axis], counts[axis]
        point = starts[axis] + (iota(sizes[axis]) + (sample + 0.5) / count) * bins[axis]
        is_read = (point >= -1) & (point <= extent) & (count > sample)
        return clamp(point, 0, extent - 1), is_read / count

    def reading(down: Any, right: Any) -> Tensor:
        (y, of_row), (x, of_column) = along(0, down), along(1, right)
        weight = (of_row[:, :, None] * of_column[:, None])[..., None]
        return _bilinear(images, image, y[:, :, None], x[:, None]) * weight

    total = zeros((rois.shape[0], *sizes, features.shape[1]), images.dtype)
    if samples > 0:
        total = sum((reading(*sample) for sample in product(range(samples), repeat=2)), total)
    else:
        rows, columns = (count.amax(initial=1).astype(t.I64) for count in counts)
        (total,) = repeat(
            rows * columns, lambda k, total: (total + reading(k // columns, k % columns),), total
        )
    return total.transpose(0, 3, 1, 2).astype(features.dtype)


def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Crops of NHWC images, as float32. A box is `y0, x0, y1, x1`, in fractions of the image."""
    if method not in ("bilinear", "bilinear_v2", "nearest"):
        raise ValueError(f"method must be bilinear, bilinear_v2 or nearest, got {method!r}")
    check_rank(image, 2, "crop_and_resize")
    boxes, sizes = checked_rows("boxes", boxes).astype(t.F32), per_axis(crop_size, 2, "crop_size")
    if box_indices.shape != boxes.shape[:1]:
        raise ValueError(f"box_indices of shape {box_indices.shape} do not fit {boxes.shape} boxes")
    images, numbers = to_float(image).astype(t.F32), _image_numbers(box_indices, image.shape[0])

    def along(axis: int) -> tuple[Tensor, Tensor]:
        extent, count = image.shape[1 + axis], sizes[axis]
        start, end = boxes[:, axis, None], boxes[:, axis + 2, None]
        if method == "bilinear_v2":
            # The box is cut at whole pixels, and then resized with half-pixel centres.
            start, end = (start * extent).trunc(), (end * extent).trunc()
            span = f.maximum(end - start + 1, 1)
            point = f.maximum((iota(count) + 0.5) * (span / count) - 0.5, 0)
            point = start + f.minimum(point, span - 1)
            return clamp(point, 0, extent - 1), point == point
        if count == 1:
            point = (start + end) * (extent - 1) / 2
        else:
            point = start * (extent - 1) + iota(count) * (
                (end - start) * (extent - 1) / (count - 1)
            )
        return point, (point >= 0) & (point <= extent - 1)

    (y, has_row), (x, has_column) = along(0), along(1)
    y, x = y[:, :, None], x[:, None]
    if method == "nearest":
        crops = _pixels(images, numbers, f.floor(y + 0.5), f.floor(x + 0.5))
    else:
        crops = _bilinear(images, numbers, y, x)
    is_inside = has_row[:, :, None] & has_column[:, None]
    return f.where(is_inside[..., None], crops, extrapolation_value)


def deformed_taps(
    x: Tensor,
    offsets: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    deformable_groups: int,
) -> Tensor:
    """What a deformable convolution reads, by image, channel, tap and position."""
    batch, channels, *extents = x.shape
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations[2:])]
    rows, columns = (
        (extents[at] + sum(padding[2 * at : 2 * at + 2]) - spans[at]) // strides[2 + at] + 1
        for at in (0, 1)
    )
    wanted = (batch, 3 * deformable_groups * kernel[0] * kernel[1], rows, columns)
    if offsets.shape != wanted:
        raise ValueError(f"offsets must have the shape {wanted}, got {offsets.shape}")
    count = batch * deformable_groups
    fields = widened(offsets).reshape(batch, 3, deformable_groups, *kernel, rows, columns)
    right, down, mask = (fields[:, at].reshape(count, *kernel, rows, columns) for at in range(3))
    ys = iota(kernel[0])[:, None, None, None] * dilations[2] + iota(rows)[:, None] * strides[2]
    xs = iota(kernel[1])[:, None, None] * dilations[3] + iota(columns) * strides[3]
    images = widened(x).reshape(count, channels // deformable_groups, *extents)
    read = _bilinear(
        images.transpose(0, 2, 3, 1),
        iota(count).reshape(count, 1, 1, 1, 1),
        down + (ys - padding[0]),
        right + (xs - padding[2]),
    )
    taps = (read * mask[..., None]).transpose(0, 5, 1, 2, 3, 4)
    return taps.reshape(batch, channels, *kernel, rows, columns)


def deformable_conv2d(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    kernel_size: Any,
    strides: Sequence[int],
    padding: Sequence[int],
    bias: Tensor | None = None,
    dilations: Sequence[int] = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
) -> Tensor:
    """A convolution whose taps move. The channels of `offsets` are all x, all y, and all masks."""
    check_rank(x, 2, "deformable_conv2d")
    if not modulated or tuple(strides[:2]) != (1, 1) or tuple(dilations[:2]) != (1, 1):
        raise ValueError("deformable_conv2d needs modulated=True, and steps of 1 on N and C")
    (batch, channels, *_), kernel = x.shape, per_axis(kernel_size, 2, "kernel_size")
    if weight.shape[1:] != (channels // groups, *kernel) or channels % deformable_groups:
        raise ValueError(f"a weight of shape {weight.shape} does not fit an input of {x.shape}")
    patches = deformed_taps(x, offsets, kernel, strides, padding, dilations, deformable_groups)
    rows, columns = patches.shape[-2:]
    filters = widened(weight).reshape(groups, weight.shape[0] // groups, -1)
    y = filters @ patches.reshape(batch, groups, -1, rows * columns)
    y = y.reshape(batch, weight.shape[0], rows, columns).astype(x.dtype)
    return y if bias is None else y + per_channel(bias, y)
