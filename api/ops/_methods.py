"""The implementations of the Tensor methods that need `ops`.

`msir.runtime.tensor.methods` declares and documents them.
"""

import functools
from collections.abc import Callable
from typing import Any

from msir.common.initializer import initializer
from msir.dialects import dtypes
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import normal_axis
from msir.ops import function as ops
from msir.runtime.binding import implementations
from msir.runtime.functions.promotion import as_dtype, as_tensor
from msir.runtime.functions.shape import unpacked
from msir.runtime.tensor import Axis, Tensor, overwrite, replace_value, spec_of_tensor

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
    "bitwise_not": "invert", "clone": "identity", "dim": "rank",
    "ndimension": "rank", "nelement": "numel", "reshape_as": "view_as", "sub": "subtract",
    "scatter_div": "tensor_scatter_div", "scatter_max": "tensor_scatter_max",
    "scatter_min": "tensor_scatter_min", "scatter_mul": "tensor_scatter_mul",
    "scatter_sub": "tensor_scatter_sub",
}  # fmt: skip
_IN_PLACE = "add clamp div exp fill floor floor_divide log masked_fill mul remainder scatter scatter_add sigmoid sign sub tanh"


def _t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise ValueError(f"t() needs a rank of at most 2, got shape {x.shape}")
    return x.T


def _to(x: Tensor, dtype: Any) -> Tensor:
    if isinstance(dtype, str) and dtype.partition(":")[0] in ("CPU", "GPU", "Ascend"):
        return x.astype(x.dtype)
    return x.astype(dtype.dtype if isinstance(dtype, Tensor) else dtype)


def _type(x: Tensor, dtype: Any = None) -> Any:
    return str(x.dtype) if dtype is None else x.astype(dtype)


