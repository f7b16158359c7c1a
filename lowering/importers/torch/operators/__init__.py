"""Importing this package fills the table."""

from msir.lowering.importers.torch.operators import (
    activation,
    attention,
    bags,
    complex_numbers,
    control,
    convolution,
    creation,
    elementwise,
    fourier,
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
    special,
    transformer,
)

__all__ = [
    "activation", "attention", "bags", "complex_numbers", "control", "convolution", "creation",
    "elementwise", "fourier", "indexing", "losses", "normalization", "pooling", "products",
    "random", "recurrent", "reduction", "resizing", "scalars", "scattering", "shape", "sorting",
    "special", "transformer",
]  # fmt: skip
