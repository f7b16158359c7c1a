"""Biases, normalisations and losses."""

from functools import partial

from msir.dialects import ge
from msir.lowering.importers.core.rules import chosen
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

CHANNELS_FIRST = {"NHWC": False, "NDHWC": False, "NCHW": True, "NCDHW": True}

rule("Softmax")(lambda x: apply(ge.SoftmaxV2, x, axes=(-1,)))
rule("LogSoftmax")(lambda x: apply(ge.LogSoftmaxV2, x, axes=(-1,)))
for _operator in (ge.SoftmaxCrossEntropyWithLogits, ge.SparseSoftmaxCrossEntropyWithLogits):
    rule(_operator.__name__)(partial(apply_all, _operator))


@rule("BiasAdd", "BiasAddV1")
def add_bias(x: Tensor, bias: Tensor, data_format: str = "NHWC") -> Tensor:
    if chosen("data_format", data_format, CHANNELS_FIRST):
        return apply(ge.Add, x, along(bias, 1, x.ndim))
    return apply(ge.BiasAdd, x, bias)


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", frozen=(3, 4))
def batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    """The outputs after the third are scratch space for TensorFlow's own gradient."""
    is_first, image = chosen("data_format", data_format, CHANNELS_FIRST), x
    if x.ndim == 5:
        at = 2 if is_first else 1
        image = x.reshape((*x.shape[:at], x.shape[at] * x.shape[at + 1], *x.shape[at + 2 :]))
    # In training, the statistics may be empty, unless they are to be averaged with the batch's.
    statistics = (None, None) if is_training and exponential_avg_factor == 1 else (mean, variance)
    y, *moments = apply_all(
        ge.BatchNorm,
        widened(image),
        scale,
        offset,
        *statistics,
        epsilon=epsilon,
        data_format="NCHW" if is_first else "NHWC",
        is_training=is_training,
        exponential_avg_factor=exponential_avg_factor,
    )
    return [y.reshape(x.shape).astype(x.dtype), *moments[:2]]


@rule("BatchNormWithGlobalNormalization", frozen=(1, 2))
def first_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor,
    scale: Tensor,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    factor = apply(ge.Rsqrt, variance + variance_epsilon)
    return (x - mean) * (factor * scale if scale_after_normalization else factor) + offset


@rule("LRN")
def local_response_norm(
    x: Tensor, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    return apply(ge.LRN, x, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta)
