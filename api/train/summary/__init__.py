"""Summaries, as TensorBoard event files."""

from typing import Any

from msir.common._names import submodule
from msir.train.summary.summary_record import SummaryRecord

__all__ = ["SummaryRecord"]


def __getattr__(name: str) -> Any:
    if name == "SummaryCollector":
        # It is a Callback, whose package imports this one.
        return submodule("msir.train", "callback", ()).SummaryCollector
    return submodule(__name__, name, __all__)
