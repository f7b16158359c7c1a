"""Conversions, and new Tensors modelled on an existing one."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, overload

from msir.dialects import dtypes
from msir.runtime.binding import implementations
from msir.runtime.compat import makes_views
from msir.runtime.tensor.methods import TensorT


class ConversionMethods(Generic[TensorT]):
    @makes_views
    def astype(self, dtype: Any, copy: bool = True) -> TensorT:
        """Convert to `dtype`. Without `copy`, a Tensor that already has it is returned itself."""
        return implementations["astype"](self, dtype, copy)

    def bernoulli(self, *, generator: Any = None) -> TensorT:
        """Ones with these probabilities, and zeros."""
        return implementations["bernoulli"](self, generator=generator)

    def clone(x) -> TensorT:
        """A copy."""
        return implementations["clone"](x)

    @makes_views
    def contiguous(x) -> TensorT:
        """The elements in row-major order."""
        return implementations["contiguous"](x)

    def fill(self, value: Any) -> TensorT:
        """A new Tensor of this shape and dtype, filled with `value`."""
        return implementations["fill"](self, value)

    def fills(self, value: Any) -> TensorT:
        """The same as `fill`."""
        return implementations["fills"](self, value)

    def is_complex(input) -> bool:
        return implementations["is_complex"](input)

    def is_floating_point(input) -> bool:
        return implementations["is_floating_point"](input)

    def is_signed(self) -> bool:
        return implementations["is_signed"](self)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return implementations["item"](self)

    def move_to(self, to: str, blocking: bool = True) -> TensorT:
        """A copy. The device name has no effect."""
        return implementations["move_to"](self, to, blocking)

    def new_empty(self, size: Any, *, dtype: Any = None, device: str | None = None) -> TensorT:
        """Zeros, since msir never shows uninitialised memory."""
        return implementations["new_empty"](self, size, dtype=dtype, device=device)

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None) -> TensorT:
        return implementations["new_full"](self, size, fill_value, dtype=dtype)

    def new_ones(self, size: Any, dtype: Any = None) -> TensorT:
        return implementations["new_ones"](self, size, dtype)

    def new_zeros(self, size: Any, dtype: Any = None) -> TensorT:
        return implementations["new_zeros"](self, size, dtype)

    def requires_grad_(self, requires_grad: bool = True) -> TensorT:
        """Only a Parameter has this flag. `grad` can differentiate by any other Tensor."""
        return implementations["requires_grad_"](self, requires_grad)

    def set_dtype(self, dtype: Any) -> dtypes.DType:
        """Convert this Tensor itself, and return the dtype."""
        return implementations["set_dtype"](self, dtype)

    @overload
    def to(self, dtype: Any = None, non_blocking: bool = False, copy: bool = False) -> TensorT: ...
    @overload
    def to(
        self,
        device: str | None = None,
        dtype: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> TensorT: ...
    @overload
    def to(self, other: TensorT, non_blocking: bool = False, copy: bool = False) -> TensorT: ...
    @makes_views
    def to(self, *args: Any, **kwargs: Any) -> TensorT:
        """Convert to a dtype, or to that of a Tensor. A device name has no effect."""
        return implementations["to"](self, *args, **kwargs)

    @makes_views
    def type(self, dtype: Any = None) -> Any:
        """The name of the dtype or, given a dtype, the Tensor converted to it."""
        return implementations["type"](self, dtype)

    @makes_views
    def type_as(input, other: TensorT) -> TensorT:
        return implementations["type_as"](input, other)

    def uniform(self, from_: Any = 0.0, to: Any = 1.0, generator: Any = None) -> TensorT:
        """Uniform samples from [`from_`, `to`), in this shape and dtype."""
        return implementations["uniform"](self, from_, to, generator)

    def value(self) -> TensorT:
        """A copy."""
        return implementations["value"](self)

    # These come last, because their names hide Python's types from the annotations below them.

    @makes_views
    def bool(self) -> TensorT:
        return self.astype(dtypes.BOOL)

    @makes_views
    def byte(self) -> TensorT:
        return self.astype(dtypes.U8)

    @makes_views
    def short(self) -> TensorT:
        return self.astype(dtypes.I16)

    @makes_views
    def int(self) -> TensorT:
        return self.astype(dtypes.I32)

    @makes_views
    def long(self) -> TensorT:
        return self.astype(dtypes.I64)

    @makes_views
    def half(self) -> TensorT:
        return self.astype(dtypes.F16)

    @makes_views
    def bfloat16(self) -> TensorT:
        return self.astype(dtypes.BF16)

    @makes_views
    def float(self) -> TensorT:
        return self.astype(dtypes.F32)

    @makes_views
    def double(self) -> TensorT:
        return self.astype(dtypes.F64)
