"""QuantizeLinear to a type of `small_types`."""

from functools import partial

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.onnx.operators.quantisation import broadcastable
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.small_types import SMALL_TYPES, narrowed
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


@rule("msir.QuantizeSmall")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    output_dtype: int,
    axis: int = 1,
    block_size: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    spread = partial(broadcastable, x=x, axis=axis, block_size=block_size)
    kind, dtype = SMALL_TYPES[output_dtype], dtype_of(precision) if precision else scale.dtype
    steps = (x.astype(dtype) / spread(scale).astype(dtype)).astype(t.F32)
    steps = apply(ge.Round, steps) if kind.holder.is_integer else steps
    steps = steps if zero is None else steps + spread(zero).astype(t.F32)
    if kind.holder.is_integer:
        return steps.clamp(int(kind.values.min()), int(kind.values.max())).astype(kind.holder)
    return narrowed(steps, kind, saturate)
