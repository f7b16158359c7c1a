"""Reductions and scans along axes."""

# The table of implementations is untyped, so a test compares it with these signatures.
# mypy: disable-error-code="no-any-return"

from typing import Any, Generic, Literal, overload

from msir.dialects import dtypes
from msir.dialects.dtypes import DType
from msir.runtime.binding import implementations
from msir.runtime.compat import Feature, entry
from msir.runtime.tensor.methods import Axis, TensorT
from msir.runtime.tensor.spelling import any_spelling


class ReductionMethods(Generic[TensorT]):
    @any_spelling
    def all(self, axis: Axis = None, keep_dims: bool = False) -> TensorT:
        return implementations["all"](self, axis, keep_dims)

    @any_spelling
    def amax(
        input, axis: Axis = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
    ) -> TensorT:
        return implementations["amax"](input, axis, keepdims, initial=initial, where=where)

    @any_spelling
    def amin(
        input, axis: Axis = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
    ) -> TensorT:
        return implementations["amin"](input, axis, keepdims, initial=initial, where=where)

    @any_spelling
    def aminmax(input, *, axis: Axis = 0, keepdims: bool = False) -> tuple[TensorT, TensorT]:
        """The minima and the maxima."""
        return implementations["aminmax"](input, axis=axis, keepdims=keepdims)

    @any_spelling
    def any(self, axis: Axis = None, keep_dims: bool = False) -> TensorT:
        return implementations["any"](self, axis, keep_dims)

    @any_spelling
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> TensorT:
        return implementations["argmax"](self, axis, keepdims)

    @any_spelling
    def argmax_with_value(self, axis: int = 0, keep_dims: bool = False) -> tuple[TensorT, TensorT]:
        """The maxima and their indices."""
        return implementations["argmax_with_value"](self, axis, keep_dims)

    @any_spelling
    def argmin(self, axis: int | None = None, keepdims: bool = False) -> TensorT:
        """The result is int32, unlike that of `argmax`."""
        return implementations["argmin"](self, axis, keepdims)

    @any_spelling
    def argmin_with_value(self, axis: int = 0, keep_dims: bool = False) -> tuple[TensorT, TensorT]:
        """The minima and their indices."""
        return implementations["argmin_with_value"](self, axis, keep_dims)

    def bincount(self, weights: TensorT | None = None, minlength: int = 0) -> TensorT:
        return implementations["bincount"](self, weights, minlength)

    @any_spelling
    def count_nonzero(
        self, axis: Axis = (), keep_dims: bool = False, dtype: DType = dtypes.I32
    ) -> TensorT:
        return implementations["count_nonzero"](self, axis, keep_dims, dtype)

    @any_spelling
    def cummax(input, axis: int) -> tuple[TensorT, TensorT]:
        """The running maxima and their indices."""
        return implementations["cummax"](input, axis)

    @any_spelling
    def cummin(input, axis: int) -> tuple[TensorT, TensorT]:
        """The running minima and their indices."""
        return implementations["cummin"](input, axis)

    @any_spelling
    def cumprod(input, dim: int, dtype: DType | None = None) -> TensorT:
        return implementations["cumprod"](input, dim, dtype)

    @any_spelling
    def cumsum(self, axis: int | None = None, dtype: DType | None = None) -> TensorT:
        """Without an axis, the Tensor is flattened first."""
        return implementations["cumsum"](self, axis, dtype)

    @any_spelling
    def diff(
        x,
        n: int = 1,
        axis: int = -1,
        prepend: TensorT | None = None,
        append: TensorT | None = None,
    ) -> TensorT:
        return implementations["diff"](x, n, axis, prepend, append)

    def histc(self, bins: int = 100, min: Any = 0.0, max: Any = 0.0) -> TensorT:
        return implementations["histc"](self, bins, min, max)

    @any_spelling
    def logsumexp(input, dim: Axis, keepdim: bool = False) -> TensorT:
        return implementations["logsumexp"](input, dim, keepdim)

    @overload
    def max(
        self,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
        return_indices: Literal[False] = False,
    ) -> TensorT: ...
    @overload
    def max(
        self,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
        return_indices: Literal[True],
    ) -> tuple[TensorT, TensorT]: ...
    @overload
    def max(self, *, dim: int, keepdim: bool = False) -> tuple[TensorT, TensorT]: ...
    @overload
    def max(self, axis: int, *, keepdim: bool) -> tuple[TensorT, TensorT]: ...
    @entry(Feature.EAGER_OVERLOADS)
    def max(self, *args: Any, **kwargs: Any) -> Any:
        """As `ops.amax`. With `return_indices`, `dim` or `keepdim`, the values and their indices."""
        return implementations["max"](self, *args, **kwargs)

    @any_spelling
    def mean(
        self, axis: Axis = None, keep_dims: bool = False, *, dtype: DType | None = None
    ) -> TensorT:
        return implementations["mean"](self, axis, keep_dims, dtype=dtype)

    @any_spelling
    def median(input, axis: int = -1, keepdims: bool = False) -> tuple[TensorT, TensorT]:
        """The lower of two middle values, or else the first NaN, and its position."""
        return implementations["median"](input, axis, keepdims)

    @overload
    def min(
        self,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
        return_indices: Literal[False] = False,
    ) -> TensorT: ...
    @overload
    def min(
        self,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
        return_indices: Literal[True],
    ) -> tuple[TensorT, TensorT]: ...
    @overload
    def min(self, *, dim: int, keepdim: bool = False) -> tuple[TensorT, TensorT]: ...
    @overload
    def min(self, axis: int, *, keepdim: bool) -> tuple[TensorT, TensorT]: ...
    @entry(Feature.EAGER_OVERLOADS)
    def min(self, *args: Any, **kwargs: Any) -> Any:
        """As `ops.amin`. With `return_indices`, `dim` or `keepdim`, the values and their indices."""
        return implementations["min"](self, *args, **kwargs)

    @any_spelling
    def nanmean(
        input, axis: Axis = None, keepdims: bool = False, *, dtype: DType | None = None
    ) -> TensorT:
        return implementations["nanmean"](input, axis, keepdims, dtype=dtype)

    @any_spelling
    def nansum(
        input, axis: Axis = None, keepdims: bool = False, *, dtype: DType | None = None
    ) -> TensorT:
        return implementations["nansum"](input, axis, keepdims, dtype=dtype)

    @any_spelling
    def prod(
        self, axis: Axis = None, keep_dims: bool = False, dtype: DType | None = None
    ) -> TensorT:
        """Integers and bools multiply in int64."""
        return implementations["prod"](self, axis, keep_dims, dtype)

    @any_spelling
    def ptp(self, axis: Axis = None, keepdims: bool = False) -> TensorT:
        """The maximum minus the minimum."""
        return implementations["ptp"](self, axis, keepdims)

    @any_spelling
    def quantile(self, q: Any, axis: int | None = None, keepdims: bool = False) -> TensorT:
        return implementations["quantile"](self, q, axis, keepdims)

    @any_spelling
    def softmax(self, axis: int, dtype: DType | None = None) -> TensorT:
        return implementations["softmax"](self, axis, dtype)

    @overload
    def std(self, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> TensorT: ...
    @overload
    def std(self, dim: Axis = None, *, correction: int = 1, keepdim: bool = False) -> TensorT: ...
    def std(self, *args: Any, **kwargs: Any) -> TensorT:
        """The square root of `var`."""
        return implementations["std"](self, *args, **kwargs)

    @any_spelling
    def sum(
        self, axis: Axis = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> TensorT:
        """Integers and bools add up in int64. A bool in the place of `dtype` is `keepdims`."""
        return implementations["sum"](self, axis, dtype, keepdims, initial)

    @overload
    def var(self, axis: Axis = None, ddof: int = 0, keepdims: bool = False) -> TensorT: ...
    @overload
    def var(self, dim: Axis = None, *, correction: int = 1, keepdim: bool = False) -> TensorT: ...
    def var(self, *args: Any, **kwargs: Any) -> TensorT:
        """The variance. It is biased by default, but unbiased under PyTorch's keywords."""
        return implementations["var"](self, *args, **kwargs)
