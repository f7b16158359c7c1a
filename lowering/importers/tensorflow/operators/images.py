"""Resizing and cropping images."""

from functools import partial

from msir.dialects import dtypes as t
from msir.lowering.ge_passes.run_time_shapes import Sizes
from msir.lowering.importers.core.rules import Ints, chosen
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import as_new_shape, iota
from msir.runtime.functions.resampling import resample
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check


def _resize(
    kind: str, x: Tensor, size: Sizes, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    if x.ndim != 4 or len(size) != 2:
        raise ValueError(f"needs images of rank 4 and two sizes, got {x.shape} and {size}")
    planes = (x if kind == "nearest" else x.astype(t.F32)).transpose((0, 3, 1, 2))
    y = resample(planes, as_new_shape(size), kind, align_corners, half_pixel_centers)
    return y.transpose((0, 2, 3, 1))


rule("ResizeNearestNeighbor", sizes=(1,))(partial(_resize, "nearest"))
rule("ResizeBilinear", sizes=(1,))(partial(_resize, "linear"))
rule("ResizeBicubic", sizes=(1,))(partial(_resize, "cubic"))


def _samples(start: Tensor, end: Tensor, count: int, extent: int) -> Tensor:
    """For each box, where its `count` samples lie on an axis of the image."""
    start, end, last = start.expand_dims(1), end.expand_dims(1), extent - 1
    if count == 1:
        return 0.5 * (start + end) * last
    return start * last + iota(count).astype(t.F32) * ((end - start) * last / (count - 1))


@rule("CropAndResize", known=(3,))
def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    which: Tensor,
    size: Ints,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    count, height, width, _ = images.shape
    check((which >= 0) & (which < count), IndexError, "has no image for the boxes {0}", which)
    rows = _samples(boxes[:, 0], boxes[:, 2], size[0], height).expand_dims(2)
    columns = _samples(boxes[:, 1], boxes[:, 3], size[1], width).expand_dims(1)
    is_inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        y = f.minimum(row.astype(t.I64).clamp(0), height - 1)
        x = f.minimum(column.astype(t.I64).clamp(0), width - 1)
        return images[which.reshape((which.size, 1, 1)), y, x].astype(t.F32)

    def between(a: Tensor, b: Tensor, places: Tensor) -> Tensor:
        return a + (b - a) * (places - f.floor(places)).expand_dims(3)

    if chosen("method", method, {"nearest": True, "bilinear": False}):
        crops = pixels(f.floor(rows + 0.5), f.floor(columns + 0.5))
    else:
        top, bottom = (
            between(pixels(row, f.floor(columns)), pixels(row, f.ceil(columns)), columns)
            for row in (f.floor(rows), f.ceil(rows))
        )
        crops = between(top, bottom, rows)
    return f.where(is_inside.expand_dims(3), crops, extrapolation_value)
