"""Importing this package fills the table."""

from msir.lowering.importers.tensorflow.operators import (
    control,
    creation,
    elementwise,
    images,
    indexing,
    lists,
    networks,
    quantization,
    random,
    reduction,
    selection,
    shape,
    windows,
)

__all__ = [
    "control",
    "creation",
    "elementwise",
    "images",
    "indexing",
    "lists",
    "networks",
    "quantization",
    "random",
    "reduction",
    "selection",
    "shape",
    "windows",
]
