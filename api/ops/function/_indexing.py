"""Reading and replacing parts of a Tensor."""

from msir.dialects import ge
from msir.dialects.ge.shapes import normal_axis
from msir.runtime.dispatch import apply
from msir.runtime.functions import indexing
from msir.runtime.functions.creation import as_tensor
from msir.runtime.tensor import Tensor

__all__ = ["gather", "tensor_scatter_add"]


def gather(input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
    """The slices at `input_indices` along `axis`."""
    indices = as_tensor(input_indices)
    if not indices.dtype.is_integer:
        raise TypeError(f"gather needs integer indices, got {indices.dtype}")
    return indexing.read(
        input_params, (*[slice(None)] * normal_axis(axis, input_params.ndim), indices)
    )


def tensor_scatter_add(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return apply(ge.TensorScatterAdd, input_x, indices, updates)
