"""The implementations of the Tensor methods that need `ops`.

`msir.runtime.tensor.methods` declares and documents them.
"""

from math import prod
from typing import Any

from msir.common.initializer import initializer
from msir.dialects import dtypes
from msir.dialects.dtypes import DType
from msir.dialects.ge.shapes import broadcast, normal_axis
from msir.ops import _in_place, _selecting
from msir.ops import function as ops
from msir.runtime.binding import implementations
from msir.runtime.functions import random
from msir.runtime.functions.creation import as_shape
from msir.runtime.functions.promotion import as_dtype, as_tensor, common_dtype
from msir.runtime.functions.shape import unpacked
from msir.runtime.tensor import Axis, Tensor
from msir.runtime.tensor.core import retype

_LIKE_FUNCTIONS = """
    absolute acos acosh addcdiv addcmul addmm addmv amax amin aminmax angle approximate_equal arccos
    arccosh arcsin arcsinh arctan arctan2 arctanh argwhere asin asinh atan atan2 atanh baddbmm
    bincount bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor bmm ceil
    cholesky chunk clamp clip conj copysign cos cosh cross cummax cummin cumprod deg2rad det
    diagflat diff div divide dot dsplit eq equal erf erfc erfinv exp expand_as expm1 flip fliplr
    flipud floor floor_divide fmax fmin fmod fold frac gather_elements gather_nd ge ger greater
    greater_equal gt hardshrink heaviside histc hsplit hypot imag index_fill index_select inner inv
    inverse invert is_complex is_floating_point isclose isfinite isinf isnan isneginf isposinf le
    lerp less less_equal log log10 log1p log2 logaddexp logaddexp2 logdet logical_and logical_not
    logical_or logical_xor logit logsumexp lstsq lt masked_fill masked_select matmul matrix_power
    maximum median minimum mm moveaxis movedim mul multinomial multiply nan_to_num nanmean nansum
    narrow ne neg negative nonzero norm not_equal numel outer positive pow quantile rad2deg ravel
    real reciprocal remainder reverse roll rot90 rsqrt scatter select_scatter sigmoid sign signbit
    sin sinc sinh slice_scatter slogdet soft_shrink sqrt square subtract svd swapdims tan tanh
    tensor_split top_k topk tril triu true_divide trunc type_as unbind unfold unique_consecutive
    unsorted_segment_max unsorted_segment_min unsorted_segment_prod unsqueeze view_as vsplit xdivy
    xlogy
"""
_RENAMED = {
    "bitwise_not": "invert", "clone": "identity", "dim": "rank",
    "ndimension": "rank", "nelement": "numel", "reshape_as": "view_as", "sub": "subtract",
    "value": "identity",
    "scatter_div": "tensor_scatter_div", "scatter_max": "tensor_scatter_max",
    "scatter_min": "tensor_scatter_min", "scatter_mul": "tensor_scatter_mul",
    "scatter_sub": "tensor_scatter_sub",
}  # fmt: skip


def _t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise ValueError(f"t() needs a rank of at most 2, got shape {x.shape}")
    return x.T


def _is_device(value: Any) -> bool:
    return isinstance(value, str) and value.partition(":")[0] in ("CPU", "GPU", "Ascend")


