"""Softmax, and its logarithm, whether that is one node or is spelt out in several."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.onnx._rules import Ints, axis_of, rule
from msir.passes import producer, same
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


def _log_normaliser(shifted: Tensor, axes: Ints) -> Tensor:
    """`log(sum(exp(shifted)))`, where the peak along `axes` is 0.

    The peak's own 1 is kept out of the sum, so that a result near 0 keeps its digits.
    """
    powers, peaks = apply(ge.Exp, shifted), (shifted == 0).astype(shifted.dtype)
    return apply(ge.Log1p, total(powers - peaks, axes) + (total(peaks, axes) - 1))


@rule("LogSoftmax")
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    if not x.size:
        return x
    wide, axes = widened(x), (axis_of(axis, x.ndim),)
    shifted: Tensor = wide - apply(ge.StopGradient, wide).max(axes, True)
    return (shifted - _log_normaliser(shifted, axes)).astype(x.dtype)


def _before_reshapes(x: Tensor) -> Tensor:
    while found := (
        producer(x, ge.Reshape)
        or producer(x, ge.Squeeze, "axis")
        or producer(x, ge.Unsqueeze, "axes")
    ):
        x = found.x
    return x


def _is_peak(peak: Tensor, x: Tensor, axes: Ints) -> bool:
    """Whether `peak` is the maximum of `x` along `axes`, and broadcasts back along them."""
    if spread := producer(peak, ge.BroadcastTo):
        return peak.shape == x.shape and _is_peak(spread.x, x, axes)
    maximum = producer(_before_reshapes(peak), ge.ReduceMax, "keep_dims")
    if not (maximum and same(maximum.x, x) and maximum.axes == axes):
        return False
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return (1,) * (x.ndim - peak.ndim) + peak.shape == kept


@rule("Log")
def log(x: Tensor) -> Tensor:
    """The logarithm of `sum(exp(v - max(v)))` is taken as LogSoftmax takes it.

    That sum has rounded the small terms away, so the result is computed anew from `v`. The values
    between stay as they are for their other users, and the gradient still reaches the maximum.
    """
    summed = producer(_before_reshapes(x), ge.ReduceSum, "keep_dims")
    powers = summed and producer(summed.x, ge.Exp)
    difference = powers and producer(powers.x, ge.Sub)
    if not (summed and difference and _is_peak(difference.x2, difference.x1, summed.axes)):
        return apply(ge.Log, x)
    shifted = widened(difference.x1) - widened(difference.x2)
    return _log_normaliser(shifted, summed.axes).astype(x.dtype).reshape(x.shape)
