"""Softmax and its logarithm."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical
from msir.lowering.ge_passes.log_softmax import log_normaliser
from msir.lowering.importers.core.rules import axis_of
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_LARGEST_HALF = 65504


@rule("Softmax")
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    axes = (axis_of(axis, x.ndim),)
    if x.dtype is not t.F16 or not 0 < x.shape[axis] <= _LARGEST_HALF:
        return apply(ge.SoftmaxV2, x, axes=axes)
    # ONNX's definition rounds the powers and their sum to half precision, which SoftmaxV2 does not.
    powers = apply(ge.Exp, x - apply(ge.StopGradient, x).max(axes, True))
    return apply(ge.RealDiv, powers, total(powers, axes))


@rule("LogSoftmax")
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    if identical(x.size, 0):
        return x
    wide, axes = widened(x), (axis_of(axis, x.ndim),)
    shifted: Tensor = wide - apply(ge.StopGradient, wide).max(axes, True)
    return (shifted - log_normaliser(shifted, axes)).astype(x.dtype)
