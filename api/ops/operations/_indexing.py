"""Primitives that read or write parts of a Tensor."""

from collections.abc import Callable
from typing import Any

from msir.ops import function as ops
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = [
    "Gather", "GatherD", "GatherNd", "GatherV2", "IndexAdd", "IndexFill", "MaskedSelect", "NonZero",
    "ReverseSequence", "ScatterAdd", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul",
    "ScatterNd", "ScatterNdAdd", "ScatterNdDiv", "ScatterNdMax", "ScatterNdMin", "ScatterNdMul",
    "ScatterNdSub", "ScatterNdUpdate", "ScatterSub", "ScatterUpdate", "Slice", "StridedSlice",
    "TensorScatterAdd", "TensorScatterDiv", "TensorScatterElements", "TensorScatterMax",
    "TensorScatterMin", "TensorScatterMul", "TensorScatterSub", "TensorScatterUpdate", "Unique",
    "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd", "UnsortedSegmentSum",
]  # fmt: skip

GatherD = plain("GatherD", ops.gather_d)
GatherNd = plain("GatherNd", ops.gather_nd)
GatherV2 = plain("GatherV2", ops.gather)
Slice = plain("Slice", ops.slice, "input begin size")
ScatterNd = plain("ScatterNd", ops.scatter_nd)
MaskedSelect = plain("MaskedSelect", ops.masked_select)
NonZero = plain("NonZero", ops.nonzero)
Unique = plain("Unique", ops.unique)
IndexFill = plain("IndexFill", ops.index_fill)
TensorScatterUpdate = plain("TensorScatterUpdate", ops.tensor_scatter_update)
TensorScatterAdd = plain("TensorScatterAdd", ops.tensor_scatter_add)
TensorScatterSub = plain("TensorScatterSub", ops.tensor_scatter_sub)
TensorScatterMul = plain("TensorScatterMul", ops.tensor_scatter_mul)
TensorScatterDiv = plain("TensorScatterDiv", ops.tensor_scatter_div)
TensorScatterMax = plain("TensorScatterMax", ops.tensor_scatter_max)
TensorScatterMin = plain("TensorScatterMin", ops.tensor_scatter_min)
UnsortedSegmentSum = plain("UnsortedSegmentSum", ops.unsorted_segment_sum)
UnsortedSegmentProd = plain("UnsortedSegmentProd", ops.unsorted_segment_prod)
UnsortedSegmentMax = plain("UnsortedSegmentMax", ops.unsorted_segment_max)
UnsortedSegmentMin = plain("UnsortedSegmentMin", ops.unsorted_segment_min)


class Gather(Primitive):
    def __init__(self, batch_dims: int = 0) -> None:
        self.batch_dims = batch_dims

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: Any) -> Tensor:
        return ops.gather(input_params, input_indices, axis, self.batch_dims)


class StridedSlice(Primitive):
    def __init__(
        self,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> None:
        self.begin_mask = begin_mask
        self.end_mask = end_mask
        self.ellipsis_mask = ellipsis_mask
        self.new_axis_mask = new_axis_mask
        self.shrink_axis_mask = shrink_axis_mask

    def __call__(self, input_x: Tensor, begin: Any, end: Any, strides: Any) -> Tensor:
        return ops.strided_slice(
            input_x,
            begin,
            end,
            strides,
            self.begin_mask,
            self.end_mask,
            self.ellipsis_mask,
            self.new_axis_mask,
            self.shrink_axis_mask,
        )


class ReverseSequence(Primitive):
    def __init__(self, seq_dim: int, batch_dim: int = 0) -> None:
        self.seq_dim, self.batch_dim = seq_dim, batch_dim

    def __call__(self, x: Tensor, seq_lengths: Tensor) -> Tensor:
        return ops.reverse_sequence(x, seq_lengths, self.seq_dim, self.batch_dim)


class TensorScatterElements(Primitive):
    def __init__(self, axis: int = 0, reduction: str = "none") -> None:
        self.axis, self.reduction = axis, reduction

    def __call__(self, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return ops.tensor_scatter_elements(data, indices, updates, self.axis, self.reduction)


class IndexAdd(Primitive):
    def __init__(self, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> None:
        self.axis, self.use_lock, self.check_index_bound = axis, use_lock, check_index_bound

    def __call__(self, x: Tensor, indices: Tensor, y: Tensor) -> Tensor:
        return ops.index_add(x, indices, y, self.axis, self.use_lock, self.check_index_bound)


class _Scatter(Primitive):
    """Updates its first input. Updates never race, whatever `use_locking` says."""

    __call__: Callable[..., Tensor]

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking


class _Update(_Scatter):
    def __init__(self, use_locking: bool = True) -> None:
        super().__init__(use_locking)


class ScatterUpdate(_Update):
    __call__ = staticmethod(ops.scatter_update)


class ScatterAdd(_Scatter):
    __call__ = staticmethod(ops.scatter_add)


class ScatterSub(_Scatter):
    __call__ = staticmethod(ops.scatter_sub)


class ScatterMul(_Scatter):
    __call__ = staticmethod(ops.scatter_mul)


class ScatterDiv(_Scatter):
    __call__ = staticmethod(ops.scatter_div)


class ScatterMax(_Scatter):
    __call__ = staticmethod(ops.scatter_max)


class ScatterMin(_Scatter):
    __call__ = staticmethod(ops.scatter_min)


class ScatterNdUpdate(_Update):
    __call__ = staticmethod(ops.scatter_nd_update)


class ScatterNdAdd(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_add)


class ScatterNdSub(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_sub)


class ScatterNdMul(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_mul)


class ScatterNdDiv(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_div)


class ScatterNdMax(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_max)


class ScatterNdMin(_Scatter):
    __call__ = staticmethod(ops.scatter_nd_min)
