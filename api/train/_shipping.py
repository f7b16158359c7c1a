"""`ms.export` to the files of `ms-compile`."""

import os
from collections.abc import Callable
from typing import Any

from msir.common._exporting import traced, warn_of_fixed_axes
from msir.dialects.diagnostics import annotated
from msir.lowering.driver.shipping import ship


def export(net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str]) -> None:
    """Write `net`, compiled for `inputs`, to `file_name` with each of the four suffixes."""
    trace = traced(net, inputs)
    warn_of_fixed_axes(trace)
    with annotated():
        ship(trace.module, trace.weights, file_name)
