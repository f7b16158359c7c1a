"""The one operator that sorts."""

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec
from msir.runtime.dispatch import apply
from msir.runtime.rules import composite, core_when, gradient, kernel
from msir.runtime.tensor import Tensor


@core_when(ge.SortOrder)
def has_wide_keys(x: Spec) -> bool:
    return x.dtype in (t.I64, t.F64)


@kernel(ge.SortOrder)
def sort_order(x: Array) -> Array:
    return np.argsort(x, kind="stable").astype(np.int64, copy=False)


@composite(ge.SortOrder)
def sort_order_of_wide_keys(x: Tensor) -> Tensor:
    keys = x ^ (1 << 63) if x.dtype is t.U64 else x
    return apply(ge.SortOrder, keys.astype(t.F64 if x.dtype.is_float else t.I64))


@gradient(ge.SortOrder)
def no_gradient() -> None:
    return None
