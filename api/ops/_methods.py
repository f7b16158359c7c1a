"""The Tensor methods that stand for `ops` functions. Importing this module gives them to Tensor."""

from collections.abc import Callable
from math import prod
from typing import Any

from msir.dialects import dtypes
from msir.dialects.dtypes import DType, Shape
from msir.dialects.ge.shapes import normal_axis
from msir.ops import function as ops
from msir.runtime.functions.creation import as_tensor
from msir.runtime.functions.promotion import as_dtype
from msir.runtime.functions.shape import unpacked
from msir.runtime.functions.spelling import any_spelling
from msir.runtime.tensor import Axis, Tensor, overwrite, spec_of_tensor

_LIKE_FUNCTIONS = """
    absolute acos acosh addcdiv addcmul addmm addmv amax amin aminmax approximate_equal arccos
    arccosh arcsin arcsinh arctan arctan2 arctanh argsort argwhere asin asinh atan atan2 atanh
    baddbmm bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor bmm ceil chunk
    clamp clip copysign cos cosh cross cummax cummin cumprod deg2rad diag diagflat diff div divide
    dot dsplit eq equal erf erfc exp expand_as expm1 flip fliplr flipud floor floor_divide fmax fmin
    fmod fold frac gather_elements gather_nd ge ger greater greater_equal gt hardshrink heaviside
    hsplit hypot index_fill index_select inner inv invert is_complex is_floating_point isclose
    isfinite isinf isnan isneginf isposinf le lerp less less_equal log log10 log1p log2 logaddexp
    logaddexp2 logical_and logical_not logical_or logical_xor logit logsumexp lt masked_fill
    masked_select matmul matrix_power maximum median minimum mm moveaxis movedim mul multinomial
    multiply nan_to_num nanmean nansum narrow ne neg negative nonzero norm not_equal numel outer
    positive pow rad2deg ravel reciprocal remainder repeat_interleave reverse reverse_sequence roll
    rot90 rsqrt scatter select_scatter sigmoid sign signbit sin sinc sinh slice_scatter soft_shrink
    sort sqrt square subtract swapdims tan tanh tensor_split top_k topk tril triu true_divide trunc
    type_as unbind unfold unsorted_segment_max unsorted_segment_min unsorted_segment_prod unsqueeze
    view_as vsplit xdivy xlogy
"""
_RENAMED = {
    "bitwise_not": "invert", "clone": "identity", "contiguous": "identity", "dim": "rank",
    "ndimension": "rank", "nelement": "numel", "reshape_as": "view_as", "sub": "subtract",
    "scatter_div": "tensor_scatter_div", "scatter_max": "tensor_scatter_max",
    "scatter_min": "tensor_scatter_min", "scatter_mul": "tensor_scatter_mul",
    "scatter_sub": "tensor_scatter_sub",
}  # fmt: skip
_CONVERSIONS = {
    "bool": dtypes.BOOL, "byte": dtypes.U8, "short": dtypes.I16, "int": dtypes.I32, "long": dtypes.I64,
    "half": dtypes.F16, "bfloat16": dtypes.BF16, "float": dtypes.F32, "double": dtypes.F64,
}  # fmt: skip
_IN_PLACE = "add clamp div exp fill floor floor_divide log masked_fill mul remainder scatter scatter_add sigmoid sign sub tanh"


