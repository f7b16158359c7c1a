"""ONNX Runtime's quantised functions: each dequantises its inputs, and quantises the float result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msir.dialects import ge
from msir.lowering.importers.core.rules import Ints, axis_of, constant
from msir.lowering.importers.onnx.operators import windows
from msir.lowering.importers.onnx.operators.quantisation import real, saturated
from msir.lowering.importers.onnx.rules import rule
from msir.runtime.functions.arithmetic import where
from msir.runtime.functions.shape import concat
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return real(x, scale.reshape(()), None if zero is None else zero.reshape(()))


def _quantised(y: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    zero = constant(0, like.dtype) if zero is None else zero.reshape(())
    return saturated(y / scale.reshape(()), zero)


def _unary(*names: str, also: tuple[str, ...] = ()) -> Callable[[Callable[..., Tensor]], None]:
    """Register a function on floats, which takes the attributes `also`."""

    def register(function: Callable[..., Tensor]) -> None:
        @rule(*(f"com.microsoft.{name}" for name in names), also=also)
        def apply_to_steps(
            x: Tensor,
            x_scale: Tensor,
            x_zero: Tensor | None,
            scale: Tensor,
            zero: Tensor | None = None,
            **attributes: Any,
        ) -> Tensor:
            return _quantised(function(_real(x, x_scale, x_zero), **attributes), scale, zero, x)

    return register


@_unary("QLinearSigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return apply(ge.Sigmoid, x)


@_unary("QLinearLeakyRelu", also=("alpha",))
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return apply(ge.LeakyRelu, x, negative_slope=alpha)


@_unary("QLinearSoftmax", also=("axis", "opset"))
def softmax(x: Tensor, opset: int, axis: int | None = None) -> Tensor:
    """Before opset 13, Softmax took all the axes from `axis` on as one."""
    first = axis_of((1 if opset < 13 else -1) if axis is None else axis, x.ndim)
    return apply(ge.SoftmaxV2, x, axes=tuple(range(first, x.ndim if opset < 13 else first + 1)))


@_unary("QLinearReduceMean", also=("axes", "keepdims"))
def mean(x: Tensor, axes: Ints, keepdims: int) -> Tensor:
    return apply(ge.ReduceMean, x, axes, keep_dims=bool(keepdims))


@_unary("QLinearGlobalAveragePool", also=("channels_last",))
def global_average_pool(x: Tensor, channels_last: int = 0) -> Tensor:
    space = range(1, x.ndim - 1) if channels_last else range(2, x.ndim)
    return apply(ge.ReduceMean, x, tuple(space), keep_dims=True)


@_unary("QLinearAveragePool", also=(*windows.GEOMETRY, "count_include_pad", "channels_last"))
def average_pool(x: Tensor, channels_last: int = 0, **geometry: Any) -> Tensor:
    if channels_last:
        return windows.average_pool(x.movedim(-1, 1), **geometry).movedim(1, -1)
    return windows.average_pool(x, **geometry)


def _binary(
    operator: type[ge.Operator],
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    y = apply(operator, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _quantised(y, scale, zero, a)


rule("com.microsoft.QLinearAdd")(partial(_binary, ge.Add))
rule("com.microsoft.QLinearMul")(partial(_binary, ge.Mul))


@rule("com.microsoft.QLinearWhere")
def select(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    y = where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _quantised(y, scale, zero, a)


@rule("com.microsoft.QLinearConcat")
def join(scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    """`inputs` has a Tensor, its scale and its zero point for each part."""
    if not inputs or len(inputs) % 3:
        raise ValueError(f"needs three inputs for each part, got {len(inputs)}")
    parts = map(_real, inputs[::3], inputs[1::3], inputs[2::3])
    return concat([_quantised(part, scale, zero, zero) for part in parts], axis)
