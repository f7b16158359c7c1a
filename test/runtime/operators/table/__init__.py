"""For each operator, inputs and what NumPy or a plain loop makes of them."""

from operators.table import (  # noqa: F401
    activations,
    arithmetic,
    arrays,
    convolutions,
    losses,
    normalizations,
    poolings,
    resizing,
)
from operators.table.case import CASES as CASES
