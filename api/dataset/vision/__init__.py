"""Functions for `Dataset.map` on images: arrays go through OpenCV, and PIL images through Pillow."""

from typing import Any

from msir.common._names import submodule
from msir.dataset.vision import (
    _boxes,
    _codecs,
    _color,
    _cropping,
    _enums,
    _erasing,
    _mixing,
    _policies,
    _random_color,
    _resizing,
    _tensors,
    _warping,
)
from msir.dataset.vision._boxes import *
from msir.dataset.vision._codecs import *
from msir.dataset.vision._color import *
from msir.dataset.vision._cropping import *
from msir.dataset.vision._enums import *
from msir.dataset.vision._erasing import *
from msir.dataset.vision._mixing import *
from msir.dataset.vision._policies import *
from msir.dataset.vision._random_color import *
from msir.dataset.vision._resizing import *
from msir.dataset.vision._tensors import *
from msir.dataset.vision._warping import *

__all__ = []
__all__ += _boxes.__all__
__all__ += _codecs.__all__
__all__ += _color.__all__
__all__ += _cropping.__all__
__all__ += _enums.__all__
__all__ += _erasing.__all__
__all__ += _mixing.__all__
__all__ += _policies.__all__
__all__ += _random_color.__all__
__all__ += _resizing.__all__
__all__ += _tensors.__all__
__all__ += _warping.__all__


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
