"""The older name of `ops.function`, which also has `partial`, `constexpr` and the gradients."""

from typing import TYPE_CHECKING, NoReturn

from msir.dialects.diagnostics import unknown_name
from msir.ops import composite, function
from msir.ops.composite import *  # noqa: F403
from msir.ops.function import *  # noqa: F403
from msir.ops.primitive import constexpr

if not TYPE_CHECKING:
    __all__ = ["constexpr"]
    __all__ += composite.__all__
    __all__ += function.__all__

    def __getattr__(name: str) -> NoReturn:
        raise unknown_name(__name__, name, __all__)
