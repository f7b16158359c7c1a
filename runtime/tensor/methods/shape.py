"""Methods that reshape, reorder, repeat or split."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, overload

from msir.runtime.binding import implementations
from msir.runtime.compat import Feature, entry, makes_views
from msir.runtime.tensor.methods import Axis, TensorT
from msir.runtime.tensor.spelling import also_called, any_spelling


class ShapeMethods(Generic[TensorT]):
    @makes_views
    def broadcast_to(self, shape: Any, *more: Any) -> TensorT:
        """An extent of -1 keeps the present extent."""
        return implementations["broadcast_to"](self, shape, *more)

    @makes_views
    @any_spelling
    def chunk(input, chunks: int, axis: int = 0) -> tuple[TensorT, ...]:
        """Split into at most `chunks` equal pieces, of which the last may be shorter."""
        return implementations["chunk"](input, chunks, axis)

    def dim(input_x) -> int:
        """The rank."""
        return implementations["dim"](input_x)

    @makes_views
    def dsplit(input, indices_or_sections: Any) -> tuple[TensorT, ...]:
        return implementations["dsplit"](input, indices_or_sections)

    @makes_views
    def expand(self, *size: Any) -> TensorT:
        """As `broadcast_to`."""
        return implementations["expand"](self, *size)

    @makes_views
    @also_called(other="x")
    def expand_as(input, other: TensorT) -> TensorT:
        return implementations["expand_as"](input, other)

    @makes_views
    def expand_dims(self, axis: int) -> TensorT:
        return implementations["expand_dims"](self, axis)

    @overload
    def flatten(self, order: str = "C", *, start_dim: int = 0, end_dim: int = -1) -> TensorT: ...
    @overload
    def flatten(self, start_dim: int, end_dim: int = -1) -> TensorT: ...
    @makes_views
    def flatten(self, *args: Any, **kwargs: Any) -> TensorT:
        """Merge the axes from `start_dim` to `end_dim` into one."""
        return implementations["flatten"](self, *args, **kwargs)

    @any_spelling
    def flip(input, dims: Any) -> TensorT:
        return implementations["flip"](input, dims)

    def fliplr(input) -> TensorT:
        return implementations["fliplr"](input)

    def flipud(input) -> TensorT:
        return implementations["flipud"](input)

    def fold(
        input,
        output_size: Any,
        kernel_size: Any,
        dilation: Any = 1,
        padding: Any = 0,
        stride: Any = 1,
    ) -> TensorT:
        """The transpose of `unfold`: overlapping cells add up."""
        return implementations["fold"](input, output_size, kernel_size, dilation, padding, stride)

    @makes_views
    def hsplit(input, indices_or_sections: Any) -> tuple[TensorT, ...]:
        return implementations["hsplit"](input, indices_or_sections)

    @makes_views
    def moveaxis(x, source: Any, destination: Any) -> TensorT:
        return implementations["moveaxis"](x, source, destination)

    @makes_views
    def movedim(x, source: Any, destination: Any) -> TensorT:
        return implementations["movedim"](x, source, destination)

    def ndimension(input_x) -> int:
        """The rank."""
        return implementations["ndimension"](input_x)

    def nelement(input) -> int:
        """The number of elements."""
        return implementations["nelement"](input)

    def numel(input) -> int:
        """The number of elements."""
        return implementations["numel"](input)

    @makes_views
    def permute(self, *axis: Any, dims: Any = None) -> TensorT:
        return implementations["permute"](self, *axis, dims=dims)

    @makes_views
    def ravel(input) -> TensorT:
        return implementations["ravel"](input)

    @any_spelling
    def repeat(self, *repeats: Any, axis: int | None = None) -> TensorT:
        """As `tile`. With `axis`, which older MindSpore versions take, as `repeat_interleave`."""
        return implementations["repeat"](self, *repeats, axis=axis)

    @any_spelling
    def repeat_interleave(
        input, repeats: Any, axis: int | None = None, *, output_size: int | None = None
    ) -> TensorT:
        """Repeat each slice in place. Given their `output_size`, the counts may vary at run time."""
        return implementations["repeat_interleave"](input, repeats, axis, output_size=output_size)

    @makes_views
    def reshape(self, *extents: Any, shape: Any = None) -> TensorT:
        """Takes the extents one by one, or as one sequence. One of them may be -1."""
        return implementations["reshape"](self, *extents, shape=shape)

    @makes_views
    def reshape_as(input, other: TensorT) -> TensorT:
        return implementations["reshape_as"](input, other)

    def resize(self, *new_shape: Any) -> TensorT:
        """The elements in row-major order, cut off or followed by zeros to fill `new_shape`."""
        return implementations["resize"](self, *new_shape)

    @any_spelling
    def reverse(x, axis: Any) -> TensorT:
        return implementations["reverse"](x, axis)

    @any_spelling
    def roll(input, shifts: Any, dims: Any = None) -> TensorT:
        return implementations["roll"](input, shifts, dims)

    @any_spelling
    def rot90(input, k: int, dims: Any) -> TensorT:
        return implementations["rot90"](input, k, dims)

    @makes_views
    @any_spelling
    @also_called(split_size="split_size_or_sections")
    def split(self, split_size: Any, axis: int = 0) -> tuple[TensorT, ...]:
        """Split into pieces of the size, or of each of the sizes, in `split_size`."""
        return implementations["split"](self, split_size, axis)

    @makes_views
    @any_spelling
    def squeeze(self, axis: Axis = None) -> TensorT:
        """As in MindSpore, a longer axis stays even if it is named."""
        return implementations["squeeze"](self, axis)

    def sum_to_size(self, *size: Any) -> TensorT:
        """Sum over the axes along which `size` broadcasts to this shape."""
        return implementations["sum_to_size"](self, *size)

    @makes_views
    def swapaxes(self, axis0: int, axis1: int) -> TensorT:
        return implementations["swapaxes"](self, axis0, axis1)

    @makes_views
    def swapdims(input, dim0: int, dim1: int) -> TensorT:
        return implementations["swapdims"](input, dim0, dim1)

    @makes_views
    def t(self) -> TensorT:
        """The transpose of a Tensor of rank 2 or less."""
        return implementations["t"](self)

    @makes_views
    @any_spelling
    def tensor_split(input, indices_or_sections: Any, axis: int = 0) -> tuple[TensorT, ...]:
        """Split at the listed positions, or into that many pieces whose sizes differ by at most 1."""
        return implementations["tensor_split"](input, indices_or_sections, axis)

    @also_called(reps="dims")
    def tile(self, *dims: Any, reps: Any = None) -> TensorT:
        return implementations["tile"](self, *dims, reps=reps)

    @overload
    def transpose(self, *axes: Any) -> TensorT: ...
    @overload
    def transpose(self, dim0: int, dim1: int) -> TensorT: ...
    @entry(Feature.VIEWS, Feature.EAGER_OVERLOADS)
    def transpose(self, *axes: Any, **named: int) -> TensorT:
        """Permute the axes, or reverse them. Two ints that cannot be a permutation are swapped.

        With `compat="mindspore"`, any two ints are swapped in eager mode.
        """
        return implementations["transpose"](self, *axes, **named)

    @makes_views
    @any_spelling
    def unbind(input, dim: int = 0) -> tuple[TensorT, ...]:
        return implementations["unbind"](input, dim)

    def unfold(
        input, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> TensorT:
        """Each window as a column: (N, C, H, W) to (N, C * window, positions)."""
        return implementations["unfold"](input, kernel_size, dilation, padding, stride)

    @makes_views
    @any_spelling
    def unsqueeze(input, dim: int) -> TensorT:
        return implementations["unsqueeze"](input, dim)

    @entry(Feature.VIEWS, Feature.SHARED_MEMORY)
    def view(self, *extents: Any, shape: Any = None) -> TensorT:
        """The same as `reshape` or, given a dtype, the same bytes read as that dtype."""
        return implementations["view"](self, *extents, shape=shape)

    @makes_views
    def view_as(input, other: TensorT) -> TensorT:
        return implementations["view_as"](input, other)

    @makes_views
    def vsplit(input, indices_or_sections: Any) -> tuple[TensorT, ...]:
        return implementations["vsplit"](input, indices_or_sections)
