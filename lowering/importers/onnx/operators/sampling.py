"""Reading images at computed points, and writing them at given ones."""

from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import Ints, chosen, constant
from msir.lowering.importers.onnx.operators.indexing import scatter_elements
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import sampling
from msir.runtime.functions.creation import full, iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad
from msir.runtime.functions.windows import per_channel
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors, check, while_loop
from msir.runtime.tensor.dispatch import apply

_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


@rule("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    """Before opset 20, the modes had the prefix "bi"."""
    mode = chosen("mode", mode.removeprefix("bi"), _MODES)
    image = x if x.dtype.is_float or mode == "nearest" else x.astype(t.F64)
    y = sampling.grid_sample(image, grid, mode, padding_mode, bool(align_corners))
    return y.astype(x.dtype)


def _channels_last(x: Tensor) -> Tensor:
    return widened(x).transpose((0, *range(2, x.ndim), 1))


@rule("RoiAlign")
def roi_align(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """`max` takes the largest of the four weighted corners of any sample, as ONNX Runtime does."""
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = chosen("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    combine = chosen("mode", mode, {"avg": f.add, "max": f.maximum})
    message = "a region belongs to none of the {0} images"
    check((images >= 0) & (images < x.shape[0]), ValueError, message, x.shape[0])
    cells, sizes = _channels_last(x), (output_height, output_width)
    corners = apply(ge.StopGradient, widened(regions))[:, :, None, None] * spatial_scale - shift
    starts = corners[:, 1], corners[:, 0]
    spans = [corners[:, at] - start for at, start in zip((3, 2), starts)]
    bins = [(span if shift else f.maximum(span, 1)) / n for span, n in zip(spans, sizes)]
    counts = [
        full(size.shape, sampling_ratio, size.dtype)
        if sampling_ratio > 0
        else f.maximum(size.ceil(), 0)
        for size in bins
    ]

    def add_sample(total: Tensor, *sample: Any) -> Tensor:
        points, is_taken, is_inside = [], constant(True), constant(True)
        for axis, (start, size, count, k) in enumerate(zip(starts, bins, counts, sample)):
            place = along(iota(sizes[axis]), axis + 1, 3).astype(size.dtype)
            point = start + place * size + (k + 0.5) * size / f.maximum(count, 1)
            is_taken = is_taken & (count > k)
            is_inside = is_inside & (point >= -1) & (point <= x.shape[2 + axis])
            points.append(f.minimum(f.maximum(point, 0), x.shape[2 + axis] - 1))
        value = reduce(combine, sampling.corners(cells, images[:, None, None], points))
        value = f.where(is_inside[..., None], value, 0)
        return f.where(is_taken[..., None], combine(total, value), total)

    shape = (regions.shape[0], *sizes, x.shape[1])
    total = full(shape, 0 if mode == "avg" else float("-inf"), cells.dtype)
    if sampling_ratio > 0:
        for sample in product(range(sampling_ratio), repeat=2):
            total = add_sample(total, *sample)
    else:
        rows, columns = (pad(n.reshape((n.size,)), [(0, 1)]).max().astype(t.I64) for n in counts)

        def step(state: Tensors) -> Tensors:
            k, total = state
            sample = (part.astype(cells.dtype) for part in (k // columns, k % columns))
            return [k + 1, add_sample(total, *sample)]

        _, total = while_loop(lambda state: state[0] < rows * columns, step, [constant(0), total])
    samples = (counts[0] * counts[1])[..., None]
    y = total / f.maximum(samples, 1) if mode == "avg" else f.where(samples > 0, total, 0)
    return y.transpose((0, 3, 1, 2)).astype(x.dtype)


rule("RoiAlign", before=16)(partial(roi_align, coordinate_transformation_mode="output_half_pixel"))


@rule("DeformConv")
def deformable_convolution(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    (batch, channels, *extents), kernel, rank = x.shape, weight.shape[2:], x.ndim - 2
    if kernel_shape not in ((), kernel):
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weight is {weight.shape}")
    dilations, strides = dilations or (1,) * rank, strides or (1,) * rank
    pads, count = pads or (0,) * 2 * rank, batch * offset_group
    sizes = [
        (n + pads[at] + pads[rank + at] - (kernel[at] - 1) * dilations[at] - 1) // strides[at] + 1
        for at, n in enumerate(extents)
    ]
    moves = widened(offsets).reshape((count, *kernel, rank, *sizes))
    points = [
        moves[(*[slice(None)] * (1 + rank), at)]
        + along(iota(kernel[at]) * dilations[at], at, 2 * rank)
        + along(iota(sizes[at]) * strides[at] - pads[at], at, rank)
        for at in range(rank)
    ]
    cells = _channels_last(x.reshape((count, channels // offset_group, *extents)))
    read = reduce(f.add, sampling.corners(cells, along(iota(count), 0, 1 + 2 * rank), points))
    if mask is not None:
        read = read * widened(mask).reshape((count, *kernel, *sizes, 1))
    patches = read.transpose((0, -1, *range(1, 1 + 2 * rank)))
    filters = widened(weight).reshape((group, weight.shape[0] // group, prod(weight.shape[1:])))
    y = filters @ patches.reshape((batch, group, filters.shape[2], prod(sizes)))
    y = y.reshape((batch, weight.shape[0], *sizes)).astype(x.dtype)
    return y if bias is None else y + per_channel(bias, y)


@rule("MaxUnpool", known=(2,))
def unpool(
    x: Tensor,
    places: Tensor,
    shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """The places count the cells of the whole result, as those of MaxPool count its input's."""
    rank = len(kernel_shape)
    pads, strides = pads or (0,) * 2 * rank, strides or (1,) * rank
    extents = (
        (n - 1) * strides[at] + kernel_shape[at] - pads[at] - pads[rank + at]
        for at, n in enumerate(x.shape[2:])
    )
    shape = shape or (*x.shape[:2], *extents)
    blank = full((prod(shape),), constant(0, x.dtype))
    return scatter_elements(blank, places.reshape((x.size,)), x.reshape((x.size,))).reshape(shape)
