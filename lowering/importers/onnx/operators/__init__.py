"""The rules, by family. An operator that has none is expanded by ONNX's own function for it."""

from msir.lowering.importers.onnx.operators import (
    control,
    elementwise,
    indexing,
    networks,
    recurrent,
    reduction,
    resizing,
    shape,
    softmax,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "networks",
    "recurrent",
    "reduction",
    "resizing",
    "shape",
    "softmax",
    "windows",
]
