"""Primitives that resize and warp images."""

from typing import Any

from msir.ops import function as ops
from msir.ops.primitive import Primitive
from msir.runtime.functions import windows as w
from msir.runtime.functions.resampling import resample
from msir.runtime.tensor import Tensor

__all__ = [
    "GridSampler2D", "ResizeBilinear", "ResizeBilinearV2", "ResizeNearestNeighbor",
    "ResizeNearestNeighborV2",
]  # fmt: skip


def _resized(
    image: Tensor, size: Any, kind: str, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    w.check_rank(image, 2, "resizing")
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers cannot both be set")
    return resample(image, w.per_axis(size, 2, "size"), kind, align_corners, half_pixel_centers)


class _Resize(Primitive):
    _kind: str

    def __init__(
        self, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> None:
        self.size = size
        self.align_corners = align_corners
        self.half_pixel_centers = half_pixel_centers

    def __call__(self, input_x: Tensor) -> Tensor:
        return _resized(input_x, self.size, self._kind, self.align_corners, self.half_pixel_centers)


class ResizeNearestNeighbor(_Resize):
    _kind = "nearest"


class ResizeBilinear(_Resize):
    _kind = "linear"


class _ResizeV2(Primitive):
    """The size is an input instead of an attribute."""

    _kind: str

    def __init__(self, align_corners: bool = False, half_pixel_centers: bool = False) -> None:
        self.align_corners, self.half_pixel_centers = align_corners, half_pixel_centers

    def __call__(self, image: Tensor, size: Any) -> Tensor:
        return _resized(image, size, self._kind, self.align_corners, self.half_pixel_centers)


class ResizeNearestNeighborV2(_ResizeV2):
    _kind = "nearest"


class ResizeBilinearV2(_ResizeV2):
    _kind = "linear"


class GridSampler2D(Primitive):
    def __init__(
        self,
        interpolation_mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool = False,
    ) -> None:
        self.interpolation_mode = interpolation_mode
        self.padding_mode = padding_mode
        self.align_corners = align_corners

    def __call__(self, input_x: Tensor, grid: Tensor) -> Tensor:
        return ops.grid_sample(
            input_x, grid, self.interpolation_mode, self.padding_mode, self.align_corners
        )
