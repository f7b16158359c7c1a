"""Convolutions and poolings."""

from functools import partial
from math import prod
from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import same_padding
from msir.lowering.importers.core.rules import Ints, chosen, constant, unsupported
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions import pooling
from msir.runtime.functions.convolution import convolve, convolve_transposed
from msir.runtime.functions.creation import iota
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import Pads, overlap_add, windows
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


class _Window(NamedTuple):
    sizes: Ints
    strides: Ints
    pads: Pads
    dilations: Ints


def _window(
    extents: Ints,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> _Window:
    """With `ceil_mode`, the pads reach to the end of the last window."""
    count = len(extents)
    strides = strides or (1,) * count
    dilations = dilations or (1,) * count
    pads = pads or (0,) * 2 * count
    lengths = {len(kernel_shape), len(strides), len(dilations), len(pads) / 2}
    if lengths != {count} or min(*strides, *dilations, *kernel_shape) < 1:
        raise ValueError(
            f"needs a positive size, stride and dilation, and two pads, for each of {count} axes"
        )
    same = list(map(same_padding, extents, kernel_shape, strides, dilations))
    paddings = {
        "NOTSET": list(zip(pads, pads[count:])),
        "VALID": [(0, 0)] * count,
        "SAME_UPPER": same,
        "SAME_LOWER": [pair[::-1] for pair in same],
    }
    pairs: Pads = chosen("auto_pad", auto_pad, paddings)
    if ceil_mode and auto_pad == "NOTSET":
        spans = tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel_shape, dilations))
        pairs = pooling._with_overhang(extents, spans, strides, pairs)
    return _Window(kernel_shape, strides, pairs, dilations)


GEOMETRY = ("kernel_shape", "strides", "pads", "dilations", "auto_pad", "ceil_mode", "group")


def filter_window(x: Tensor, weight: Tensor, geometry: dict[str, Any]) -> _Window:
    if not 3 <= x.ndim <= 5:
        raise unsupported(f"a convolution of rank {x.ndim}")
    if geometry.setdefault("kernel_shape", weight.shape[2:]) != weight.shape[2:]:
        raise ValueError(
            f"kernel_shape is {geometry['kernel_shape']}, but the weight is {weight.shape}"
        )
    return _window(x.shape[2:], **geometry)


@rule("Conv", also=GEOMETRY)
def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, group: int = 1, **geometry: Any
) -> Tensor:
    _, strides, pads, dilations = filter_window(x, weight, geometry)
    return convolve(x, weight, bias, strides, pads, dilations, group)


@rule("ConvTranspose", also=GEOMETRY)
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    auto_pad: str = "NOTSET",
    **geometry: Any,
) -> Tensor:
    sizes, strides, pads, dilations = filter_window(x, weight, geometry | {"auto_pad": auto_pad})
    extra = output_padding or (0,) * len(sizes)
    wanted = output_shape[-len(sizes) :]
    if not wanted and auto_pad.startswith("SAME"):
        wanted = tuple(n * stride for n, stride in zip(x.shape[2:], strides))
    if wanted:
        spares = [
            (n - 1) * stride + more + (size - 1) * dilation + 1 - extent
            for n, stride, more, size, dilation, extent in zip(
                x.shape[2:], strides, extra, sizes, dilations, wanted, strict=True
            )
        ]
        befores = [
            max(spare // 2 if auto_pad == "SAME_UPPER" else spare - spare // 2, 0)
            for spare in spares
        ]
        pads = [(before, spare - before) for before, spare in zip(befores, spares)]
    cuts = [(before, after - more) for (before, after), more in zip(pads, extra, strict=True)]
    return convolve_transposed(x, weight, bias, strides, cuts, dilations, group)


@rule("MaxPool", also=GEOMETRY)
def max_pool(x: Tensor, outputs: int, storage_order: int = 0, **geometry: Any) -> list[Tensor]:
    extents = x.shape[2:]
    window = _window(extents, **geometry)
    if outputs == 1:
        return [pooling.max_pool(x, *window)]
    y, places = pooling.max_pool(x, *window, return_indices=True)
    if storage_order:
        by_column = iota(prod(extents)).reshape(extents[::-1]).T.reshape((prod(extents),))
        places = apply(ge.GatherV2, by_column, places, 0)
    starts = iota(prod(x.shape[:2])).reshape((*x.shape[:2], *[1] * len(extents))) * prod(extents)
    return [y, places.astype(t.I64) + starts]


def _window_sums(x: Tensor, window: _Window) -> Tensor:
    return windows(x, *window).sum(tuple(range(-len(window.sizes), 0)))


@rule("AveragePool", also=GEOMETRY)
def average_pool(
    x: Tensor, count_include_pad: int = 0, ceil_mode: int = 0, **geometry: Any
) -> Tensor:
    extents = x.shape[2:]
    window = _window(extents, ceil_mode=ceil_mode, **geometry)
    counted = _window(extents, **geometry).pads if count_include_pad else [(0, 0)] * len(extents)
    if count_include_pad and max(window.dilations) > 1 and counted != window.pads:
        # Without dilation, PyTorch settles it: cells beyond the padding do not count.
        raise unsupported(
            "count_include_pad for a dilated window that ends beyond the padding, "
            "on which ONNX and ONNX Runtime disagree,"
        )
    sums, cells = _window_sums(widened(x), window), constant(1, t.I64)
    for n, extent, size, stride, (before, _), dilation, (low, high) in zip(
        sums.shape[2:], extents, *window, counted
    ):
        places = iota(n).expand_dims(1) * stride + iota(size) * dilation - before
        cells = cells.expand_dims(-1) * ((places >= -low) & (places < extent + high)).sum(1)
    return (sums / cells.astype(sums.dtype)).astype(x.dtype)


@rule("LpPool", also=GEOMETRY)
def lp_pool(x: Tensor, p: int = 2, **geometry: Any) -> Tensor:
    sums = _window_sums(abs(widened(x)) ** p, _window(x.shape[2:], **geometry))
    return (sums ** (1 / p)).astype(x.dtype)


def _global_pool(operator: type[ge.Operator], x: Tensor) -> Tensor:
    return apply(operator, x, tuple(range(2, x.ndim)), keep_dims=True)


rule("GlobalAveragePool")(partial(_global_pool, ge.ReduceMean))
rule("GlobalMaxPool")(partial(_global_pool, ge.ReduceMax))


@rule("GlobalLpPool")
def global_lp_pool(x: Tensor, p: int = 2) -> Tensor:
    return (_global_pool(ge.ReduceSum, abs(widened(x)) ** p) ** (1 / p)).astype(x.dtype)


@rule("Col2Im", known=(1, 2))
def fold_columns(
    x: Tensor, image: Ints, block: Ints, strides: Ints = (), pads: Ints = (), dilations: Ints = ()
) -> Tensor:
    window, count = _window(image, block, strides, pads, dilations), len(image)
    counts = [
        (n + sum(pair) - (size - 1) * dilation - 1) // stride + 1
        for n, size, stride, pair, dilation in zip(image, *window)
    ]
    patches = x.reshape((x.shape[0], x.shape[1] // prod(block), *block, *counts))
    perm = (0, 1, *range(2 + count, 2 + 2 * count), *range(2, 2 + count))
    return overlap_add(patches.transpose(perm), image, *window[1:])
