"""Operations on images that are arrays, with OpenCV. Each returns a new array."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import cv2
import numpy as np

from msir.dataset.vision._arguments import AffineMap, Margins, Window
from msir.dataset.vision._enums import Border, ImageReadMode, Inter
from msir.dialects.dtypes import Array

_INTERPOLATIONS = {
    Inter.NEAREST: cv2.INTER_NEAREST,
    Inter.BILINEAR: cv2.INTER_LINEAR,
    Inter.BICUBIC: cv2.INTER_CUBIC,
    Inter.AREA: cv2.INTER_AREA,
}
_BORDERS = {
    Border.CONSTANT: cv2.BORDER_CONSTANT,
    Border.EDGE: cv2.BORDER_REPLICATE,
    Border.REFLECT: cv2.BORDER_REFLECT_101,
    Border.SYMMETRIC: cv2.BORDER_REFLECT,
}
_READ_MODES = {
    ImageReadMode.UNCHANGED: cv2.IMREAD_UNCHANGED,
    ImageReadMode.GRAYSCALE: cv2.IMREAD_GRAYSCALE,
    ImageReadMode.COLOR: cv2.IMREAD_COLOR,
}
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def _imagewise(function: Callable[..., Any]) -> Callable[..., Array]:
    """Map over leading axes, and restore the channel axis of extent 1 that OpenCV drops."""

    @wraps(function)
    def apply(image: Array, *arguments: Any) -> Array:
        if image.ndim > 3:
            return np.stack([apply(part, *arguments) for part in image])
        try:
            result: Array = function(image, *arguments)
        except cv2.error as error:
            raise ValueError(
                f"cannot apply '{function.__name__}' to an image of shape {image.shape} "
                f"and dtype {image.dtype}"
            ) from error
        # OpenCV 4 computes int64 as int32.
        result = result.astype(image.dtype, copy=False)
        return result[..., None] if result.ndim < image.ndim else result

    return apply


def _interpolation(mode: Inter) -> int:
    if mode not in _INTERPOLATIONS:
        raise ValueError(f"this transform does not support Inter.{mode.name} on an array")
    return _INTERPOLATIONS[mode]


def _decoded(data: Array, flags: int) -> Array:
    image = cv2.imdecode(data, flags) if data.size else None
    if image is None:
        raise ValueError(
            f"cannot decode {data.size} bytes that start with {data[:8].tobytes()!r}: "
            "they are not an image, or the file is truncated"
        )
    return image


def decode(data: Array) -> Array:
    return _decoded(data, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def read(data: Array, mode: ImageReadMode) -> Array:
    image = _decoded(data, _READ_MODES[mode])
    return image[..., None] if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _encoded(image: Array, suffix: str, options: Sequence[int]) -> Array:
    if image.dtype != np.uint8 or image.shape[2:] not in [(), (1,), (3,)]:
        raise ValueError(
            f"encoding needs a uint8 image of 1 or 3 channels, got {image.dtype} {image.shape}"
        )
    return cv2.imencode(suffix, np.atleast_3d(image)[..., ::-1], options)[1].ravel()


def encode_jpeg(image: Array, quality: int) -> Array:
    return _encoded(image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])


def encode_png(image: Array, level: int) -> Array:
    return _encoded(image, ".png", [cv2.IMWRITE_PNG_COMPRESSION, level])


def _view(image: Array, window: Window) -> Array:
    top, left, height, width = window
    rows, columns = slice(top, top + height), slice(left, left + width)
    view = image[rows, columns] if image.ndim == 2 else image[..., rows, columns, :]
    if (view.shape if view.ndim == 2 else view.shape[-3:-1]) != (height, width):
        raise ValueError(f"{window} does not fit in an image of shape {image.shape}")
    return view


def crop(image: Array, window: Window) -> Array:
    return _view(image, window).copy()


@_imagewise
def resize(image: Array, size: tuple[int, int], mode: Inter) -> Array:
    return cv2.resize(image, size[::-1], interpolation=_interpolation(mode))


def resized_crop(image: Array, window: Window, size: tuple[int, int], mode: Inter) -> Array:
    return resize(_view(image, window), size, mode)


@_imagewise
def pad(image: Array, margins: Margins, fill: Sequence[int], mode: Border) -> Array:
    left, top, right, bottom = margins
    return cv2.copyMakeBorder(image, top, bottom, left, right, _BORDERS[mode], value=fill)


@_imagewise
def flip(image: Array, horizontally: bool) -> Array:
    if image.dtype in (np.uint8, np.float32) and image.shape[2:] <= (4,):
        return cv2.flip(image, int(horizontally))
    return np.flip(image, int(horizontally)).copy()


@_imagewise
def rotate(
    image: Array,
    degrees: float,
    mode: Inter,
    expand: bool,
    center: Sequence[float] | None,
    fill: Sequence[int],
) -> Array:
    height, width = image.shape[:2]
    middle = ((width - 1) / 2, (height - 1) / 2)
    matrix = cv2.getRotationMatrix2D(center or middle, degrees, 1)
    size = (width, height)
    if expand:
        bounds = np.abs(matrix[:, :2]) @ size
        matrix[:, 2] += (bounds - size) / 2
        size = (round(bounds[0]), round(bounds[1]))
    return cv2.warpAffine(image, matrix, size, flags=_interpolation(mode), borderValue=fill)


@_imagewise
def affine(image: Array, how: AffineMap, mode: Inter, fill: Sequence[int]) -> Array:
    angle, shear_x, shear_y = np.radians([how.degrees, *how.shear])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = (
        how.scale * rotation @ [[1, 0], [-np.tan(shear_y), 1]] @ [[1, -np.tan(shear_x)], [0, 1]]
    )
    height, width = image.shape[:2]
    center = np.array([width - 1, height - 1]) / 2
    matrix = np.column_stack([linear, center + how.shift - linear @ center])
    flags = _interpolation(mode)
    return cv2.warpAffine(image, matrix, (width, height), flags=flags, borderValue=fill)


@_imagewise
def perspective(image: Array, start: Any, end: Any, mode: Inter) -> Array:
    matrix = cv2.getPerspectiveTransform(np.array(start, np.float32), np.array(end, np.float32))
    return cv2.warpPerspective(image, matrix, image.shape[1::-1], flags=_interpolation(mode))


@_imagewise
def blur(image: Array, kernel: tuple[int, int], sigma: tuple[float, float]) -> Array:
    return cv2.GaussianBlur(image, kernel, sigmaX=sigma[0], sigmaY=sigma[1])


def convert_color(image: Array, code: int) -> Array:
    try:
        return cv2.cvtColor(image, code)
    except cv2.error as error:
        raise ValueError(
            f"cannot apply {code!r} to an image of shape {image.shape} and dtype {image.dtype}"
        ) from error


def _gray(image: Array) -> Array:
    if image.shape[2:] != (3,):
        raise ValueError(f"expected an RGB image of shape (H, W, 3), got shape {image.shape}")
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


@_imagewise
def brightness(image: Array, factor: float) -> Array:
    return cv2.addWeighted(image, factor, image, 0, 0)


@_imagewise
def contrast(image: Array, factor: float) -> Array:
    mean = cv2.mean(_gray(image))[0]
    if image.dtype.kind != "f":
        mean = round(mean)
    return cv2.addWeighted(image, factor, image, 0, mean * (1 - factor))


@_imagewise
def saturation(image: Array, factor: float) -> Array:
    gray = cv2.cvtColor(_gray(image), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(gray, 1 - factor, image, factor, 0)


@_imagewise
def hue(image: Array, shift: float) -> Array:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    if image.dtype == np.uint8:
        hsv[..., 0] += np.uint8(int(shift * 255) % 256)
    else:
        hsv[..., 0] = (hsv[..., 0] + shift * 360) % 360
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


@_imagewise
def sharpness(image: Array, factor: float) -> Array:
    smooth = image.copy()
    smooth[1:-1, 1:-1] = cv2.filter2D(image, -1, _SMOOTHING).reshape(image.shape)[1:-1, 1:-1]
    return cv2.addWeighted(image, factor, smooth, 1 - factor, 0)


def _bytes(image: Array) -> Array:
    if image.dtype != np.uint8:
        raise TypeError(f"this transform needs a uint8 image, got dtype {image.dtype}")
    return image


@_imagewise
def look_up(image: Array, table: Array) -> Array:
    return cv2.LUT(_bytes(image), table.astype(np.uint8))


def gamma(image: Array, exponent: float, gain: float) -> Array:
    if image.dtype.kind == "f":
        return np.asarray(np.clip(gain * image**exponent, 0, 1), image.dtype)
    return look_up(image, np.clip(255.999 * gain * (np.arange(256) / 255) ** exponent, 0, 255))


def invert(image: Array) -> Array:
    return ~_bytes(image)


@_imagewise
def equalize(image: Array) -> Array:
    return cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(_bytes(image))])


@_imagewise
def auto_contrast(image: Array, cutoff: float, ignore: Sequence[int]) -> Array:
    def stretched(plane: Array) -> Array:
        counts = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel().astype(np.int64)
        counts[list(ignore)] = 0
        cut = int(counts.sum() * cutoff / 100)
        low = np.argmax(counts.cumsum() > cut)
        high = 255 - np.argmax(counts[::-1].cumsum() > cut)
        if high <= low:
            return plane
        scale = np.float32(255 / (high - low))
        levels = np.arange(256, dtype=np.float32) * scale - np.float32(low) * scale
        return look_up(plane, np.clip(levels, 0, 255))

    return cv2.merge([stretched(plane) for plane in cv2.split(_bytes(image))])


def add_color(image: Array, offsets: Array) -> Array:
    return np.asarray(np.clip(image + offsets.astype(np.float32), 0, 255), image.dtype)
