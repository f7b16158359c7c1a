"""The path under which MindSpore 1 offers the transforms of arrays."""

from msir.dataset.transforms._columns import *  # noqa: F403
from msir.dataset.transforms._composition import *  # noqa: F403
