"""In-place updates. Each keeps the Tensor's shape and dtype, and returns the Tensor itself."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, overload

from msir.runtime.binding import implementations
from msir.runtime.tensor.methods import TensorT
from msir.runtime.tensor.spelling import any_spelling


class InPlaceMethods(Generic[TensorT]):
    def add_(self, other: Any, *, alpha: Any = 1) -> TensorT:
        return implementations["add_"](self, other, alpha=alpha)

    def assign_value(self, value: Any) -> TensorT:
        return implementations["assign_value"](self, value)

    def clamp_(self, min: Any = None, max: Any = None) -> TensorT:
        return implementations["clamp_"](self, min, max)

    def copy_(self, src: TensorT, non_blocking: bool = False) -> TensorT:
        """Assign `src`, broadcast to this shape."""
        return implementations["copy_"](self, src, non_blocking)

    def div_(self, other: Any, *, rounding_mode: str | None = None) -> TensorT:
        return implementations["div_"](self, other, rounding_mode=rounding_mode)

    def exp_(self) -> TensorT:
        return implementations["exp_"](self)

    def fill_(self, value: Any) -> TensorT:
        return implementations["fill_"](self, value)

    def floor_(self) -> TensorT:
        return implementations["floor_"](self)

    def floor_divide_(self, other: Any) -> TensorT:
        return implementations["floor_divide_"](self, other)

    def log_(self) -> TensorT:
        return implementations["log_"](self)

    def masked_fill_(self, mask: TensorT, value: Any) -> TensorT:
        return implementations["masked_fill_"](self, mask, value)

    def mul_(self, other: Any) -> TensorT:
        return implementations["mul_"](self, other)

    def normal_(self, mean: Any = 0, std: Any = 1) -> TensorT:
        """Fill with normal samples."""
        return implementations["normal_"](self, mean, std)

    def remainder_(self, other: Any) -> TensorT:
        return implementations["remainder_"](self, other)

    @any_spelling
    def scatter_(self, axis: int, index: TensorT, src: Any) -> TensorT:
        return implementations["scatter_"](self, axis, index, src)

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

    def uniform_(self, from_: Any = 0, to: Any = 1) -> TensorT:
        """Fill with uniform samples from [`from_`, `to`)."""
        return implementations["uniform_"](self, from_, to)

    def zero_(self) -> TensorT:
        return implementations["zero_"](self)
