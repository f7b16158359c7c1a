"""The path under which MindSpore 1 offers the transforms of PIL images and of (C, H, W) arrays."""

from collections.abc import Sequence

from msir.dataset import vision
from msir.dataset.vision import *  # noqa: F403


class Decode(vision.Decode):
    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(vision.NormalizePad):
    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class Cutout(vision.CutOut):
    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)
