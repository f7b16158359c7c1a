"""Running compiled code. Only `interp` and `message_ops`, which read IR, import xDSL."""

from msir.runtime.execution.cache import load

__all__ = ["load"]
