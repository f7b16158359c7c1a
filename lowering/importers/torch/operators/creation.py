"""New tensors, copies and conversions."""

from collections.abc import Sequence
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.dialects.symbolic import maximum
from msir.lowering.importers.torch.table import Scalar, extents, rule
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota, stepped
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.control import check
from msir.runtime.tensor.dispatch import apply

Sizes = Sequence[Scalar]


@rule("full")
def filled(size: Sizes, value: Scalar, *, result: DType) -> Tensor:
    return full(extents(size), value, result)


rule("zeros empty.memory_format _efficientzerotensor")(
    lambda size, result: filled(size, 0, result=result)
)
rule("empty_strided empty_permuted")(lambda size, layout, result: filled(size, 0, result=result))
rule("ones")(lambda size, result: filled(size, 1, result=result))
rule("new_zeros new_empty")(lambda x, size, result: filled(size, 0, result=result))
rule("new_empty_strided")(lambda x, size, strides, result: filled(size, 0, result=result))
rule("new_ones")(lambda x, size, result: filled(size, 1, result=result))
rule("new_full")(lambda x, size, value, result: filled(size, value, result=result))
rule("zeros_like empty_like zero")(lambda x, result: full(x.shape, 0, result))
rule("ones_like")(lambda x, result: full(x.shape, 1, result))
rule("full_like fill.Scalar fill.Tensor")(lambda x, value, result: full(x.shape, value, result))
rule("scalar_tensor")(lambda value, result: as_tensor(value, result))


@rule("arange arange.start arange.start_step")
def arange(start: Scalar, end: Scalar = None, step: Scalar = 1, *, result: DType) -> Tensor:
    start, end = (0, start) if end is None else (start, end)
    if result is t.I64:
        start, end, step = (int(n) if type(n) is float else n for n in (start, end, step))
    return stepped(start, end, step, result, counted_in=t.F64)


@rule("linspace")
def linspace(start: Scalar, end: Scalar, steps: int, *, result: DType) -> Tensor:
    first, last = (as_tensor(as_tensor(n, result), t.F64) for n in (start, end))
    order, step = iota(steps), (last - first) / maximum(steps - 1, 1)
    # Each half counts from its own end, so that both ends are exact.
    is_early = order < maximum(steps // 2, 1)
    return f.where(is_early, first + step * order, last - step * (steps - 1 - order))


@rule("eye eye.m")
def eye(rows: int, columns: int | None = None) -> Tensor:
    return iota(rows).expand_dims(1) == iota(rows if columns is None else columns)


@rule("alias clone contiguous lift_fresh lift_fresh_copy resolve_conj resolve_neg _to_copy")
def same(x: Tensor) -> Tensor:
    return x


@rule("convert_element_type", "prims")
@rule("to.dtype to.device to.dtype_layout to.other type_as")
def converted(x: Tensor, *options: Any, copy: bool = False) -> Tensor:
    """The options only decide the recorded dtype, and whether the result aliases `x`."""
    return x


@rule("detach")
def detach(x: Tensor) -> Tensor:
    return apply(ge.StopGradient, x) if x.dtype.is_inexact else x


@rule("copy")
def copy(x: Tensor, values: Scalar, non_blocking: bool = False) -> Tensor:
    return as_tensor(values, x.dtype).broadcast_to(x.shape)


@rule("one_hot")
def one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    (count,) = extents([x.max() + 1 if num_classes == -1 else num_classes])
    check((x >= 0) & (x < count), IndexError, "a class is out of range for {0} classes", count)
    return x.expand_dims(-1) == iota(count)


def _offsets(x: Tensor) -> Tensor:
    return iota(x.shape[-1]) - iota(x.shape[-2]).expand_dims(1)


rule("tril")(lambda x, diagonal=0: f.where(_offsets(x) <= diagonal, x, as_tensor(0, x.dtype)))
rule("triu")(lambda x, diagonal=0: f.where(_offsets(x) >= diagonal, x, as_tensor(0, x.dtype)))
