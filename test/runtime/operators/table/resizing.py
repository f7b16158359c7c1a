"""Resizing images."""

from functools import partial

import numpy as np
from operators.table.arrays import channels_first
from operators.table.case import case, transposed, x

from msir.dialects import dtypes as t
from msir.dialects import ge


def resize(linear, mode, image, size):
    for axis, count in zip((1, 2), size):
        extent, at = image.shape[axis], np.arange(count)
        if mode == "align_corners":
            samples = np.linspace(0, extent - 1, count) + (0 if linear else 0.5)
        else:
            shift = 0.5 if mode else 0
            samples = (at + shift) * extent / count - (shift if linear else 0)
        if linear:
            weights = np.array([np.interp(samples, range(extent), row) for row in np.eye(extent)])
            image = np.moveaxis(np.moveaxis(image, axis, -1) @ weights, -1, axis)
        else:
            image = image.take(samples.astype(int), axis)
    return image


for image, size, mode in [
    ((2, 3, 5, 1), (6, 3), None), ((1, 2, 5, 2), (6, 7), "half_pixel_centers"), ((1, 3, 4, 1), (5, 1), "align_corners"), ((0, 2, 2, 1), (4, 3), None),
]:  # fmt: skip
    attrs, dy = {mode: True} if mode else {}, x(image[0], *size, image[3])
    linear, nearest = partial(resize, True, mode), partial(resize, False, mode)
    case(ge.ResizeBilinearV2, linear, x(*image), size, gives=t.F32, **attrs)
    case(
        ge.ResizeBilinearV2Grad,
        lambda dy, a, f=linear: transposed(lambda a: f(a, dy.shape[1:3]), a.shape, dy),
        dy,
        x(*image),
        **attrs,
    )
    case(ge.ResizeNearestNeighborV2, nearest, x(*image), size, **attrs)
    case(
        ge.ResizeNearestNeighborV2Grad,
        lambda dy, _, f=nearest, image=image: transposed(lambda a: f(a, dy.shape[1:3]), image, dy),
        dy,
        image[1:3],
        **attrs,
    )
case(
    ge.ResizeBilinearV2,
    channels_first(partial(resize, True, None)),
    x(1, 2, 3, 2),
    (2, 4),
    formats={"x": "NCHW"},
    dtype=t.F64,
    only={t.F64},
)
case(
    ge.ResizeNearestNeighborV2,
    channels_first(partial(resize, False, None)),
    x(1, 2, 3, 2),
    (2, 4),
    formats={"x": "NCHW"},
)
for dtype in (t.U8, t.F16):
    case(
        ge.ResizeBilinearV2,
        partial(resize, True, None),
        x(1, 2, 2, 1, low=0, high=255),
        (4, 4),
        dtype=dtype,
        only={t.U8},
        gives=dtype,
    )
