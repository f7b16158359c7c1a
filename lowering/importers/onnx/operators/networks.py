"""Matrix products and normalisations."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.rules import Ints, axis_of, unsupported
from msir.lowering.importers.onnx.rules import rule
from msir.lowering.importers.onnx.types import dtype_of
from msir.runtime.functions.arithmetic import matmul, where
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.windows import per_channel, windows
from msir.runtime.operators.axes import other_axes, total
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply, apply_all

rule("MatMul")(matmul)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if not x.dtype.is_integer:
        return x * factor
    if factor != int(factor):
        raise unsupported(f"scaling integers by {factor}")
    return x * int(factor)


@rule("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    left, right = widened(a), widened(b)
    if a.dtype.is_float and a.ndim == 2:
        y = apply(ge.MatMul, left, right, transpose_x1=bool(trans_a), transpose_x2=bool(trans_b))
    else:
        left = left.swapaxes(-1, -2) if trans_a and a.ndim > 1 else left
        y = matmul(left, right.T if trans_b else right)
    y = _scaled(y, alpha)
    if c is not None and beta != 0:
        y = y + _scaled(widened(c), beta).broadcast_to(y.shape)
    return y.astype(a.dtype)


@rule("Det")
def determinant(x: Tensor) -> Tensor:
    return x.det()


@rule("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return apply(ge.Einsum, inputs, equation=equation.replace(" ", ""), N=len(inputs))


def _moments(x: Tensor, axes: Ints) -> tuple[Tensor, Tensor]:
    mean = apply(ge.ReduceMean, x, axes, keep_dims=True)
    return mean, apply(ge.ReduceMean, apply(ge.Square, x - mean), axes, keep_dims=True)


@rule("BatchNormalization", frozen=(3, 4))
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Tensor]:
    wide, running = widened(x), []
    statistics = [part.astype(wide.dtype) for part in (mean, variance)]
    if training_mode:
        fresh = [part.reshape(mean.shape) for part in _moments(wide, other_axes(x.ndim, 1))]
        running = [
            (old * momentum + new * (1 - momentum)).astype(mean.dtype)
            for old, new in zip(statistics, fresh)
        ]
        statistics = fresh
    scale, bias = scale.astype(wide.dtype), bias.astype(wide.dtype)
    if wide.ndim == 4 and wide.dtype is t.F32 and not training_mode:
        y, *_ = apply_all(
            ge.BatchNorm,
            wide,
            scale,
            bias,
            *statistics,
            epsilon=epsilon,
            data_format="NCHW",
            is_training=False,
        )
    else:
        scale, bias, mean, variance = (per_channel(part, x) for part in (scale, bias, *statistics))
        y = (wide - mean) * (apply(ge.Rsqrt, variance + epsilon) * scale) + bias
    return [y.astype(x.dtype), *running]


@rule("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    mean, variance = _moments(widened(x), tuple(range(2, x.ndim)))
    normal = (widened(x) - mean) * apply(ge.Rsqrt, variance + epsilon)
    return (normal * per_channel(widened(scale), x) + per_channel(widened(bias), x)).astype(x.dtype)


@rule("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    """ONNX's own function subtracts the square of the mean, which loses digits."""
    stash = dtype_of(stash_type)
    wide = widened(x).astype(t.F64) if stash is t.F64 else widened(x)
    mean, variance = _moments(wide, tuple(range(axis_of(axis, x.ndim), x.ndim)))
    inverse = apply(ge.Rsqrt, variance + epsilon)
    y = ((wide - mean) * inverse).astype(x.dtype) * scale
    return [y if bias is None else y + bias, mean.astype(stash), inverse.astype(stash)]


@rule("LpNormalization")
def lp_norm(x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    norm = total(abs(widened(x)) ** p, (axis_of(axis, x.ndim),))
    return (widened(x) / where(norm == 0, 1, norm) ** (1 / p)).astype(x.dtype)


@rule("LRN")
def local_response(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = apply(ge.Square, widened(x)).swapaxes(1, -1)
    pads = [((size - 1) // 2, size // 2)]
    sums = windows(squares, (size,), (1,), pads, (1,)).sum(-1).swapaxes(1, -1)
    return (widened(x) / (bias + alpha / size * sums) ** beta).astype(x.dtype)
