"""Primitives that read or write parts of a Tensor."""

from collections.abc import Callable
from math import prod
from typing import Any

from msir.ops import function as ops
from msir.ops._selecting import fill_diagonal
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.functions.creation import as_shape
from msir.runtime.tensor import Tensor

__all__ = [
    "DiagPart", "EmbeddingLookup", "FillDiagonal", "Gather", "GatherD", "GatherNd", "GatherV2",
    "InTopK", "IndexAdd", "IndexFill", "InplaceAdd", "MaskedSelect", "NonZero", "ReverseSequence",
    "ScatterAdd", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul", "ScatterNd",
    "ScatterNdAdd", "ScatterNdDiv", "ScatterNdMax", "ScatterNdMin", "ScatterNdMul", "ScatterNdSub",
    "ScatterNdUpdate", "ScatterSub", "ScatterUpdate", "Slice", "SparseGatherV2", "StridedSlice",
    "TensorScatterAdd", "TensorScatterDiv", "TensorScatterElements", "TensorScatterMax",
    "TensorScatterMin", "TensorScatterMul", "TensorScatterSub", "TensorScatterUpdate", "Unique",
    "UniqueConsecutive", "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd",
    "UnsortedSegmentSum",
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


def _looked_up(input_params: Tensor, input_indices: Tensor, offset: int) -> Tensor:
    """The rows at `input_indices - offset`, and zeros for those outside the table."""
    rows = input_indices - offset
    is_known = (rows >= 0) & (rows < input_params.shape[0])
    found = ops.gather(input_params, ops.where(is_known, rows, 0), 0)
    return ops.where(is_known.reshape(rows.shape + (1,) * (input_params.ndim - 1)), found, 0)


def _diagonal_part(input_x: Tensor) -> Tensor:
    """`y[i, j] = x[i, j, i, j]`, for any number of axes."""
    shape = input_x.shape[: input_x.ndim // 2]
    if not shape or input_x.shape != shape * 2:
        raise ValueError(f"DiagPart needs a shape whose halves are equal, got {input_x.shape}")
    return ops.diagonal(input_x.reshape(prod(shape), prod(shape))).reshape(shape)


DiagPart = plain("DiagPart", _diagonal_part)
EmbeddingLookup = plain("EmbeddingLookup", _looked_up)
SparseGatherV2 = plain("SparseGatherV2", ops.gather, "input_params input_indices axis")


class FillDiagonal(Primitive):
    """With `wrap`, the diagonal of a tall matrix starts again after one row's gap."""

    def __init__(self, fill_value: float, wrap: bool = False) -> None:
        self.fill_value, self.wrap = fill_value, wrap

    def __call__(self, input_x: Tensor) -> Tensor:
        return fill_diagonal(input_x, self.fill_value, self.wrap)


class InplaceAdd(Primitive):
    """A copy of `x`, with `input_v` added to its rows `indices`."""

    def __init__(self, indices: Any) -> None:
        self.indices = as_shape(indices)

    def __call__(self, x: Tensor, input_v: Tensor) -> Tensor:
        return ops.tensor_scatter_add(x, ops.tuple_to_array(self.indices)[:, None], input_v)


class InTopK(Primitive):
    def __init__(self, k: int) -> None:
        self.k = k

    def __call__(self, x1: Tensor, x2: Tensor) -> Tensor:
        return ops.intopk(x1, x2, self.k)


class UniqueConsecutive(Primitive):
    """Always gives three results. Those that were not asked for are empty."""

    def __init__(
        self, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> None:
        self.return_inverse, self.return_counts, self.dim = return_inverse, return_counts, dim

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, runs, counts = ops.unique_consecutive(x, True, True, self.dim)
        empty = counts[:0]
        return (
            values,
            runs if self.return_inverse else empty,
            counts if self.return_counts else empty,
        )
