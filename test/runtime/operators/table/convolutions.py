"""Convolutions. Their gradient operators are held to the transpose of the forward reference."""

from functools import partial

import numpy as np
from operators.table.arrays import channels_first
from operators.table.case import NCHW, accumulated, case, single, transposed, x

from msir.dialects import dtypes as t
from msir.dialects import ge


def convolve(
    image, filter, bias=0, strides=(1, 1), dilations=(1, 1), pads=(0, 0, 0, 0), groups=1, fill=0
):
    """NHWC by HWCN, one pixel and one output channel at a time."""
    padded = np.pad(image * 1.0, [(0, 0), pads[:2], pads[2:], (0, 0)], constant_values=fill)
    *sizes, width, count = filter.shape
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    tops, lefts = (
        range(0, n - span + 1, s) for n, span, s in zip(padded.shape[1:], spans, strides)
    )
    y = np.zeros((len(image), len(tops), len(lefts), count), padded.dtype)
    for i, j, o in np.ndindex(y.shape[1:]):
        first = o // (count // groups) * width
        patch = padded[
            :,
            tops[i] : tops[i] + spans[0] : dilations[0],
            lefts[j] : lefts[j] + spans[1] : dilations[1],
            first : first + width,
        ]
        y[:, i, j, o] = (patch * filter[..., o]).sum((1, 2, 3))
    return y + bias


def depthwise(image, filter, bias=0, **geometry):
    each = [convolve(image[..., [c]], filter[:, :, [c]], **geometry) for c in range(image.shape[3])]
    return np.concatenate(each, -1) + bias


def bias_dtype(dtype):
    return t.F32 if dtype is t.BF16 else accumulated(dtype)


def convolutions(image, filter, groups, strides, dilations, pads):
    geometry = {"strides": strides, "dilations": dilations, "pads": pads}
    attrs = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "pads": pads}
    forward, hwcn = partial(convolve, groups=groups, **geometry), {"filter": "HWCN"}
    dy = x(*forward(np.zeros(image), np.zeros(filter)).shape)

    def dx(shape, w, dy, forward=forward):
        return transposed(lambda a: forward(a, w), shape, dy)

    def dw(a, shape, dy, forward=forward):
        return transposed(lambda w: forward(a, w), shape, dy)

    grouped = attrs | {"groups": groups}
    case(
        ge.Conv2D,
        forward,
        x(*image),
        x(*filter),
        x(filter[3], dtype=bias_dtype),
        formats=hwcn,
        gives=accumulated,
        **grouped,
    )
    case(
        ge.Conv2DBackpropInput,
        dx,
        image,
        x(*filter),
        dy,
        formats=hwcn,
        **grouped,
    )
    case(
        ge.Conv2DBackpropFilter,
        dw,
        x(*image),
        filter,
        dy,
        formats={"y": "HWCN"},
        gives=single,
        **grouped,
    )
    case(
        ge.Conv2DTranspose,
        lambda shape, a, w, b: dx(shape, w, a) + b,
        image,
        dy,
        x(*filter),
        x(image[3], dtype=bias_dtype),
        formats=hwcn,
        gives=accumulated,
        **grouped,
    )
    forward, filter = partial(depthwise, **geometry), (*filter[:2], image[3], 2)
    dy = x(*dy.shape[:3], 2 * image[3])
    case(
        ge.DepthwiseConv2D,
        forward,
        x(*image),
        x(*filter),
        x(dy.shape[3], dtype=bias_dtype),
        gives=accumulated,
        **attrs,
    )
    case(
        ge.DepthwiseConv2DBackpropInput,
        partial(dx, forward=forward),
        image,
        x(*filter),
        dy,
        **attrs,
    )
    case(
        ge.DepthwiseConv2DBackpropFilter,
        partial(dw, forward=forward),
        x(*image),
        filter,
        dy,
        gives=t.F32,
        **attrs,
    )