def _add(x: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
    return ops.add(x, other if isinstance(alpha, int) and alpha == 1 else other * alpha)


def _round(x: Tensor, decimals: int = 0) -> Tensor:
    return ops.round(x, decimals=decimals)


def _softmax(x: Tensor, axis: int, dtype: DType | None = None) -> Tensor:
    return ops.softmax(x, axis, dtype=dtype)


def _allclose(
    x: Tensor, other: Tensor, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    return ops.isclose(x, other, rtol, atol, equal_nan).all().item()


def _where(x: Tensor, condition: Tensor, y: Any) -> Tensor:
    return ops.where(condition, x, y)


def _permute(x: Tensor, *axis: Any) -> Tensor:
    return ops.permute(x, unpacked(axis))


def _expand(x: Tensor, *size: Any) -> Tensor:
    return x.broadcast_to(unpacked(size))


def _tile(x: Tensor, *dims: Any, reps: Any = None) -> Tensor:
    if dims and reps is not None:
        raise TypeError("tile() got its counts twice")
    return ops.tile(x, unpacked(dims) if reps is None else reps)


def _repeat(x: Tensor, *repeats: Any, axis: int | None = None) -> Tensor:
    if axis is not None:
        return ops.repeat_interleave(x, unpacked(repeats), axis)
    if len(unpacked(repeats)) < x.ndim:
        raise ValueError(
            f"repeat needs a count for each axis of shape {x.shape}, got {unpacked(repeats)}"
        )
    return ops.tile(x, unpacked(repeats))


def _split(x: Tensor, split_size: Any, axis: int = 0) -> tuple[Tensor, ...]:
    return ops.split(x, split_size, axis)


def _gather(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if _takes_dim_and_index(args, kwargs):
        return ops.gather_elements(x, *args, **kwargs)
    return ops.gather(x, *args, **kwargs)


def _select(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def one_slice(dim: int, index: Any) -> Tensor:
        return x[(*[slice(None)] * normal_axis(dim, x.ndim), index)]

    if _takes_dim_and_index(args, kwargs):
        return one_slice(*args, **kwargs)
    return x.where(*args, **kwargs)


def _scatter_add(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def of_elements(dim: int, index: Tensor, src: Tensor) -> Tensor:
        updates = src[tuple(map(slice, index.shape))]
        return ops.tensor_scatter_elements(x, index, updates, dim, "add")

    if len(args) + len(kwargs) == 3:
        return of_elements(*args, **kwargs)
    return ops.tensor_scatter_add(x, *args, **kwargs)


def _take(x: Tensor, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    source, positions = x.flatten() if axis is None else x, as_tensor(indices)
    extent = source.shape[normal_axis(axis or 0, source.ndim)]
    if mode not in ("clip", "wrap", "raise"):
        raise ValueError(f"mode must be 'clip', 'wrap' or 'raise', got {mode!r}")
    if mode == "clip":
        positions = ops.clamp(positions, -extent, extent - 1)
    if mode != "raise":
        positions = positions % extent
    return ops.gather(source, positions, axis or 0)


def _diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(x, offset, axis1, axis2)


def _trace(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
) -> Tensor:
    return ops.diagonal(x, offset, axis1, axis2).sum(-1, dtype)


def _ptp(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    return ops.amax(x, axis, keepdims) - ops.amin(x, axis, keepdims)


def _count_nonzero(
    x: Tensor, axis: Axis = (), keep_dims: bool = False, dtype: DType = dtypes.I32
) -> Tensor:
    return ops.count_nonzero(x, axis, keep_dims, dtype)


def _argmax_with_value(x: Tensor, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    return ops.max(x, axis, keep_dims)


def _argmin_with_value(x: Tensor, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    return ops.min(x, axis, keep_dims)


def _searchsorted(x: Tensor, v: Any, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    return ops.searchsorted(x, v, side=side, sorter=sorter, out_int32=True)


def _fill(x: Tensor, value: Any) -> Tensor:
    return ops.full_like(x, value)


def _new_full(x: Tensor, size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    return ops.full(size, fill_value, dtype=as_dtype(dtype or x.dtype))


def _new_zeros(x: Tensor, size: Any, dtype: Any = None) -> Tensor:
    return x.new_full(size, 0, dtype=dtype)


def _new_ones(x: Tensor, size: Any, dtype: Any = None) -> Tensor:
    return x.new_full(size, 1, dtype=dtype)


def _assign_value(x: Tensor, value: Any) -> Tensor:
    replace_value(x, ops.assign(x.copy(), value))
    return x


def _copy_(x: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    return ops.assign(x, src.astype(x.dtype).broadcast_to(x.shape))


def _zero_(x: Tensor) -> Tensor:
    return ops.assign(x, ops.zeros_like(x))


def _uniform_(x: Tensor, from_: Any = 0, to: Any = 1) -> Tensor:
    return ops.assign(x, ops.rand_like(x) * (to - from_) + from_)


def _normal_(x: Tensor, mean: Any = 0, std: Any = 1) -> Tensor:
    return ops.assign(x, ops.randn_like(x) * std + mean)


def _takes_dim_and_index(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "index" in kwargs or (bool(args) and isinstance(args[0], int))


def _in_place(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(method)
    def update(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = method(x, *args, **kwargs)
        if result.shape != x.shape or result.dtype.is_inexact > x.dtype.is_inexact:
            raise ValueError(
                f"a result of type {spec_of_tensor(result)} cannot be stored in {spec_of_tensor(x)}"
            )
        overwrite(x, result.astype(x.dtype))
        return x

    return update


implementations.update({name: getattr(ops, name) for name in _LIKE_FUNCTIONS.split()})
implementations.update({name: getattr(ops, function) for name, function in _RENAMED.items()})
implementations.update(
    t=_t,
    to=_to,
    type=_type,
    add=_add,
    round=_round,
    softmax=_softmax,
    allclose=_allclose,
    where=_where,
    permute=_permute,
    expand=_expand,
    tile=_tile,
    repeat=_repeat,
    split=_split,
    gather=_gather,
    select=_select,
    scatter_add=_scatter_add,
    take=_take,
    diagonal=_diagonal,
    trace=_trace,
    ptp=_ptp,
    count_nonzero=_count_nonzero,
    argmax_with_value=_argmax_with_value,
    argmin_with_value=_argmin_with_value,
    searchsorted=_searchsorted,
    fill=_fill,
    new_full=_new_full,
    new_zeros=_new_zeros,
    new_ones=_new_ones,
    assign_value=_assign_value,
    copy_=_copy_,
    zero_=_zero_,
    uniform_=_uniform_,
    normal_=_normal_,
)
implementations.update({f"{name}_": _in_place(implementations[name]) for name in _IN_PLACE.split()})
implementations["Parameter.clone"] = initializer
