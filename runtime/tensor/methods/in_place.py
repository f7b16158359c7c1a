"""In-place updates. Each keeps the Tensor's shape and dtype, and returns the Tensor itself."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, overload

from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import TensorT
from msir.runtime.tensor.spelling import also_called, any_spelling


class InPlaceMethods(Generic[TensorT]):
    def add_(self, other: Any, *, alpha: Any = 1) -> TensorT:
        return implementations["add_"](self, other, alpha=alpha)

    def addmm_(self, mat1: TensorT, mat2: TensorT, *, beta: Any = 1, alpha: Any = 1) -> TensorT:
        return implementations["addmm_"](self, mat1, mat2, beta=beta, alpha=alpha)

    def assign_value(self, value: Any) -> TensorT:
        """Take the elements of `value` and, if it is a Tensor of another shape, its type too."""
        return implementations["assign_value"](self, value)

    def bernoulli_(self, p: Any = 0.5, *, generator: Any = None) -> TensorT:
        """Fill with ones of probability `p`, and zeros."""
        return implementations["bernoulli_"](self, p, generator=generator)

    def clamp_(self, min: Any = None, max: Any = None) -> TensorT:
        return implementations["clamp_"](self, min, max)

    def copy_(self, src: TensorT, non_blocking: bool = False) -> TensorT:
        """Assign `src`, broadcast to this shape."""
        return implementations["copy_"](self, src, non_blocking)

    def div_(self, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        return implementations["div_"](self, other, rounding_mode=rounding_mode)

    def erfinv_(self) -> TensorT:
        return implementations["erfinv_"](self)

    def exp_(self) -> TensorT:
        return implementations["exp_"](self)

    def exponential_(self, lambd: Any = 1, *, generator: Any = None) -> TensorT:
        """Fill with exponential samples of rate `lambd`."""
        return implementations["exponential_"](self, lambd, generator=generator)

    def fill_(self, value: Any) -> TensorT:
        return implementations["fill_"](self, value)

    def fill_diagonal_(self, fill_value: Any, wrap: bool = False) -> TensorT:
        return implementations["fill_diagonal_"](self, fill_value, wrap)

    def floor_(self) -> TensorT:
        return implementations["floor_"](self)

    def floor_divide_(self, other: Any) -> TensorT:
        return implementations["floor_divide_"](self, other)

    def index_add_(self, dim: int, index: TensorT, source: TensorT, *, alpha: Any = 1) -> TensorT:
        return implementations["index_add_"](self, dim, index, source, alpha=alpha)

    def index_copy_(self, dim: int, index: TensorT, tensor: TensorT) -> TensorT:
        return implementations["index_copy_"](self, dim, index, tensor)

    @any_spelling
    def index_fill_(self, axis: Any, index: TensorT, value: Any) -> TensorT:
        return implementations["index_fill_"](self, axis, index, value)

    def index_put_(self, indices: Any, values: TensorT, accumulate: bool = False) -> TensorT:
        return implementations["index_put_"](self, indices, values, accumulate)

    def log_(self) -> TensorT:
        return implementations["log_"](self)

    def masked_fill_(self, mask: TensorT, value: Any) -> TensorT:
        return implementations["masked_fill_"](self, mask, value)

    def masked_scatter_(self, mask: TensorT, source: TensorT) -> TensorT:
        return implementations["masked_scatter_"](self, mask, source)

    def mul_(self, other: Any) -> TensorT:
        return implementations["mul_"](self, other)

    def normal_(self, mean: Any = 0, std: Any = 1, *, generator: Any = None) -> TensorT:
        """Fill with normal samples."""
        return implementations["normal_"](self, mean, std, generator=generator)

    def put_(self, index: TensorT, source: TensorT, accumulate: bool = False) -> TensorT:
        """Write `source` at positions of the flattened Tensor."""
        return implementations["put_"](self, index, source, accumulate)

    def random_(self, from_: Any = 0, to: Any = None, *, generator: Any = None) -> TensorT:
        """Fill with whole numbers from [`from_`, `to`), by default up to the largest exact one."""
        return implementations["random_"](self, from_, to, generator=generator)

    def remainder_(self, other: Any) -> TensorT:
        return implementations["remainder_"](self, other)

    @any_spelling
    @also_called(src="value")
    def scatter_(
        self, axis: int, index: TensorT, src: Any, *, reduce: str | None = None
    ) -> TensorT:
        """With a `reduce` of "add" or "multiply", combine `src` with the old elements."""
        return implementations["scatter_"](self, axis, index, src, reduce=reduce)

    @overload
    def scatter_add_(self, indices: TensorT, updates: TensorT) -> TensorT: ...
    @overload
    def scatter_add_(self, dim: int, index: TensorT, src: TensorT) -> TensorT: ...
    def scatter_add_(self, *args: Any, **kwargs: Any) -> TensorT:
        return implementations["scatter_add_"](self, *args, **kwargs)

    def sigmoid_(self) -> TensorT:
        return implementations["sigmoid_"](self)

    def sign_(self) -> TensorT:
        return implementations["sign_"](self)

    def sub_(self, other: Any, *, alpha: Any = 1) -> TensorT:
        return implementations["sub_"](self, other, alpha=alpha)

    def tanh_(self) -> TensorT:
        return implementations["tanh_"](self)

    def uniform_(self, from_: Any = 0, to: Any = 1, *, generator: Any = None) -> TensorT:
        """Fill with uniform samples from [`from_`, `to`)."""
        return implementations["uniform_"](self, from_, to, generator=generator)

    def zero_(self) -> TensorT:
        return implementations["zero_"](self)
