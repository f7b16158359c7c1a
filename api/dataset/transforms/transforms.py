"""The module in which MindSpore defines the transforms. Some programs import them from it."""

from msir.dataset.transforms._columns import *  # noqa: F403
from msir.dataset.transforms._composition import *  # noqa: F403
