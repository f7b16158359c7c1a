"""Resizing, rearranging and comparing images."""

import math
from collections.abc import Sequence
from typing import Any

from msir import ops
from msir.dialects import ge
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.functions.windows import mode_pads
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

__all__ = [
    "CentralCrop", "ChannelShuffle", "ImageGradients", "MSSSIM", "PSNR", "PixelShuffle",
    "PixelUnshuffle", "ResizeBilinear", "SSIM", "Unfold", "Upsample",
]  # fmt: skip


class Upsample(Cell):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Tensor:
        return ops.interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )


class ResizeBilinear(Cell):
    """A layer of MindSpore 1, which takes its size in the call."""

    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = half_pixel_centers

    def construct(
        self,
        x: Tensor,
        size: Sequence[int] | None = None,
        scale_factor: int | None = None,
        align_corners: bool = False,
    ) -> Any:
        if size is None and scale_factor is not None:
            size = [extent * scale_factor for extent in x.shape[2:]]
        elif size is None or scale_factor is not None:
            raise ValueError("ResizeBilinear needs either size or scale_factor")
        return ops.ResizeBilinearV2(align_corners, self.half_pixel_centers)(x, tuple(size))


class PixelShuffle(Cell):
    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return ops.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return ops.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    def __init__(self, groups: int) -> None:
        super().__init__()
        _checks.sizes(groups=groups)
        self.groups = groups

    def construct(self, x: Tensor) -> Tensor:
        batch, channels, *rest = x.shape
        if channels % self.groups:
            raise ValueError(f"{channels} channels do not divide into {self.groups} groups")
        grouped = x.reshape(batch, self.groups, channels // self.groups, *rest)
        return grouped.swapaxes(1, 2).reshape(x.shape)


class Unfold(Cell):
    """Moves each window of an NCHW image into the channels, ordered by row, column and channel."""

    def __init__(
        self,
        ksizes: Sequence[int],
        strides: Sequence[int],
        rates: Sequence[int],
        padding: str = "valid",
    ) -> None:
        super().__init__()
        _checks.one_of(("same", "valid"), padding=padding.lower())
        for given in ksizes, strides, rates:
            if len(given) != 4 or given[0] != 1 or given[3] != 1:
                raise ValueError(
                    f"Unfold takes lists of the form [1, rows, columns, 1], got {given}"
                )
        self.ksizes, self.strides, self.rates = (
            tuple(given[1:3]) for given in (ksizes, strides, rates)
        )
        self.padding = padding.lower()

    def construct(self, input_x: Tensor) -> Tensor:
        _checks.rank(self, input_x, 4)
        rows, columns = mode_pads(
            self.padding, 0, input_x.shape[2:], self.ksizes, self.strides, self.rates
        )
        windows = apply(
            ge.Windows,
            ops.pad(input_x, (*columns, *rows)),
            sizes=self.ksizes,
            axes=(2, 3),
            strides=self.strides,
            dilations=self.rates,
        )
        return windows.transpose(0, 4, 5, 1, 2, 3).flatten(start_dim=1, end_dim=3)


class PSNR(Cell):
    """The peak signal-to-noise ratio of each pair of images, in decibels."""

    def __init__(self, max_val: float = 1.0) -> None:
        super().__init__()
        _checks.positive(max_val=max_val)
        self.max_val = max_val

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        _checks.rank(self, img1, 4)
        if img1.shape != img2.shape:
            raise ValueError(f"PSNR needs equal shapes, got {img1.shape} and {img2.shape}")
        error = ops.square(img1.astype(F32) - img2.astype(F32)).mean((1, 2, 3))
        return ops.log(self.max_val**2 / error) * (10 / math.log(10))


class SSIM(Cell):
    """The structural similarity of each pair of images (Wang et al., 2004)."""

    def __init__(
        self,
        max_val: float = 1.0,
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__()
        _checks.positive(max_val=max_val, filter_sigma=filter_sigma)
        _checks.sizes(filter_size=filter_size)
        self.max_val, self.filter_size, self.filter_sigma = max_val, filter_size, filter_sigma
        self.k1, self.k2 = k1, k2

    def _blurred(self, x: Tensor) -> Tensor:
        offsets = ops.arange(self.filter_size, dtype=F32) - (self.filter_size - 1) // 2
        bell = ops.softmax(-ops.square(offsets / self.filter_sigma) / 2)
        planes = x.reshape((-1, 1, *x.shape[2:]))
        for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):
            planes = ops.conv2d(planes, bell.reshape(shape))
        return planes.reshape(x.shape[:2] + planes.shape[2:])

    def _scaled(self, img1: Tensor, img2: Tensor) -> tuple[Tensor, Tensor]:
        _checks.rank(self, img1, 4)
        if img1.shape != img2.shape:
            raise ValueError(
                f"{self.cls_name} needs equal shapes, got {img1.shape} and {img2.shape}"
            )
        return img1.astype(F32) / self.max_val, img2.astype(F32) / self.max_val

    def _compare(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """For each channel, the similarity, and that of contrast and structure alone."""
        mean_a, mean_b = self._blurred(a), self._blurred(b)
        product, squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
        covariance, variances = (
            self._blurred(a * b) - product,
            self._blurred(a * a + b * b) - squares,
        )
        luminance = (2 * product + self.k1**2) / (squares + self.k1**2)
        structure = (2 * covariance + self.k2**2) / (variances + self.k2**2)
        return (luminance * structure).mean((2, 3)), structure.mean((2, 3))

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        return self._compare(*self._scaled(img1, img2))[0].mean(1)


class MSSSIM(SSIM):
    """SSIM over several scales, each half the last, weighted by `power_factors`."""

    def __init__(
        self,
        max_val: float = 1.0,
        power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__(max_val, filter_size, filter_sigma, k1, k2)
        self.power_factors = tuple(power_factors)

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        (a, b), factors = self._scaled(img1, img2), []
        for power in self.power_factors[:-1]:
            factors.append(ops.relu(self._compare(a, b)[1]) ** power)
            a, b = ops.avg_pool2d(a, 2, 2), ops.avg_pool2d(b, 2, 2)
        factors.append(ops.relu(self._compare(a, b)[0]) ** self.power_factors[-1])
        return ops.stack(factors).prod(0).mean(1)


class ImageGradients(Cell):
    """The differences to the next row and to the next column. Those of the last are 0."""

    def __init__(self) -> None:
        super().__init__()

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        _checks.rank(self, images, 4)
        down, across = ops.diff(images, axis=2), ops.diff(images, axis=3)
        return ops.pad(down, (0, 0, 0, 1)), ops.pad(across, (0, 1))


class CentralCrop(Cell):
    def __init__(self, central_fraction: float) -> None:
        super().__init__()
        _checks.positive(central_fraction=central_fraction)
        _checks.fractions(central_fraction=central_fraction)
        self.central_fraction = central_fraction

    def construct(self, image: Tensor) -> Tensor:
        _checks.rank(self, image, 3, 4)
        height, width = image.shape[-2:]
        top, left = (int((n - n * self.central_fraction) / 2) for n in (height, width))
        return image[..., top : height - top, left : width - left]
