"""Writing to parts of a Tensor. `tensor_scatter_*` give a new one, and `scatter_*` update theirs."""

from collections.abc import Callable
from typing import Any

from msir.dialects import ge
from msir.dialects.ge.shapes import normal_axis
from msir.ops.function._elementwise import truncate_div
from msir.ops.function._indexing import _element_rows
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import as_new_shape, full, zeros
from msir.runtime.functions.promotion import as_tensor, largest_finite
from msir.runtime.operators.gathering import scatter_by_scan
from msir.runtime.tensor import Tensor, overwrite, spec_of_tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = [
    "index_add", "index_fill", "scatter", "scatter_add", "scatter_div", "scatter_max",
    "scatter_min", "scatter_mul", "scatter_nd", "scatter_nd_add", "scatter_nd_div",
    "scatter_nd_max", "scatter_nd_min", "scatter_nd_mul", "scatter_nd_sub", "scatter_nd_update",
    "scatter_sub", "scatter_update", "select_scatter", "slice_scatter", "tensor_scatter_add",
    "tensor_scatter_div", "tensor_scatter_elements", "tensor_scatter_max", "tensor_scatter_min",
    "tensor_scatter_mul", "tensor_scatter_sub", "tensor_scatter_update", "unsorted_segment_max",
    "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sum",
]  # fmt: skip

_Scatter = Callable[[Tensor, Tensor, Tensor], Tensor]


