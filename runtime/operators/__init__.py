"""The kernels, composites and gradients of `ge` operators, by family."""

from msir.runtime.operators import (  # noqa: F401
    activation,
    contraction,
    differentiation,
    elementwise,
    graph,
    indexing,
    reduction,
    shape,
    sorting,
    window,
)