class _OwnSignatures(Tensor):
    """The methods that differ from the function of their name, or have none."""

    @property
    def data(self) -> Tensor:
        return self

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-2, -1)

    @property
    def strides(self) -> Shape:
        return tuple(step * self.itemsize for step in _steps(self))

    def stride(self, dim: int | None = None) -> Any:
        return _steps(self) if dim is None else _steps(self)[dim]

    def is_contiguous(self) -> bool:
        return True

    def t(self) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t() needs a rank of at most 2, got shape {self.shape}")
        return self.T

    def to(self, dtype: Any) -> Tensor:
        """A device's name changes nothing, since there is only the CPU."""
        if isinstance(dtype, str) and dtype.partition(":")[0] in ("CPU", "GPU", "Ascend"):
            return self.astype(self.dtype)
        return self.astype(dtype.dtype if isinstance(dtype, Tensor) else dtype)

    def type(self, dtype: Any = None) -> Any:
        return str(self.dtype) if dtype is None else self.astype(dtype)

    def add(self, other: Any, *, alpha: Any = 1) -> Tensor:
        return ops.add(self, other if isinstance(alpha, int) and alpha == 1 else other * alpha)

    def round(self, decimals: int = 0) -> Tensor:
        return ops.round(self, decimals=decimals)

    def softmax(self, axis: int, dtype: DType | None = None) -> Tensor:
        return ops.softmax(self, axis, dtype=dtype)

    def allclose(
        self, other: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
    ) -> Any:
        return ops.isclose(self, other, rtol, atol, equal_nan).all().item()

    def where(self, condition: Tensor, y: Any) -> Tensor:
        return ops.where(condition, self, y)

    def permute(self, *axis: Any) -> Tensor:
        return ops.permute(self, unpacked(axis))

    def expand(self, *size: Any) -> Tensor:
        return self.broadcast_to(unpacked(size))

    def tile(self, *dims: Any, reps: Any = None) -> Tensor:
        if dims and reps is not None:
            raise TypeError("tile() got its counts twice")
        return ops.tile(self, unpacked(dims) if reps is None else reps)

    def repeat(self, *repeats: Any, axis: int | None = None) -> Tensor:
        """`tile`; or, with `axis` as older versions have it, `repeat_interleave`."""
        if axis is not None:
            return ops.repeat_interleave(self, unpacked(repeats), axis)
        if len(unpacked(repeats)) < self.ndim:
            raise ValueError(
                f"repeat needs a count for each axis of shape {self.shape}, got {unpacked(repeats)}"
            )
        return ops.tile(self, unpacked(repeats))

    def split(self, split_size: Any, axis: int = 0) -> tuple[Tensor, ...]:
        return ops.split(self, split_size, axis)

    def gather(self, *args: Any, **kwargs: Any) -> Tensor:
        """`gather(input_indices, axis, batch_dims=0)`, or `gather(dim, index)` of elements."""
        if _takes_dim_and_index(args, kwargs):
            return ops.gather_elements(self, *args, **kwargs)
        return ops.gather(self, *args, **kwargs)

    def select(self, *args: Any, **kwargs: Any) -> Tensor:
        """`select(condition, y)`, or `select(dim, index)` of one slice."""

        def one_slice(x: Tensor, dim: int, index: Any) -> Tensor:
            return x[(*[slice(None)] * normal_axis(dim, x.ndim), index)]

        if _takes_dim_and_index(args, kwargs):
            return one_slice(self, *args, **kwargs)
        return self.where(*args, **kwargs)

    def scatter_add(self, *args: Any, **kwargs: Any) -> Tensor:
        """`scatter_add(indices, updates)`, or `scatter_add(dim, index, src)` of elements."""

        def of_elements(dim: int, index: Tensor, src: Tensor) -> Tensor:
            updates = src[tuple(map(slice, index.shape))]
            return ops.tensor_scatter_elements(self, index, updates, dim, "add")

        if len(args) + len(kwargs) == 3:
            return of_elements(*args, **kwargs)
        return ops.tensor_scatter_add(self, *args, **kwargs)

    def take(self, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
        """`mode` says what an index out of range does: "clip", "wrap" or "raise"."""
        x, positions = self.flatten() if axis is None else self, as_tensor(indices)
        extent = x.shape[normal_axis(axis or 0, x.ndim)]
        if mode not in ("clip", "wrap", "raise"):
            raise ValueError(f"mode must be 'clip', 'wrap' or 'raise', got {mode!r}")
        if mode == "clip":
            positions = ops.clamp(positions, -extent, extent - 1)
        if mode != "raise":
            positions = positions % extent
        return ops.gather(x, positions, axis or 0)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return ops.diagonal(self, offset, axis1, axis2)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
    ) -> Tensor:
        return ops.diagonal(self, offset, axis1, axis2).sum(-1, dtype)

    def ptp(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.amax(self, axis, keepdims) - ops.amin(self, axis, keepdims)

    def count_nonzero(
        self, axis: Axis = (), keep_dims: bool = False, dtype: DType = dtypes.I32
    ) -> Tensor:
        return ops.count_nonzero(self, axis, keep_dims, dtype)

    def argmax_with_value(self, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
        return ops.max(self, axis, keep_dims)

    def argmin_with_value(self, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
        return ops.min(self, axis, keep_dims)

    def searchsorted(self, v: Any, side: str = "left", sorter: Tensor | None = None) -> Tensor:
        return ops.searchsorted(self, v, side=side, sorter=sorter, out_int32=True)

    def fill(self, value: Any) -> Tensor:
        return ops.full_like(self, value)

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
        return ops.full(size, fill_value, dtype=as_dtype(dtype or self.dtype))

    def new_zeros(self, size: Any, dtype: Any = None) -> Tensor:
        return self.new_full(size, 0, dtype=dtype)

    def new_ones(self, size: Any, dtype: Any = None) -> Tensor:
        return self.new_full(size, 1, dtype=dtype)

    def assign_value(self, value: Any) -> Tensor:
        return ops.assign(self, value)

    def copy_(self, src: Tensor, non_blocking: bool = False) -> Tensor:
        return ops.assign(self, src.broadcast_to(self.shape))

    def zero_(self) -> Tensor:
        return ops.assign(self, ops.zeros_like(self))

    def uniform_(self, from_: Any = 0, to: Any = 1) -> Tensor:
        return ops.assign(self, ops.rand_like(self) * (to - from_) + from_)

    def normal_(self, mean: Any = 0, std: Any = 1) -> Tensor:
        return ops.assign(self, ops.randn_like(self) * std + mean)


def _takes_dim_and_index(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "index" in kwargs or (bool(args) and isinstance(args[0], int))


def _steps(x: Tensor) -> Shape:
    return tuple(prod(x.shape[axis + 1 :]) for axis in range(x.ndim))


def _conversion(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: self.astype(dtype)


def _in_place(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def update(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = method(self, *args, **kwargs)
        if result.shape != self.shape or result.dtype.is_inexact > self.dtype.is_inexact:
            raise ValueError(
                f"a result of type {spec_of_tensor(result)} cannot be stored in {spec_of_tensor(self)}"
            )
        overwrite(self, result.astype(self.dtype))
        return self

    return update


def _methods() -> dict[str, Any]:
    found = {name: getattr(ops, name) for name in _LIKE_FUNCTIONS.split()}
    found |= {name: getattr(ops, function) for name, function in _RENAMED.items()}
    found |= {name: _conversion(dtype) for name, dtype in _CONVERSIONS.items()}
    found |= {name: member for name, member in vars(_OwnSignatures).items() if name[0] != "_"}
    found = {
        name: any_spelling(member) if callable(member) else member for name, member in found.items()
    }
    return found | {f"{name}_": _in_place(found[name]) for name in _IN_PLACE.split()}


for _name, _member in _methods().items():
    # A program may have given Tensor a method of its own before this module loaded.
    if _name not in vars(Tensor):
        setattr(Tensor, _name, _member)