def tensor_scatter_update(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Each row of `indices` addresses a part. Of equal rows the last wins."""
    return apply(ge.TensorScatterUpdate, input_x, indices, as_tensor(updates, input_x.dtype))


def tensor_scatter_add(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return apply(ge.TensorScatterAdd, input_x, indices, as_tensor(updates, input_x.dtype))


def tensor_scatter_sub(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return tensor_scatter_add(input_x, indices, 0 - updates)


def _scatter_with(
    combine: f.Binary, x: Tensor, indices: Tensor, updates: Tensor, finish: f.Binary | None = None
) -> Tensor:
    ge.TensorScatterUpdate.infer(
        spec_of_tensor(x), spec_of_tensor(indices), spec_of_tensor(updates)
    )
    return scatter_by_scan(combine, x, indices, updates.astype(x.dtype), finish)


@fused
def tensor_scatter_mul(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scatter_with(f.mul, input_x, indices, updates)


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.dtype.is_inexact else truncate_div(x, y)


def tensor_scatter_div(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scatter_with(f.mul, input_x, indices, updates, _quotient)


def tensor_scatter_max(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return apply(ge.ScatterMaximum, input_x, indices, as_tensor(updates, input_x.dtype))


def tensor_scatter_min(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return apply(ge.ScatterMinimum, input_x, indices, as_tensor(updates, input_x.dtype))


@fused
def tensor_scatter_elements(
    input_x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """The inverse of `gather_elements`."""
    scatters = {"none": tensor_scatter_update, "add": tensor_scatter_add, "mul": tensor_scatter_mul}
    if reduction not in scatters:
        raise ValueError(f"reduction must be 'none', 'add' or 'mul', got {reduction!r}")
    return scatters[reduction](input_x, _element_rows(input_x, axis, indices), updates)


def scatter(input: Tensor, axis: int, index: Tensor, src: Any) -> Tensor:
    values = as_tensor(src, input.dtype)
    if values.ndim:
        values = values[tuple(map(slice, index.shape))]
    else:
        values = values.broadcast_to(index.shape)
    return tensor_scatter_elements(input, index, values, axis)


def scatter_nd(indices: Tensor, updates: Tensor, shape: Any) -> Tensor:
    return tensor_scatter_add(zeros(shape, updates.dtype), indices, updates)


def _by_rows(scatter: _Scatter) -> Callable[..., Tensor]:
    def update(
        input_x: Tensor, indices: Tensor, updates: Tensor, use_locking: bool = False
    ) -> Tensor:
        overwrite(input_x, scatter(input_x, indices, updates))
        return input_x

    return update


def _by_first_axis(scatter: _Scatter) -> _Scatter:
    def update(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return _by_rows(scatter)(input_x, indices[..., None], updates)

    return update


scatter_nd_update = _by_rows(tensor_scatter_update)
scatter_nd_add = _by_rows(tensor_scatter_add)
scatter_nd_sub = _by_rows(tensor_scatter_sub)
scatter_nd_mul = _by_rows(tensor_scatter_mul)
scatter_nd_div = _by_rows(tensor_scatter_div)
scatter_nd_max = _by_rows(tensor_scatter_max)
scatter_nd_min = _by_rows(tensor_scatter_min)

scatter_update = _by_first_axis(tensor_scatter_update)
scatter_add = _by_first_axis(tensor_scatter_add)
scatter_sub = _by_first_axis(tensor_scatter_sub)
scatter_mul = _by_first_axis(tensor_scatter_mul)
scatter_div = _by_first_axis(tensor_scatter_div)
scatter_max = _by_first_axis(tensor_scatter_max)
scatter_min = _by_first_axis(tensor_scatter_min)


def index_add(
    x: Tensor,
    indices: Tensor,
    y: Tensor,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:
    """Add `y` to slices of `x` itself. Without `check_index_bound`, other indices are skipped."""
    slices, target = y.swapaxes(0, axis), x.swapaxes(0, axis)
    if not check_index_bound:
        inside = (indices >= 0) & (indices < target.shape[0])
        indices = f.where(inside, indices, 0)
        slices = f.where(inside.reshape((inside.size, *[1] * (y.ndim - 1))), slices, 0)
    overwrite(x, tensor_scatter_add(target, indices[:, None], slices).swapaxes(0, axis))
    return x


def _replaced(x: Tensor, axis: int, part: Any, value: Any) -> Tensor:
    result = x.copy()
    result[(*[slice(None)] * normal_axis(axis, x.ndim), part)] = value
    return result


def index_fill(x: Tensor, axis: Any, index: Tensor, value: Any) -> Tensor:
    return _replaced(x, int(axis), index, value)


def select_scatter(input: Tensor, src: Tensor, axis: int, index: Any) -> Tensor:
    return _replaced(input, axis, index, src)


def slice_scatter(
    input: Tensor,
    src: Tensor,
    axis: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    return _replaced(input, axis, slice(start, end, step), src)


def _segments(
    scatter: _Scatter, x: Tensor, segment_ids: Tensor, num_segments: Any, empty: Any
) -> Tensor:
    """Negative ids are dropped: they go to a spare segment in front."""
    (count,) = as_new_shape(num_segments)
    totals = full((count + 1, *x.shape[segment_ids.ndim :]), empty, x.dtype)
    return scatter(totals, f.maximum(segment_ids + 1, 0)[..., None], x)[1:]


def _finite_limits(x: Tensor) -> tuple[Any, Any]:
    if not x.dtype.is_float:
        return x.dtype.limits
    largest = largest_finite(x.dtype)
    return -largest, largest


@fused
def unsorted_segment_sum(input_x: Tensor, segment_ids: Tensor, num_segments: Any) -> Tensor:
    return _segments(tensor_scatter_add, input_x, segment_ids, num_segments, 0)


def unsorted_segment_prod(x: Tensor, segment_ids: Tensor, num_segments: Any) -> Tensor:
    return _segments(tensor_scatter_mul, x, segment_ids, num_segments, 1)


@fused
def unsorted_segment_max(x: Tensor, segment_ids: Tensor, num_segments: Any) -> Tensor:
    return _segments(tensor_scatter_max, x, segment_ids, num_segments, _finite_limits(x)[0])


@fused
def unsorted_segment_min(x: Tensor, segment_ids: Tensor, num_segments: Any) -> Tensor:
    return _segments(tensor_scatter_min, x, segment_ids, num_segments, _finite_limits(x)[1])
