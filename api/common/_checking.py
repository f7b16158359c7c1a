"""A check of the installation."""

from msir import version
from msir.common.api import jit
from msir.runtime.settings import settings
from msir.runtime.tensor import Tensor

__all__ = ["run_check"]


def _square(x: Tensor) -> Tensor:
    return x * x


def run_check() -> None:
    """Compile and run a small function, and print the outcome."""
    if (squares := jit(_square)(Tensor([2.0, 3.0])).tolist()) != [4, 9]:
        raise RuntimeError(f"the squares of 2 and 3 came out as {squares}")
    print(f"msir follows MindSpore {version.__version__}; its {settings.backend} back end works.")