convolutions((1, 5, 3, 2), (3, 2, 1, 4), 2, (2, 1), (1, 2), (1, 0, 0, 1))
convolutions((2, 3, 2, 2), (2, 2, 2, 1), 1, (1, 1), (2, 1), (0, 1, 2, 0))
convolutions((0, 2, 2, 1), (1, 1, 1, 2), 1, (1, 1), (1, 1), (0, 0, 0, 0))
UNIT = {"strides": (1, 1, 1, 1), "pads": (1, 0, 0, 1)}
case(
    ge.Conv2D,
    channels_first(lambda a, w: convolve(a, w.transpose(2, 3, 1, 0), pads=UNIT["pads"], fill=-7)),
    x(1, 2, 3, 3, low=-99, high=99),
    x(3, 2, 2, 2),
    formats={"x": "NCHW"},
    offset_x=-7,
    only={t.I8},
    gives=t.I32,
    **UNIT,
)
case(
    ge.DepthwiseConv2D,
    channels_first(lambda a, w: depthwise(a, w.transpose(2, 3, 1, 0), pads=UNIT["pads"])),
    x(1, 3, 3, 2),
    x(2, 3, 2, 1),
    formats={"filter": "NCHW"},
    gives=accumulated,
    **UNIT,
    **NCHW,
)


def stamped(_, a, w):
    """A transposed convolution of one row and one channel: stride 2, dilation 3, 2 cells more."""
    y = np.zeros(2 * (a.size - 1) + 3 * (w.size - 1) + 1 + 2)
    for i, k in np.ndindex(a.size, w.size):
        y[2 * i + 3 * k] += float(a.flat[i]) * float(w.flat[k])
    return y.reshape(1, 1, 1, -1)


case(
    ge.Conv2DTranspose,
    stamped,
    (0, 0, 0, 0),
    x(1, 1, 1, 3),
    x(1, 1, 1, 2),
    strides=(1, 1, 1, 2),
    dilations=(1, 1, 1, 3),
    pads=(0, 0, 0, 0),
    output_padding=(0, 0, 0, 2),
    gives=accumulated,
    **NCHW,
)


def correlate(image, filter):
    """Channels first, in two groups, with the geometry SPATIAL."""
    forward = partial(convolve, strides=(2, 1), dilations=(1, 2), pads=(1, 0, 0, 1), groups=2)
    return channels_first(lambda a, w: forward(a, w.transpose(2, 3, 1, 0)))(image, filter)


def correlate_transposed(dy, filter):
    """Each element is the product of `dy` with the response to a unit there."""
    units = np.eye(30).reshape(30, 2, 5, 3).astype(np.result_type(filter, float))
    return np.einsum("nohw,uohw->nu", dy, correlate(units, filter)).reshape(-1, 2, 5, 3)


SPATIAL = {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 0, 1), "groups": 2}
case(ge.Convolve, correlate, x(2, 2, 5, 3), x(4, 1, 3, 2), **SPATIAL)
case(
    ge.ConvolveTransposed,
    correlate_transposed,
    x(2, 4, 2, 2),
    x(4, 1, 3, 2),
    extents=(5, 3),
    **SPATIAL,
)


def convolve_volume(volume, filter, bias=0):
    """NDHWC by DHWCN in 2 groups, as a sum of 2-D convolutions. D has the stride 2 and pads (1, 0)."""
    padded = np.pad(volume * 1.0, [(0, 0), (1, 0), (0, 0), (0, 0), (0, 0)])
    geometry = {"dilations": (1, 2), "pads": (0, 1, 1, 1), "groups": 2}
    layers = [
        sum(convolve(padded[:, first + at], plane, **geometry) for at, plane in enumerate(filter))
        for first in range(0, padded.shape[1] - len(filter) + 1, 2)
    ]
    return np.stack(layers, 1) + bias


VOLUME, KERNEL, VOLUME_DY = (1, 3, 2, 3, 2), (2, 2, 2, 1, 4), x(1, 2, 2, 3, 4)
IN_3D = {
    "strides": (1, 2, 1, 1, 1),
    "dilations": (1, 1, 1, 2, 1),
    "pads": (1, 0, 0, 1, 1, 1),
    "groups": 2,
}
case(
    ge.Conv3D,
    convolve_volume,
    x(*VOLUME),
    x(*KERNEL),
    x(4, dtype=single),
    formats={"filter": "DHWCN"},
    only=t.FLOAT,
    **IN_3D,
)
case(
    ge.Conv3DBackpropInput,
    lambda shape, w, dy: transposed(lambda a: convolve_volume(a, w), shape, dy),
    VOLUME,
    x(*KERNEL),
    VOLUME_DY,
    formats={"filter": "DHWCN"},
    **IN_3D,
)
case(
    ge.Conv3DBackpropFilter,
    lambda a, shape, dy: transposed(lambda w: convolve_volume(a, w), shape, dy),
    x(*VOLUME),
    KERNEL,
    VOLUME_DY,
    formats={"y": "DHWCN"},
    gives=single,
    **IN_3D,
)
