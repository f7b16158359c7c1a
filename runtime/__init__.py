"""Values and running: Tensors, the rules of operators, and the back ends."""

# Tensor and the functions behind its methods refer to each other, and load in this order only.
import msir.runtime.tensor  # isort: split

import msir.runtime.operators  # noqa: F401
