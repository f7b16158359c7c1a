"""Operations on PIL images, with Pillow."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image as PIL
from PIL import ImageEnhance, ImageOps
from PIL.Image import Image, Resampling

from msir.dataset.vision._arguments import AffineMap, Margins, Window
from msir.dataset.vision._enums import Border, Inter
from msir.dialects.dtypes import Array

_INTERPOLATIONS = {
    Inter.NEAREST: Resampling.NEAREST,
    Inter.ANTIALIAS: Resampling.LANCZOS,
    Inter.BILINEAR: Resampling.BILINEAR,
    Inter.BICUBIC: Resampling.BICUBIC,
    Inter.PILCUBIC: Resampling.BICUBIC,
}


def _interpolation(mode: Inter) -> Resampling:
    if mode not in _INTERPOLATIONS:
        raise ValueError(f"this transform does not support Inter.{mode.name} on a PIL image")
    return _INTERPOLATIONS[mode]


def _color(image: Image, fill: Sequence[int]) -> int | tuple[int, ...]:
    return tuple(fill) if len(image.getbands()) >= 3 else fill[0]


def is_image(value: Any) -> bool:
    return isinstance(value, Image)


def from_array(array: Array) -> Image:
    return PIL.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def decode(data: Array) -> Image:
    try:
        return PIL.open(io.BytesIO(data.tobytes())).convert("RGB")
    except OSError as error:
        raise ValueError(
            f"cannot decode {data.size} bytes that start with {data[:8].tobytes()!r}: "
            "they are not an image, or the file is truncated"
        ) from error


def crop(image: Image, window: Window) -> Image:
    top, left, height, width = window
    return image.crop((left, top, left + width, top + height))


def resize(image: Image, size: tuple[int, int], mode: Inter) -> Image:
    return image.resize(size[::-1], _interpolation(mode))


def resized_crop(image: Image, window: Window, size: tuple[int, int], mode: Inter) -> Image:
    return resize(crop(image, window), size, mode)


def pad(image: Image, margins: Margins, fill: Sequence[int], mode: Border) -> Image:
    if mode == Border.CONSTANT:
        return ImageOps.expand(image, margins, _color(image, fill))
    array = np.asarray(image)
    widths = [(margins.top, margins.bottom), (margins.left, margins.right), (0, 0)]
    numpy_mode: Any = mode.value
    padded = PIL.fromarray(np.pad(array, widths[: array.ndim], numpy_mode))
    if image.mode == "P":
        padded.putpalette(image.getpalette() or [])
    return padded


def flip(image: Image, horizontally: bool) -> Image:
    return ImageOps.mirror(image) if horizontally else ImageOps.flip(image)


def rotate(
    image: Image,
    degrees: float,
    mode: Inter,
    expand: bool,
    center: tuple[float, float] | None,
    fill: Sequence[int],
) -> Image:
    return image.rotate(degrees, _interpolation(mode), expand, center, None, _color(image, fill))


def affine(image: Image, how: AffineMap, mode: Inter, fill: Sequence[int]) -> Image:
    # For a PIL image, MindSpore shears by turning each axis through an angle of its own.
    of_y, of_x = np.radians(np.add(how.shear, how.degrees))
    linear = how.scale * np.array([[np.cos(of_x), -np.sin(of_y)], [np.sin(of_x), np.cos(of_y)]])
    center = np.array(image.size) / 2 + 0.5
    inverse = np.linalg.inv(linear)
    matrix = np.column_stack([inverse, center - inverse @ (center + how.shift)])
    return image.transform(
        image.size,
        PIL.Transform.AFFINE,
        matrix.ravel().tolist(),
        _interpolation(mode),
        fillcolor=_color(image, fill),
    )


def perspective(image: Image, start: Any, end: Any, mode: Inter) -> Image:
    # Pillow takes the homography from the result to the source. Each corner gives two equations.
    equations = []
    for (u, v), (x, y) in zip(start, end):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(start))[0]
    return image.transform(
        image.size, PIL.Transform.PERSPECTIVE, solution.tolist(), _interpolation(mode)
    )


def brightness(image: Image, factor: float) -> Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def contrast(image: Image, factor: float) -> Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def saturation(image: Image, factor: float) -> Image:
    return ImageEnhance.Color(image).enhance(factor)


def sharpness(image: Image, factor: float) -> Image:
    return ImageEnhance.Sharpness(image).enhance(factor)


def hue(image: Image, shift: float) -> Image:
    if len(image.getbands()) == 1:
        return image
    hues, *others = image.convert("HSV").split()
    hues = hues.point([(level + int(shift * 255)) % 256 for level in range(256)])
    return PIL.merge("HSV", [hues, *others]).convert(image.mode)


def gamma(image: Image, exponent: float, gain: float) -> Image:
    table = np.clip(255.999 * gain * (np.arange(256) / 255) ** exponent, 0, 255)
    return image.point(table.astype(int).tolist() * len(image.getbands()))


def invert(image: Image) -> Image:
    return ImageOps.invert(image)


def equalize(image: Image) -> Image:
    return ImageOps.equalize(image)


def auto_contrast(image: Image, cutoff: float, ignore: Sequence[int]) -> Image:
    return ImageOps.autocontrast(image, cutoff, ignore)


def add_color(image: Image, offsets: Array) -> Image:
    pixels = np.asarray(image.convert("RGB")) + offsets
    return PIL.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))


def grayscale(image: Image, channels: int) -> Image:
    gray = image.convert("L")
    return gray if channels == 1 else gray.convert("RGB")
