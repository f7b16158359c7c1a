"""Importing this package fills the table."""

from msir.lowering.importers.torch.operators import (
    activation,
    attention,
    control,
    convolution,
    creation,
    elementwise,
    indexing,
    losses,
    normalization,
    pooling,
    products,
    random,
    recurrent,
    reduction,
    resizing,
    scalars,
    scattering,
    shape,
    sorting,
)

__all__ = [
    "activation", "attention", "control", "convolution", "creation", "elementwise", "indexing",
    "losses", "normalization", "pooling", "products", "random", "recurrent", "reduction",
    "resizing", "scalars", "scattering", "shape", "sorting",
]  # fmt: skip
