"""Reading parts of a Tensor."""

import builtins
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.shapes import normal_axis
from msir.dialects.symbolic import identical
from msir.ops._renamed import also_named
from msir.runtime import compat
from msir.runtime.compat import makes_views
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions import dynamic, indexing
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.creation import as_shape, iota, ones, zeros
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.number import from_tensor
from msir.runtime.tensor import Tensor, control, overwrite, spec_of_tensor
from msir.runtime.tensor.dispatch import apply, evaluate
from msir.runtime.tensor.fusion import fused

__all__ = [
    "embedding", "gather", "gather_d", "gather_elements", "gather_nd", "index_select", "narrow",
    "reverse_sequence", "slice", "strided_slice", "take", "tensor_slice",
]  # fmt: skip

_ALL = builtins.slice(None)


def _positions(indices: Any) -> Tensor:
    positions = as_tensor(indices)
    if not positions.dtype.is_integer:
        raise TypeError(f"indices must be integers, got {positions.dtype}")
    return positions


@fused
def gather(input_params: Tensor, input_indices: Tensor, axis: Any, batch_dims: int = 0) -> Tensor:
    """The slices at `input_indices` along `axis`. The first `batch_dims` axes of the two pair up."""
    indices, axis = _positions(input_indices), normal_axis(as_shape(axis), input_params.ndim)
    if batch_dims:
        return apply(ge.GatherV2, input_params, indices, axis, batch_dims=batch_dims)
    return indexing.read(input_params, (*[_ALL] * axis, indices))


def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    return gather(input, _positions(index).flatten(), axis)


def take(input: Tensor, index: Tensor) -> Tensor:
    return gather(input.flatten(), index, 0)


def gather_nd(input_x: Tensor, indices: Tensor) -> Tensor:
    return apply(ge.GatherNd, input_x, indices)


def _element_rows(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """For each element of `index`, its own coordinates with its value in place of that on `axis`."""
    axis = normal_axis(axis, x.ndim)
    if index.ndim != x.ndim or any(
        index.shape[at] > x.shape[at] for at in range(x.ndim) if at != axis
    ):
        raise ValueError(
            f"an index of shape {index.shape} does not fit shape {x.shape} along axis {axis}"
        )
    columns = [iota(n).reshape((n, *[1] * (x.ndim - at - 1))) for at, n in enumerate(index.shape)]
    columns[axis] = indexing.checked(_positions(index), x.shape[axis], axis)
    return shapes.stack([column.broadcast_to(index.shape) for column in columns], -1)


@fused
def gather_elements(input: Tensor, dim: Any, index: Tensor) -> Tensor:
    """Along axis 0, `y[i, j] = input[index[i, j], j]`."""
    return gather_nd(input, _element_rows(input, int(dim), index))


def gather_d(x: Tensor, dim: Any, index: Tensor) -> Tensor:
    return gather_elements(x, dim, index)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """The rows of `weight`. Those longer than `max_norm` are first shortened, in `weight` itself."""
    if padding_idx is not None and not -weight.shape[0] <= padding_idx < weight.shape[0]:
        raise ValueError(f"padding_idx {padding_idx} is out of range for {weight.shape[0]} rows")
    if max_norm is None:
        return _looked_up(input, weight, padding_idx, scale_grad_by_freq)
    table = apply(ge.StopGradient, weight)
    rows = gather(table, input, 0)
    norms = (abs(rows) ** norm_type).sum(-1, None, True) ** (1 / norm_type)
    table[input] = f.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    # A straight-through estimator: the clipped values, with the gradient of the unclipped table.
    shortened = weight - apply(ge.StopGradient, weight) + table
    result = _looked_up(input, shortened, padding_idx, scale_grad_by_freq)
    overwrite(weight, table)
    return result


def _looked_up(
    indices: Tensor, table: Tensor, padding_idx: int | None, scale_grad_by_freq: bool
) -> Tensor:
    """The rows of `table`. The two options change only their gradient."""
    rows = gather(table, indices, 0)
    fixed = apply(ge.StopGradient, rows)
    if scale_grad_by_freq:
        places, each = indices[..., None] % table.shape[0], ones(indices.shape, t.I32)
        counts = apply(ge.TensorScatterAdd, zeros(table.shape[0], t.I32), places, each)
        rows = fixed + (rows - fixed) / counts[indices][..., None]
    if padding_idx is not None:
        rows = f.where(indices[..., None] == padding_idx % table.shape[0], fixed, rows)
    return rows


@makes_views
def narrow(input: Tensor, axis: int, start: Any, length: Any) -> Tensor:
    """`length` slices from `start`, which may both vary at run time."""
    axis = normal_axis(axis, input.ndim)
    extent, start = input.shape[axis], as_tensor(start, t.I64).reshape(())
    length = dynamic.bounded_extent(length, extent, "the length")
    first = f.where(start < 0, start + extent, start)
    message = "{0} slices from {1} do not fit axis {2} of shape {3}"
    fits = (first >= 0) & (first + length <= extent) & (as_tensor(length) >= 0)
    control.check(fits, ValueError, message, length, start, axis, input.shape)
    known = from_tensor(first)
    part = builtins.slice(known, known + length) if isinstance(known, int) else first + iota(length)
    return indexing.read(input, (*[_ALL] * axis, part))


@makes_views
def slice(input_x: Tensor, begin: Any, size: Any) -> Tensor:
    """A size of -1 reaches to the end."""
    sizes = as_shape(size)
    if not len(begin) == len(sizes) == input_x.ndim:
        raise ValueError(
            f"slice needs a beginning and a size for each axis of shape {input_x.shape}"
        )
    x = +input_x
    for axis, (start, length) in enumerate(zip(begin, sizes)):
        x = narrow(x, axis, start, x.shape[axis] - start if identical(length, -1) else length)
    return x


tensor_slice = also_named(slice, input="input_x")


@makes_views
def strided_slice(
    input_x: Tensor,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    masks = {
        "begin_mask": begin_mask,
        "end_mask": end_mask,
        "ellipsis_mask": ellipsis_mask,
        "new_axis_mask": new_axis_mask,
        "shrink_axis_mask": shrink_axis_mask,
    }
    node = ge.Node.of(ge.StridedSlice, (input_x, *map(as_shape, (begin, end, strides))), masks)
    if not compat.holds(compat.Feature.VIEWS):
        return evaluate(node)[0]
    node.map(spec_of_tensor).infer()
    return indexing.take(input_x, ge.StridedSlice.selection(node, input_x.shape))


def reverse_sequence(x: Tensor, seq_lengths: Tensor, seq_dim: int, batch_dim: int = 0) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of sample `i`."""

    def along(values: Tensor, axis: int) -> Tensor:
        return values.reshape((values.size, *[1] * (x.ndim - normal_axis(axis, x.ndim) - 1)))

    steps, lengths = along(iota(x.shape[seq_dim]), seq_dim), along(seq_lengths, batch_dim)
    sources = f.where(steps < lengths, lengths - 1 - steps, steps)
    return gather_elements(x, seq_dim, sources.broadcast_to(x.shape))
