"""Dense and sparse Tensors."""

from typing import Any

from msir.common._names import Unsupported
from msir.runtime.sparse import COOTensor, CSRTensor
from msir.runtime.tensor import Tensor

__all__ = ["COOTensor", "CSRTensor", "RowTensor", "Tensor", "from_dlpack", "from_numpy", "tensor"]


class RowTensor(Unsupported):
    advice = "every gradient is a dense Tensor"


def tensor(input_data: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """The same as calling `Tensor`."""
    return Tensor(input_data, dtype, *args, **kwargs)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """The same as `Tensor.from_dlpack`."""
    return Tensor.from_dlpack(ext_tensor)


def from_numpy(array: Any) -> Tensor:
    """The same as `Tensor.from_numpy`."""
    return Tensor.from_numpy(array)
