"""Running compiled code. Only `interp` and `message_ops`, which read IR, import xDSL."""

from msir.runtime.execution.loading import load

__all__ = ["load"]
