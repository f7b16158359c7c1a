"""The kernels, composites and gradients of `ge` operators, by family."""

# The rules are written with the methods of Tensor.
from msir.runtime.functions import methods  # noqa: F401
from msir.runtime.operators import (  # noqa: F401
    activation,
    batching,
    contraction,
    convolution,
    creation,
    custom,
    differentiation,
    elementwise,
    gathering,
    graph,
    indexing,
    logic,
    loss,
    normalization,
    optimizers,
    padding,
    quantization,
    random,
    reduction,
    resizing,
    scans,
    shape,
    sorting,
    spatial,
    state,
    trigonometry,
    volumes,
    window,
)
