"""`ms.export` to the files of `ms-compile`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from msir.common._exporting import Trace, traced, warn_of_what_is_fixed
from msir.dialects.diagnostics import annotated, refusal
from msir.lowering.driver.shipping import ship


def traced_with_state(net: Callable[..., Any], inputs: Sequence[Any]) -> Trace:
    trace = traced(net, inputs)
    if trace.changes_objects:
        error = NotImplementedError("a shipped model cannot set attributes or change containers")
        raise refusal(error, "keep its state in a Parameter, and write that in place")
    return trace


def export(net: Callable[..., Any], *inputs: Any, file_name: str | os.PathLike[str]) -> None:
    """Write `net`, compiled for `inputs`, to `file_name` with each of the four suffixes."""
    trace = traced_with_state(net, inputs)
    warn_of_what_is_fixed(trace)
    with annotated():
        ship(trace.module, trace.weights, file_name)
