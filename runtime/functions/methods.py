"""The implementations of the Tensor methods that the runtime itself uses.

`msir.runtime.tensor.methods` declares and documents them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.runtime import compat, number
from msir.runtime.binding import implementations
from msir.runtime.functions import arithmetic, creation, indexing, promotion, reduction
from msir.runtime.functions import shape as shapes
from msir.runtime.functions.promotion import OPERANDS
from msir.runtime.tensor import Axis, Tensor, steps
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.spelling import any_spelling
from msir.runtime.tensor.views import detached, rearranged

_Operator = Callable[[Tensor, Any], Any]


def _forward(function: arithmetic.Binary) -> _Operator:
    return lambda x, other: function(x, other) if isinstance(other, OPERANDS) else NotImplemented


def _reflected(function: arithmetic.Binary) -> _Operator:
    return lambda x, other: function(other, x) if isinstance(other, OPERANDS) else NotImplemented


def _initial_value(data: Any, dtype: DType | None, shape: Any, init: Any) -> Tensor:
    if shape is not None or init is not None:
        data = creation.initialised(data, shape, dtype, init)
    return promotion.as_tensor(data, dtype)


def _bool(x: Tensor) -> bool:
    return bool(arithmetic.truth(x)._peek("a Python condition"))


def _round(x: Tensor, ndigits: None = None) -> Tensor:
    if ndigits is not None:
        raise TypeError("round() of a Tensor takes no number of digits")
    return arithmetic.round(x)


def _astype(x: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    converted = promotion.cast(x, promotion.as_numpy_dtype(dtype))
    return rearranged(x, steps.Alias()) if copy and converted is x else converted


def _reshape(x: Tensor, *extents: Any, shape: Any = None) -> Tensor:
    if extents and shape is not None:
        raise TypeError("reshape() got its shape twice")
    return shapes.reshape(x, shapes.unpacked(extents) if shape is None else shape)


def _view(x: Tensor, *extents: Any, shape: Any = None) -> Tensor:
    if len(extents) != 1 or not isinstance(extents[0], DType):
        return _reshape(x, *extents, shape=shape)
    x._peek("a view as another dtype")
    return Tensor.from_numpy(x.__array__().view(extents[0].numpy))


def _broadcast_to(x: Tensor, shape: Any, *more: Any) -> Tensor:
    return shapes.broadcast_to(x, (shape, *more) if more else shape)


def _has_eager_overloads() -> bool:
    return compat.holds(compat.Feature.EAGER_OVERLOADS) and current_graph() is None


def _transpose(x: Tensor, *axes: Any, **named: int) -> Tensor:
    if named:
        return _swap_dims(x, *axes, **named)
    if len(axes) == 2 and (x.ndim != 2 or _has_eager_overloads()):
        return x.swapaxes(*axes)
    return shapes.transpose(x, shapes.unpacked(axes) or range(x.ndim)[::-1])


def _swap_dims(x: Tensor, dim0: int, dim1: int) -> Tensor:
    return x.swapaxes(dim0, dim1)


def _flatten(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and not isinstance(args[0], str):
        named = dict(zip(("start_dim", "end_dim")[: len(args)], args, strict=True))
        return _flatten(x, **named, **kwargs)
    kwargs.setdefault("start_dim", 0)
    return shapes.flatten(x, *args, **kwargs)


def _sum(
    x: Tensor, axis: Axis = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> Tensor:
    dtype, keepdims = (None, dtype) if isinstance(dtype, bool) else (dtype, keepdims)
    total = reduction.sum(x, axis, keepdims, dtype=dtype)
    return total if initial is None else total + promotion.as_tensor(initial, total.dtype)


def _mean(
    x: Tensor, axis: Axis = None, keep_dims: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return reduction.mean(promotion.as_tensor(x, dtype), axis, keep_dims)


def _var(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if kwargs.keys() & {"dim", "correction", "keepdim"}:
        kwargs = {"ddof": kwargs.pop("correction", 1)} | kwargs
    return any_spelling(reduction.var)(x, *args, **kwargs)


def _std(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return arithmetic.sqrt(x.var(*args, **kwargs))


def _plain(argument: Any) -> Any:
    return argument.item() if isinstance(argument, np.generic) else argument


def _extreme(operator: type[ge.Operator], value: Callable[..., Tensor]) -> Callable[..., Any]:
    @any_spelling
    def with_index(
        x: Tensor,
        axis: Any = None,
        keepdims: bool = False,
        *,
        initial: Any = None,
        where: Any = None,
    ) -> tuple[Tensor, Tensor]:
        return reduction.extreme_with_index(operator, x, axis, keepdims, initial, where)

    def method(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        is_dim = bool(args) and isinstance(args[0], int | np.integer) and not kwargs
        if (
            kwargs.pop("return_indices", False)
            or kwargs.keys() & {"dim", "keepdim"}
            or (is_dim and len(args) <= 2 and _has_eager_overloads())
        ):
            return with_index(x, *map(_plain, args), **kwargs)
        return value(x, *args, **kwargs)

    return method


def _argmax(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return reduction.argmax(x, axis, keepdims)


def _cumsum(x: Tensor, axis: int | None = None, dtype: DType | None = None) -> Tensor:
    if dtype is None and x.dtype in (t.BOOL, t.U8, t.I8, t.I16):
        dtype = t.I32
    return reduction.cumsum(x.flatten() if axis is None else x, axis or 0, dtype)


_BINARY: dict[tuple[str, str], arithmetic.Binary] = {
    ("__add__", "__radd__"): arithmetic.add,
    ("__sub__", "__rsub__"): arithmetic.sub,
    ("__mul__", "__rmul__"): arithmetic.product,
    ("__truediv__", "__rtruediv__"): arithmetic.div,
    ("__floordiv__", "__rfloordiv__"): arithmetic.floor_divide,
    ("__mod__", "__rmod__"): arithmetic.remainder,
    ("__pow__", "__rpow__"): arithmetic.pow,
    ("__matmul__", "__rmatmul__"): arithmetic.matmul,
    ("__and__", "__rand__"): arithmetic.bitwise_and,
    ("__or__", "__ror__"): arithmetic.bitwise_or,
    ("__xor__", "__rxor__"): arithmetic.bitwise_xor,
    ("__lshift__", "__rlshift__"): arithmetic.bitwise_left_shift,
    ("__rshift__", "__rrshift__"): arithmetic.bitwise_right_shift,
    ("__lt__", "__gt__"): arithmetic.less,
    ("__le__", "__ge__"): arithmetic.less_equal,
}
"""The function behind each pair of a forward and a reflected operator."""

implementations.update({name: _forward(function) for (name, _), function in _BINARY.items()})
implementations.update({name: _reflected(function) for (_, name), function in _BINARY.items()})
implementations.update(
    __eq__=_forward(arithmetic.equal),
    __ne__=_forward(arithmetic.not_equal),
    __neg__=arithmetic.neg,
    __invert__=arithmetic.logical_not,
    __abs__=arithmetic.abs,
    __pos__=lambda x: rearranged(x, steps.Alias()),
    __round__=_round,
    __bool__=_bool,
    __init__=_initial_value,
    __getitem__=indexing.read,
    __setitem__=indexing.write,
    abs=arithmetic.abs,
    data=detached,
    item=number.from_tensor,
    astype=_astype,
    contiguous=lambda x: rearranged(x, steps.Contiguous()),
    reshape=_reshape,
    view=_view,
    transpose=_transpose,
    swapaxes=shapes.swapaxes,
    flatten=_flatten,
    squeeze=shapes.squeeze,
    expand_dims=shapes.expand_dims,
    broadcast_to=_broadcast_to,
    sum=_sum,
    prod=reduction.prod,
    mean=_mean,
    var=_var,
    std=_std,
    max=_extreme(ge.ArgMaxV2, reduction.first_max),
    min=_extreme(ge.ArgMin, reduction.first_min),
    all=reduction.all,
    any=reduction.any,
    argmax=_argmax,
    argmin=reduction.argmin,
    cumsum=_cumsum,
)
