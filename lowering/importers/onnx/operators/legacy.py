"""What operators meant before opset 13, where that differs from their current rules.

An attribute that later became an input, such as Squeeze's `axes`, needs nothing here: it reaches
the same parameter by name.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import onnx

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.lowering.importers.core.loops import Values, repeat
from msir.lowering.importers.core.random_keys import within
from msir.lowering.importers.core.rules import Ints, Subgraph, axis_of, constant, unsupported
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.onnx.operators import (
    control,
    elementwise,
    indexing,
    networks,
    random,
    reduction,
    shape,
    softmax,
)
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def _on_rows(function: Callable[[Tensor], Tensor], x: Tensor, axis: int = 1) -> Tensor:
    """All the axes from `axis` on count as one."""
    return function(shape.flatten(x, axis)).reshape(x.shape)


rule("Softmax", before=13)(partial(_on_rows, softmax.softmax))
rule("LogSoftmax", before=13)(partial(_on_rows, softmax.log_softmax))
rule("Hardmax", before=13)(partial(_on_rows, reduction.hardmax))
rule("Scatter", before=11)(indexing.scatter_elements)


def _binary(
    operator: type[ge.Operator], a: Tensor, b: Tensor, broadcast: int = 0, axis: int | None = None
) -> Tensor:
    """Only `b` broadcasts, and its first axis lines up with `axis` of `a`."""
    if not broadcast and a.shape != b.shape:
        raise ValueError(f"needs equal shapes or broadcast = 1, got {a.shape} and {b.shape}")
    if broadcast and axis is not None and b.size != 1:
        b = b.reshape((*b.shape, *[1] * (a.ndim - axis_of(axis, a.ndim) - b.ndim)))
    return apply(operator, a, b.broadcast_to(a.shape))


for _name in ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Sub", "Xor"):
    rule(_name, before=7)(partial(_binary, elementwise.OPERATORS[_name]))
rule("Pow", before=7)(partial(_binary, ge.Pow))


@rule("Gemm", also=("alpha", "beta", "trans_a", "trans_b"), before=7)
def gemm(a: Tensor, b: Tensor, c: Tensor, broadcast: int = 0, **options: Any) -> Tensor:
    y = networks.gemm(a, b, c, **options)
    if not broadcast and c.shape != y.shape:
        raise ValueError(f"needs C of shape {y.shape} or broadcast = 1, got {c.shape}")
    return y


@rule("PRelu", before=7)
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    """A vector holds a slope for each channel."""
    is_per_channel = slope.ndim == 1 and x.ndim > 1
    return elementwise.parametric_relu(x, along(slope, 1, x.ndim) if is_per_channel else slope)


@rule("Selu", before=6)
def selu(x: Tensor, alpha: float = 1.6732, gamma: float = 1.0507) -> Tensor:
    return elementwise.elu(x, alpha) * gamma


@rule("HardSigmoid", before=6)
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


@rule("Clip", before=11)
def clip(x: Tensor, min: float = -_LARGEST_FLOAT, max: float = _LARGEST_FLOAT) -> Tensor:
    return elementwise.clip(x, *(constant(limit, t.F32).astype(x.dtype) for limit in (min, max)))


@rule("Cast", before=6)
def cast(x: Tensor, to: str) -> Tensor:
    return elementwise.cast(x, onnx.TensorProto.DataType.Value(to))


@rule("Concat", before=4)
def concat(*inputs: Tensor, axis: int = 1) -> Tensor:
    return shape.concat(*inputs, axis=axis)


@rule("Pad", before=11)
def pad(x: Tensor, pads: Ints, mode: str = "constant", value: float = 0.0) -> Tensor:
    return shape.pad(x, pads, constant(value, x.dtype), mode=mode)


@rule("Tile", known=(1, 2), before=6)
def tile(x: Tensor, tiles: Any, axis: Any) -> Tensor:
    count, axis = (int(np.asarray(number).item()) for number in (tiles, axis))
    return shape.tile(x, tuple(count if at == axis_of(axis, x.ndim) else 1 for at in range(x.ndim)))


@rule("OneHot", reads=(1,), before=11)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    """A negative index is out of range, and does not count from the end."""
    indices, count = indices.astype(t.I64), depth.astype(t.I64).reshape(())
    return indexing.one_hot(where(indices < 0, count, indices), depth, values, axis)


@rule("Dropout", before=12)
def dropout(x: Tensor, ratio: float = 0.5) -> list[Tensor]:
    """A node cannot ask for training mode, so `ratio` has no effect."""
    return [x, constant(True).broadcast_to(x.shape)]


@rule("Dropout", before=10)
def dropout_with_numeric_mask(x: Tensor, ratio: float = 0.5) -> list[Tensor]:
    return [y.astype(x.dtype) for y in dropout(x)]


@rule("Dropout", before=7)
def dropout_with_mode(
    x: Tensor, context: Context, key: Tensor | None = None, is_test: int = 0, ratio: float = 0.5
) -> list[Tensor]:
    results = random.dropout(x, constant(ratio), constant(not is_test), context=context, key=key)
    return [y.astype(x.dtype) for y in results]


@rule("BatchNormalization", frozen=(3, 4), also=("epsilon", "momentum"), before=9)
def batch_norm(
    x: Tensor, *parameters: Tensor, is_test: int = 1, spatial: int = 1, **options: Any
) -> list[Tensor]:
    """A node with one output is in test mode. Without `spatial`, each cell is a channel."""
    if not is_test:
        raise unsupported("training mode before opset 14")
    if spatial or parameters[0].ndim == 1:
        scale, bias, mean, variance = parameters
        return networks.batch_norm(x, scale, bias, mean, variance, **options)
    cells = x.reshape((x.shape[0], prod(x.shape[1:])))
    (y,) = batch_norm(cells, *(part.reshape((-1,)) for part in parameters), **options)
    return [y.reshape(x.shape)]


@rule("Scan", before=9)
def batched_scan(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    context: Context,
    num_scan_inputs: int,
    directions: Ints = (),
) -> Values:
    """Every input has a batch axis first, and each of its items is scanned alone."""
    if lengths is not None:
        raise unsupported("sequence_lens")

    def step(item: Tensor, state: Values) -> Values:
        return control.scan(
            *(apply(ge.GatherV2, x, item, 0) for x in inputs),
            body=body,
            context=within(context, item),
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )

    return repeat(inputs[0].shape[0], step, [])
