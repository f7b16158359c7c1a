"""The implementations of the Tensor methods that update in place."""

import functools
from collections.abc import Callable
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects.ge.shapes import normal_axis
from msir.ops import function as ops
from msir.runtime.binding import implementations
from msir.runtime.functions import random
from msir.runtime.functions.indexing import checked
from msir.runtime.functions.promotion import SIGNIFICAND_BITS, as_tensor
from msir.runtime.tensor import Tensor, overwrite, replace_value, spec_of_tensor
from msir.runtime.tensor.core import retype

_DERIVED = """
    add addmm clamp div erfinv exp fill fill_diagonal floor floor_divide index_fill index_put log
    masked_fill masked_scatter mul remainder scatter_add sigmoid sign sub tanh
"""
"""The methods whose in-place form stores their result."""


def stored(x: Tensor, result: Tensor) -> Tensor:
    """`x`, after it has taken the elements of `result`."""
    if result.shape != x.shape or result.dtype.is_inexact > x.dtype.is_inexact:
        raise ValueError(
            f"a result of type {spec_of_tensor(result)} cannot be stored in {spec_of_tensor(x)}"
        )
    overwrite(x, result.astype(x.dtype))
    return x


def _in_place(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(method)
    def update(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return stored(x, method(x, *args, **kwargs))

    return update


def _assign_value(x: Tensor, value: Any) -> Tensor:
    if isinstance(value, Tensor) and value.shape != x.shape and (value.size, x.size) != (1, 1):
        retype(x, value)
    else:
        replace_value(x, ops.assign(x.copy(), value))
    return x


def _copy_(x: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    return stored(x, as_tensor(src, x.dtype).broadcast_to(x.shape))


def _zero_(x: Tensor) -> Tensor:
    return stored(x, ops.zeros_like(x))


def _scatter_(
    x: Tensor, axis: int, index: Tensor, src: Any, *, reduce: str | None = None
) -> Tensor:
    if reduce in (None, "none"):
        return stored(x, ops.scatter(x, axis, index, src))
    if reduce not in ("add", "multiply"):
        raise ValueError(f"reduce must be 'add' or 'multiply', got {reduce!r}")
    values = as_tensor(src, x.dtype)
    values = values[tuple(map(slice, index.shape))] if values.ndim else values.expand_as(index)
    reduction = "add" if reduce == "add" else "mul"
    return stored(x, ops.tensor_scatter_elements(x, index, values, axis, reduction))


def _index_add_(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    axis = normal_axis(dim, x.ndim)
    return ops.index_add(x, checked(index.flatten(), x.shape[axis], axis), source * alpha, axis)


def _index_copy_(x: Tensor, dim: int, index: Tensor, tensor: Tensor) -> Tensor:
    x[(*[slice(None)] * normal_axis(dim, x.ndim), index.flatten())] = tensor
    return x


def _put_(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    if index.size != source.size:
        raise ValueError(f"put_ needs a value for each of {index.size} indices, got {source.size}")
    flat = x.flatten().index_put([index.flatten()], source.flatten(), accumulate)
    return stored(x, flat.reshape(x.shape))


def _uniform_(x: Tensor, from_: Any = 0, to: Any = 1, *, generator: Any = None) -> Tensor:
    return stored(x, ops.rand_like(x, random.source(generator)) * (to - from_) + from_)


def _normal_(x: Tensor, mean: Any = 0, std: Any = 1, *, generator: Any = None) -> Tensor:
    return stored(x, ops.randn_like(x, random.source(generator)) * std + mean)


def _bernoulli_(x: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    return stored(x, ops.bernoulli(x, p, random.source(generator)))


def _exponential_(x: Tensor, lambd: Any = 1, *, generator: Any = None) -> Tensor:
    if isinstance(lambd, int | float) and lambd <= 0:
        raise ValueError(f"exponential_ needs a positive rate, got {lambd}")
    # Programs divide by the samples, so a draw of 0 counts as half the least step of `rand`.
    uniform = ops.maximum(ops.rand_like(x, random.source(generator), dtype=t.F64), 2.0**-54)
    return stored(x, -ops.log(uniform) / lambd)


def _random_(x: Tensor, from_: Any = 0, to: Any = None, *, generator: Any = None) -> Tensor:
    if to is None:
        largest = 2 ** SIGNIFICAND_BITS[x.dtype] if x.dtype.is_float else int(x.dtype.limits[1])
        to = min(largest + 1, t.I64.limits[1])
    dtype = x.dtype if x.dtype.is_integer else None
    return stored(x, ops.randint(from_, to, x.shape, random.source(generator), dtype=dtype))


def register() -> None:
    """Add the in-place methods, once those from which they derive are registered."""
    implementations.update(
        {f"{name}_": _in_place(implementations[name]) for name in _DERIVED.split()}
    )
    implementations.update(
        assign_value=_assign_value,
        copy_=_copy_,
        zero_=_zero_,
        scatter_=_scatter_,
        index_add_=_index_add_,
        index_copy_=_index_copy_,
        put_=_put_,
        uniform_=_uniform_,
        normal_=_normal_,
        bernoulli_=_bernoulli_,
        exponential_=_exponential_,
        random_=_random_,
    )
