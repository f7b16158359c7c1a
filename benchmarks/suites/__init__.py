"""The suites that `compare.py` runs, one in each package.

A suite's `__init__.py` has `WORKLOADS`, a dict of `Workload`s by name, and imports no framework.
Beside it is a module for each framework, as `CONTESTANTS` names them. Such a module has a function
for each program, of the form that `workloads.py` describes.
"""

from dataclasses import dataclass
from typing import NamedTuple

OURS = "msir"


class Entry(NamedTuple):
    """How a contestant runs: its module in the suite, its `--variant`, and what it imports."""

    module: str
    variant: str | None
    package: str


CONTESTANTS = {
    "PyTorch": Entry("with_torch", None, "torch"),
    "torch.compile": Entry("with_torch", "compile", "torch"),
    "JAX": Entry("with_jax", None, "jax"),
    "ONNX Runtime": Entry("with_onnx", "onnxruntime", "onnxruntime"),
    "OpenVINO": Entry("with_onnx", "openvino", "openvino"),
}


@dataclass(frozen=True)
class Workload:
    program: str
    sizes: tuple = ()
    peers: tuple[str, ...] = ("PyTorch", "torch.compile", "JAX")
    """The first one gives the expected result."""
    ours: str = "with_mindspore"
    """The module that msir runs."""
    tolerance: float = 1e-3
    """The largest difference from the expected result, as a share of its largest value."""
