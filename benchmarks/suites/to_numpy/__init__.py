"""Memory-bound functions of 4 to 16 MiB under `jit`, timed through to a NumPy array.

The input is a framework's own tensor, or a NumPy array that each call converts.
"""

from suites import Workload

SHAPES = {"gelu": (2048, 2048), "softmax": (2048, 1024), "layer_norm": (1024, 1024)}

WORKLOADS = {
    f"{program}_from_{source}_{compat}": Workload(
        program, (shape, source, compat), ("PyTorch", "JAX")
    )
    for program, shape in SHAPES.items()
    for source in ("tensor", "array")
    for compat in ("msir", "mindspore")
}
