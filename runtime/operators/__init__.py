"""The kernels, composites and gradients of `ge` operators, by family."""

from msir.runtime.operators import (  # noqa: F401
    activation,
    contraction,
    convolution,
    creation,
    differentiation,
    elementwise,
    gathering,
    graph,
    indexing,
    loss,
    normalization,
    padding,
    quantization,
    reduction,
    resizing,
    shape,
    sorting,
    state,
    trigonometry,
    window,
)
