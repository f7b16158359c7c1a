"""Transforms that crop or pad an image, and keep its scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_int
from msir.dataset.vision._arguments import Fill, Margins, Size, Window, color, margins, pair
from msir.dataset.vision._backends import (
    Image,
    as_array,
    as_image,
    backend,
    columns,
    common_extent,
    extent,
    is_pil,
    opencv,
    pillow,
    require_pil,
)
from msir.dataset.vision._enums import Border, SliceMode
from msir.dialects.dtypes import Array

__all__ = [
    "CenterCrop",
    "Crop",
    "FiveCrop",
    "Pad",
    "PadToSize",
    "RandomCrop",
    "SlicePatches",
    "TenCrop",
]


@dataclass(eq=False)
class Crop(Transform):
    coordinates: Sequence[int]
    size: Size

    def __post_init__(self) -> None:
        self._window = Window(*pair("coordinates", self.coordinates, 0), *pair("size", self.size))

    def __call__(self, image: Image) -> Image:
        return opencv().crop(as_array(image), self._window)


@dataclass(eq=False)
class CenterCrop(Transform):
    """Pads with black where the image is smaller than `size`."""

    size: Size

    def __post_init__(self) -> None:
        self._size = pair("size", self.size)

    def __call__(self, image: Image) -> Image:
        image = as_image(image)
        rows, cols = (have - want for have, want in zip(extent(image), self._size))
        if is_pil(image):
            return pillow().crop(image, Window(round(rows / 2), round(cols / 2), *self._size))
        top, left = rows // 2, cols // 2
        if rows < 0 or cols < 0:
            missing = Margins(*(max(0, side) for side in (-left, -top, left - cols, top - rows)))
            image = opencv().pad(image, missing, (0, 0, 0), Border.CONSTANT)
        return opencv().crop(image, Window(max(0, top), max(0, left), *self._size))


@dataclass(eq=False)
class RandomCrop(Transform):
    """Several images, such as a picture and its mask, get the same window."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        self._size = pair("size", self.size)
        self._margins = margins(self.padding or 0)
        self._fill = color(self.fill_value)
        self.padding_mode = Border(self.padding_mode)

    def _plan(self, height: int, width: int) -> tuple[Margins, Window]:
        """The padding, and the window in the padded image."""
        left, top, right, bottom = self._margins
        rows, cols = height + top + bottom - self._size[0], width + left + right - self._size[1]
        if self.pad_if_needed:
            # Both sides get all that is missing, so the image can end up anywhere in the window.
            tall, wide = max(0, -rows), max(0, -cols)
            left, top, right, bottom = left + wide, top + tall, right + wide, bottom + tall
            rows, cols = abs(rows), abs(cols)
        if rows < 0 or cols < 0:
            raise ValueError(
                f"cannot crop {self._size} from an image of size {(height, width)}; "
                "pass pad_if_needed=True to pad it"
            )
        random = generator()
        corner = int(random.integers(rows + 1)), int(random.integers(cols + 1))
        return Margins(left, top, right, bottom), Window(*corner, *self._size)

    def _apply(self, image: Image, padding: Margins, window: Window) -> Image:
        image = as_image(image)
        if any(padding):
            image = backend(image).pad(image, padding, self._fill, self.padding_mode)
        return backend(image).crop(image, window)

    def __call__(self, *images: Image) -> Any:
        plan = self._plan(*common_extent(images))
        return columns(self._apply(image, *plan) for image in images)


@dataclass(eq=False)
class FiveCrop(Transform):
    """The four corners and the centre of a PIL image."""

    size: Size

    def __post_init__(self) -> None:
        self._size = pair("size", self.size)

    def __call__(self, image: Image) -> tuple[Image, ...]:
        height, width = extent(require_pil(image, self))
        rows, cols = height - self._size[0], width - self._size[1]
        if rows < 0 or cols < 0:
            raise ValueError(f"cannot crop {self._size} from an image of size {(height, width)}")
        windows = [Window(top, left, *self._size) for top in (0, rows) for left in (0, cols)]
        return *(pillow().crop(image, window) for window in windows), CenterCrop(self._size)(image)


@dataclass(eq=False)
class TenCrop(FiveCrop):
    """The five crops of the image, then those of its mirror image."""

    use_vertical_flip: bool = False

    def __call__(self, image: Image) -> tuple[Image, ...]:
        first = super().__call__(image)
        return first + super().__call__(pillow().flip(image, not self.use_vertical_flip))


@dataclass(eq=False)
class Pad(Transform):
    padding: Size
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        self._how = margins(self.padding), color(self.fill_value), Border(self.padding_mode)

    def __call__(self, image: Image) -> Image:
        return backend(image).pad(as_image(image), *self._how)


@dataclass(eq=False)
class PadToSize(Transform):
    """Puts the image at `offset` (top, left), by default in the centre."""

    size: Size
    offset: Size | None = None
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        self._size = pair("size", self.size)
        self._offset = None if self.offset in (None, [], ()) else pair("offset", self.offset, 0)
        self._how = color(self.fill_value), Border(self.padding_mode)

    def __call__(self, image: Image) -> Image:
        image = as_array(image)
        rows, cols = (want - have for have, want in zip(extent(image), self._size))
        top, left = self._offset or (rows // 2, cols // 2)
        padding = Margins(left, top, cols - left, rows - top)
        if min(padding) < 0:
            raise ValueError(
                f"an image of size {extent(image)} at offset {self.offset} "
                f"does not fit in {self._size}"
            )
        return opencv().pad(image, padding, *self._how)


@dataclass(eq=False)
class SlicePatches(Transform):
    """Cuts the image into a grid, and gives each patch as a column, row by row."""

    num_height: int = 1
    num_width: int = 1
    slice_mode: SliceMode = SliceMode.PAD
    fill_value: int = 0

    def __post_init__(self) -> None:
        self._grid = pair("num_height and num_width", (self.num_height, self.num_width))
        self.slice_mode = SliceMode(self.slice_mode)
        check_int("fill_value", self.fill_value, 0, 255)

    def __call__(self, image: Image) -> Any:
        array: Array = as_array(image)
        (height, width), (rows, cols) = array.shape[:2], self._grid
        if rows > height or cols > width:
            raise ValueError(f"cannot cut {self._grid} patches from the shape {array.shape}")
        if self.slice_mode == SliceMode.PAD:
            widths = [(0, -height % rows), (0, -width % cols), (0, 0)]
            array = np.pad(array, widths[: array.ndim], constant_values=self.fill_value)
        else:
            array = array[: height - height % rows, : width - width % cols]
        bands = np.split(array, rows)
        return columns(patch.copy() for band in bands for patch in np.split(band, cols, 1))
