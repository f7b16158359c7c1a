"""The rules, by family. An operator that has none is expanded by ONNX's own function for it."""

from msir.lowering.importers.onnx.operators import (
    control,
    elementwise,
    indexing,
    legacy,
    networks,
    recurrent,
    reduction,
    resizing,
    selection,
    shape,
    softmax,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "legacy",
    "networks",
    "recurrent",
    "reduction",
    "resizing",
    "selection",
    "shape",
    "softmax",
    "windows",
]
