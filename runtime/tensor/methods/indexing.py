"""Gathering, scattering, searching and sorting."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, overload

from msir.runtime.binding import implementations
from msir.runtime.compat import makes_views
from msir.runtime.tensor.methods import TensorT
from msir.runtime.tensor.spelling import also_called, any_spelling


class IndexingMethods(Generic[TensorT]):
    @any_spelling
    def argsort(input, axis: int = -1, descending: bool = False, stable: bool = False) -> TensorT:
        return implementations["argsort"](input, axis, descending, stable)

    def argwhere(input) -> TensorT:
        return implementations["argwhere"](input)

    @overload
    def gather(self, input_indices: TensorT, axis: Any, batch_dims: int = 0) -> TensorT: ...
    @overload
    def gather(self, dim: int, index: TensorT) -> TensorT: ...
    def gather(self, *args: Any, **kwargs: Any) -> TensorT:
        """Gather slices along `axis` as `ops.gather`, or elements along `dim` as `ops.gather_elements`."""
        return implementations["gather"](self, *args, **kwargs)

    @any_spelling
    def gather_elements(input, dim: Any, index: TensorT) -> TensorT:
        """Along axis 0, `y[i, j] = input[index[i, j], j]`."""
        return implementations["gather_elements"](input, dim, index)

    def gather_nd(input_x, indices: TensorT) -> TensorT:
        return implementations["gather_nd"](input_x, indices)

    @overload
    def index_add(
        self,
        indices: TensorT,
        y: TensorT,
        axis: int,
        use_lock: bool = True,
        check_index_bound: bool = True,
    ) -> TensorT: ...
    @overload
    def index_add(
        self, dim: int, index: TensorT, source: TensorT, *, alpha: Any = 1
    ) -> TensorT: ...
    def index_add(self, *args: Any, **kwargs: Any) -> TensorT:
        """Add slices: as `ops.index_add` to this Tensor itself, or along `dim` to a copy."""
        return implementations["index_add"](self, *args, **kwargs)

    @any_spelling
    def index_fill(x, axis: Any, index: TensorT, value: Any) -> TensorT:
        return implementations["index_fill"](x, axis, index, value)

    def index_put(self, indices: Any, values: TensorT, accumulate: bool = False) -> TensorT:
        """A copy with `values` written, or added, at `indices`, which has a Tensor for each axis."""
        return implementations["index_put"](self, indices, values, accumulate)

    @any_spelling
    def index_select(input, axis: int, index: TensorT) -> TensorT:
        return implementations["index_select"](input, axis, index)

    def kthvalue(self, k: int, dim: int = -1, keepdim: bool = False) -> tuple[TensorT, TensorT]:
        """The `k`th smallest values, counting from 1, and their positions."""
        return implementations["kthvalue"](self, k, dim, keepdim)

    def masked_fill(input_x, mask: TensorT, value: Any) -> TensorT:
        return implementations["masked_fill"](input_x, mask, value)

    def masked_scatter(self, mask: TensorT, source: TensorT) -> TensorT:
        """A copy in which the places that `mask` selects take the elements of `source` in turn."""
        return implementations["masked_scatter"](self, mask, source)

    def masked_select(input, mask: TensorT) -> TensorT:
        return implementations["masked_select"](input, mask)

    def msort(self) -> TensorT:
        """The values, sorted along the first axis."""
        return implementations["msort"](self)

    def multinomial(
        input, num_samples: int, replacement: bool = True, seed: int | None = None
    ) -> TensorT:
        """Draw positions along the last axis, in proportion to its weights."""
        return implementations["multinomial"](input, num_samples, replacement, seed)

    @makes_views
    @any_spelling
    def narrow(input, axis: int, start: Any, length: int) -> TensorT:
        """`length` slices from `start`, which may vary at run time."""
        return implementations["narrow"](input, axis, start, length)

    def nonzero(input, *, as_tuple: bool = False) -> Any:
        return implementations["nonzero"](input, as_tuple=as_tuple)

    def reverse_sequence(x, seq_lengths: TensorT, seq_dim: int = 0, batch_dim: int = 0) -> TensorT:
        """Reverse the first `seq_lengths[i]` steps of sample `i`."""
        return implementations["reverse_sequence"](x, seq_lengths, seq_dim, batch_dim)

    @any_spelling
    def scatter(input, axis: int, index: TensorT, src: Any) -> TensorT:
        return implementations["scatter"](input, axis, index, src)

    @overload
    def scatter_add(self, indices: TensorT, updates: TensorT) -> TensorT: ...
    @overload
    def scatter_add(self, dim: int, index: TensorT, src: TensorT) -> TensorT: ...
    def scatter_add(self, *args: Any, **kwargs: Any) -> TensorT:
        """Add slices at `indices`, or add elements along `dim`."""
        return implementations["scatter_add"](self, *args, **kwargs)

    def scatter_div(input_x, indices: TensorT, updates: TensorT) -> TensorT:
        return implementations["scatter_div"](input_x, indices, updates)

    def scatter_max(input_x, indices: TensorT, updates: TensorT) -> TensorT:
        return implementations["scatter_max"](input_x, indices, updates)

    def scatter_min(input_x, indices: TensorT, updates: TensorT) -> TensorT:
        return implementations["scatter_min"](input_x, indices, updates)

    def scatter_mul(input_x, indices: TensorT, updates: TensorT) -> TensorT:
        return implementations["scatter_mul"](input_x, indices, updates)

    def scatter_sub(input_x, indices: TensorT, updates: TensorT) -> TensorT:
        return implementations["scatter_sub"](input_x, indices, updates)

    def searchsorted(self, v: Any, side: str = "left", sorter: TensorT | None = None) -> TensorT:
        """The int32 positions at which to insert `v` to keep this Tensor sorted."""
        return implementations["searchsorted"](self, v, side, sorter)

    @overload
    def select(self, condition: TensorT, y: Any) -> TensorT: ...
    @overload
    def select(self, dim: int, index: Any) -> TensorT: ...
    @makes_views
    def select(self, *args: Any, **kwargs: Any) -> TensorT:
        """Choose between this Tensor and `y` by `condition`, or take one slice along `dim`."""
        return implementations["select"](self, *args, **kwargs)

    @any_spelling
    def select_scatter(input, src: TensorT, axis: int, index: Any) -> TensorT:
        return implementations["select_scatter"](input, src, axis, index)

    @any_spelling
    def slice_scatter(
        input,
        src: TensorT,
        axis: int = 0,
        start: int | None = None,
        end: int | None = None,
        step: int = 1,
    ) -> TensorT:
        return implementations["slice_scatter"](input, src, axis, start, end, step)

    @any_spelling
    def sort(
        input_x, axis: int = -1, descending: bool = False, stable: bool = False
    ) -> tuple[TensorT, TensorT]:
        """The values and their int32 positions. Equal values always keep their order."""
        return implementations["sort"](input_x, axis, descending, stable)

    @any_spelling
    @also_called(indices="index")
    def take(self, indices: Any, axis: int | None = None, mode: str = "clip") -> TensorT:
        """`mode` says how an index out of range is handled: "clip", "wrap" or "raise"."""
        return implementations["take"](self, indices, axis, mode)

    def top_k(input_x, k: Any, sorted: bool = True) -> tuple[TensorT, TensorT]:
        """The `k` largest values along the last axis, and their indices."""
        return implementations["top_k"](input_x, k, sorted)

    @any_spelling
    def topk(
        input, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True
    ) -> tuple[TensorT, TensorT]:
        """The `k` largest or smallest values and their indices, always in order."""
        return implementations["topk"](input, k, dim, largest, sorted)

    def unique(
        self,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct elements or slices, always in order."""
        return implementations["unique"](self, sorted, return_inverse, return_counts, dim)

    def unique_consecutive(
        self, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> Any:
        return implementations["unique_consecutive"](self, return_inverse, return_counts, dim)

    def unsorted_segment_max(x, segment_ids: TensorT, num_segments: Any) -> TensorT:
        return implementations["unsorted_segment_max"](x, segment_ids, num_segments)

    def unsorted_segment_min(x, segment_ids: TensorT, num_segments: Any) -> TensorT:
        return implementations["unsorted_segment_min"](x, segment_ids, num_segments)

    def unsorted_segment_prod(x, segment_ids: TensorT, num_segments: Any) -> TensorT:
        return implementations["unsorted_segment_prod"](x, segment_ids, num_segments)

    def where(self, condition: TensorT, y: Any) -> TensorT:
        """This Tensor where `condition` holds, and `y` elsewhere."""
        return implementations["where"](self, condition, y)
