"""Sorting and searching."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import reduced
from msir.dialects.symbolic import is_static
from msir.lowering.importers.torch.table import Scalar, at_least_vector, axis_in, promoted, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import zeros
from msir.runtime.functions.dynamic import bounded_extent
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import Tensors, while_loop
from msir.runtime.tensor.dispatch import apply, apply_all


def _keys(x: Tensor) -> Tensor:
    return at_least_vector(x.astype(t.U8) if x.dtype is t.BOOL else x)


@rule("sort sort.stable")
def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensors:
    """The sort is stable even where that is not asked for."""
    found = apply_all(ge.Sort, _keys(x), axis=axis_in(x, dim), descending=descending, stable=True)
    return [y.reshape(x.shape) for y in found]


@rule("argsort argsort.stable")
def argsort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    return sort(x, dim, descending)[1]


@rule("topk")
def top_k(
    x: Tensor, k: Scalar, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Tensors:
    """The result is in order even where `sorted` would allow any."""
    if not x.ndim:
        return sort(x)
    count = bounded_extent(k, x.shape[dim], "k")
    return apply_all(ge.TopKV2, _keys(x), count, dim=dim, largest=largest)


@rule("searchsorted.Tensor searchsorted.Scalar")
def search_sorted(
    table: Tensor,
    values: Scalar,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    table = table if sorter is None else apply(ge.GatherElements, table, sorter, dim=-1)
    (table, wanted), extent = promoted(table, values), table.shape[-1]

    def bisect(state: Tensors) -> Tensors:
        """The answer lies from `found` to `found + width`."""
        found, width = state
        further = found + (width + 1) // 2
        if table.ndim == 1:
            entry = table[further - 1]
        else:
            entry = apply(ge.GatherElements, table, further - 1, dim=-1)
        is_beyond = entry > wanted if right or side == "right" else entry >= wanted
        return f.where(is_beyond, found, further), width // 2

    state: Tensors = zeros(wanted.shape, t.I64), as_tensor(extent)
    if not is_static((extent,)):
        return while_loop(lambda state: state[1] > 0, bisect, state)[0]
    for _ in range(extent.bit_length()):
        state = bisect(state)
    return state[0]


@rule("bucketize.Tensor")
def bucketize(x: Tensor, edges: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    return search_sorted(edges, x, right=right)


def _at_rank(x: Tensor, dim: int, rank: Scalar, keepdim: bool) -> Tensors:
    """The element at `rank` in ascending order, and its position."""
    if not x.ndim:
        return sort(x)
    axis = axis_in(x, dim)
    ranks = as_tensor(rank).broadcast_to(reduced(x.shape, (axis,), True))
    picked = (apply(ge.GatherElements, y, ranks, dim=axis) for y in sort(x, axis))
    return [y.reshape(reduced(x.shape, (axis,), keepdim)) for y in picked]


@rule("kthvalue")
def kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Tensors:
    return _at_rank(x, dim, k - 1, keepdim)


@rule("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> Tensors:
    """The lower of two middle values, or else the first NaN. NaNs are sorted last."""
    extent, numbers = at_least_vector(x).shape[dim], (x == x).sum(dim, keepdims=True)
    return _at_rank(x, dim, f.where(numbers == extent, (extent - 1) // 2, numbers), keepdim)


@rule("median")
def overall_median(x: Tensor) -> Tensor:
    return median(x.reshape((x.size,)), 0)[0]
