"""Which cell the nearest mode of Resize reads, where a point falls on an edge."""

import math
from fractions import Fraction

import numpy as np
import pytest

import msir as ms
from msir.lowering.importers.onnx.operators.resizing import resize

HALF = Fraction(1, 2)
POINTS = {
    "asymmetric": lambda cell, scale: cell / scale,
    "half_pixel": lambda cell, scale: (cell + HALF) / scale - HALF,
    "half_pixel_symmetric": lambda cell, scale: (cell + HALF) / scale - HALF,
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda point: math.ceil(point - HALF),
    "round_prefer_ceil": lambda point: math.floor(point + HALF),
}


def cells_read(extent, mode, rounding, **target):
    x = ms.Tensor(np.arange(extent))
    return resize(x, coordinate_transformation_mode=mode, nearest_mode=rounding, **target).tolist()


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mode", POINTS)
def test_sizes_give_the_cells_of_the_specification_in_exact_arithmetic(mode, rounding):
    for extent in 7, 14, 28, 30:
        for size in range(1, 129, 2 if extent == 7 else 5):
            points = (POINTS[mode](cell, Fraction(size, extent)) for cell in range(size))
            expected = [min(max(ROUNDINGS[rounding](point), 0), extent - 1) for point in points]
            assert cells_read(extent, mode, rounding, sizes=(size,)) == expected, (extent, size)


@pytest.mark.parametrize(
    ("extent", "scale", "mode", "rounding", "expected"),
    [
        (7, 1.4, "asymmetric", "ceil", [0, 1, 2, 3, 3, 4, 5, 5, 6]),
        (4, 0.6, "half_pixel", "floor", [0, 2]),
        (7, 1.2, "half_pixel", "round_prefer_ceil", [0, 1, 2, 2, 3, 4, 5, 6]),
        (13, 1.1, "asymmetric", "floor", [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 11]),
    ],
)
def test_scales_give_the_cells_of_onnx_runtime(extent, scale, mode, rounding, expected):
    assert cells_read(extent, mode, rounding, scales=(float(np.float32(scale)),)) == expected
