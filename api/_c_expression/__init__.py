"""The names that libraries import from MindSpore's C++ extension."""

from typing import Any, Self

from msir.common._names import submodule, unsupported
from msir.runtime.tensor import Tensor

__all__ = ["MSContext", "Tensor", "TensorPy", "init_exec_dataset"]

TensorPy = Tensor
(init_exec_dataset,) = unsupported("init_exec_dataset", "iterate over the dataset on the host")


class MSContext:
    @classmethod
    def get_instance(cls) -> Self:
        return cls()

    def get_ascend_soc_version(self) -> str:
        """The name of the Ascend chip, which is empty on a machine without one."""
        return ""


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
