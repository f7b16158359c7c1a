"""PyTorch's exported programs. Reading one does not need PyTorch.

The back end of `torch.compile(model, backend="msir")` needs no import.
"""

import msir.torch._linalg
import msir.torch._operators  # noqa: F401
from msir.torch._model import Model, load, read_module

__all__ = ["Model", "load", "read_module"]
