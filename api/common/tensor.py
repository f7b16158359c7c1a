"""Dense and sparse Tensors."""

from typing import Any

from msir.common._names import Unsupported
from msir.runtime.compat import makes_views, shares_memory
from msir.runtime.sparse import COOTensor, CSRTensor
from msir.runtime.tensor import Tensor

__all__ = ["COOTensor", "CSRTensor", "RowTensor", "Tensor", "from_dlpack", "from_numpy", "tensor"]


class RowTensor(Unsupported):
    advice = "every gradient is a dense Tensor"


@makes_views
def tensor(input_data: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """The same as calling `Tensor`."""
    made = Tensor(input_data, dtype, *args, **kwargs)
    return (
        +input_data if isinstance(input_data, Tensor) and made.dtype is input_data.dtype else made
    )


@shares_memory
def from_dlpack(ext_tensor: Any) -> Tensor:
    """The same as `Tensor.from_dlpack`."""
    return Tensor.from_dlpack(ext_tensor)


@shares_memory
def from_numpy(array: Any) -> Tensor:
    """The same as `Tensor.from_numpy`."""
    return Tensor.from_numpy(array)
