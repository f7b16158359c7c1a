"""The path under which MindSpore 1 offers the transforms of images that are arrays."""

from dataclasses import dataclass
from typing import Any

from msir.dataset import vision
from msir.dataset.transforms._base import Transform
from msir.dataset.vision import *  # noqa: F403
from msir.dataset.vision._backends import Image


@dataclass(eq=False)
class Decode(Transform):
    rgb: bool = True

    def __call__(self, data: Any) -> Image:
        image = vision.Decode()(data)
        return image if self.rgb else image[..., ::-1].copy()