def _to(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def converted(dtype: Any = None, non_blocking: bool = False, copy: bool = False) -> Tensor:
        y = x.astype(dtype.dtype if isinstance(dtype, Tensor) else dtype or x.dtype)
        return y.copy() if copy else y

    if args and (_is_device(args[0]) or (args[0] is None and "dtype" in kwargs)):
        args = args[1:]
    elif (device := kwargs.pop("device", None)) is not None and not _is_device(device):
        raise ValueError(f"device must be 'CPU', 'GPU' or 'Ascend', got {device!r}")
    if "other" in kwargs:
        args = (kwargs.pop("other"), *args)
    return converted(*args, **kwargs)


def _move_to(x: Tensor, to: str, blocking: bool = True) -> Tensor:
    return _to(x, device=to, copy=True)


def _set_dtype(x: Tensor, dtype: Any) -> DType:
    if as_dtype(dtype) is not x.dtype:
        retype(x, x.astype(as_dtype(dtype)))
    return x.dtype


def _requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    if x._parameter is not None:
        x._parameter.requires_grad_(requires_grad)
    return x


def _is_signed(x: Tensor) -> bool:
    return x.dtype.kind not in ("bool", "unsigned")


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


def _permute(x: Tensor, *axis: Any, dims: Any = None) -> Tensor:
    if axis and dims is not None:
        raise TypeError("permute() got its axes twice")
    return ops.permute(x, unpacked(axis) if dims is None else dims)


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


def _new_empty(x: Tensor, size: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    return _to(x.new_full(size, 0, dtype=dtype), device=device)


def _bernoulli(x: Tensor, *, generator: Any = None) -> Tensor:
    return ops.bernoulli(x, x, random.source(generator))


def _uniform(x: Tensor, from_: Any = 0.0, to: Any = 1.0, generator: Any = None) -> Tensor:
    return x.copy().uniform_(from_, to, generator=generator)


def _float_power(x: Tensor, other: Any) -> Tensor:
    return ops.pow(x.astype(common_dtype(x.dtype, dtypes.F64)), other)


def _addbmm(x: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return ops.add(x * beta, ops.bmm(batch1, batch2).sum(0, batch1.dtype) * alpha)


def _diag(x: Tensor, diagonal: int | None = None) -> Tensor:
    if diagonal is None:
        return ops.diag(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, got shape {x.shape}")
    return ops.diag_embed(x, diagonal) if x.ndim == 1 else ops.diagonal(x, diagonal)


def _qr(x: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    return ops.qr(x, "reduced" if some else "complete")


def _resize(x: Tensor, *new_shape: Any) -> Tensor:
    shape = as_shape(unpacked(new_shape)) if new_shape else x.shape
    return ops.pad(x.flatten(), (0, prod(shape) - x.size)).reshape(shape)


def _sum_to_size(x: Tensor, *size: Any) -> Tensor:
    shape = as_shape(unpacked(size))
    if broadcast(shape, x.shape) != x.shape:
        raise ValueError(f"shape {shape} does not broadcast to shape {x.shape}")
    aligned = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis, extent in enumerate(aligned) if extent != x.shape[axis]]
    return (x.sum(axes) if axes else x).reshape(shape)


def _index_add(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if _takes_dim_and_index(args, kwargs):
        return x.copy().index_add_(*args, **kwargs)
    return ops.index_add(x, *args, **kwargs)


def _reverse_sequence(
    x: Tensor, seq_lengths: Tensor, seq_dim: int = 0, batch_dim: int = 0
) -> Tensor:
    return ops.reverse_sequence(x, seq_lengths, seq_dim, batch_dim)


def _takes_dim_and_index(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "index" in kwargs or (bool(args) and isinstance(args[0], int))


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
    new_empty=_new_empty,
    fills=_fill,
    move_to=_move_to,
    set_dtype=_set_dtype,
    requires_grad_=_requires_grad_,
    is_signed=_is_signed,
    bernoulli=_bernoulli,
    uniform=_uniform,
    float_power=_float_power,
    addbmm=_addbmm,
    diag=_diag,
    qr=_qr,
    resize=_resize,
    sum_to_size=_sum_to_size,
    index_add=_index_add,
    reverse_sequence=_reverse_sequence,
    argsort=_selecting.argsort,
    sort=_selecting.sort,
    msort=_selecting.msort,
    kthvalue=_selecting.kthvalue,
    unique=_selecting.unique,
    repeat_interleave=_selecting.repeat_interleave,
    fill_diagonal=_selecting.fill_diagonal,
    index_put=_selecting.index_put,
    masked_scatter=_selecting.masked_scatter,
)
_in_place.register()
implementations["Parameter.clone"] = initializer
