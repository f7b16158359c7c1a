"""The non-linear functions of neural networks."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.elementwise import Unary
from msir.dialects.ge.inference import AnyFloat, check_choice, check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import broadcast, normal_axes

__all__ = [
    "Elu",
    "EluGrad",
    "Gelu",
    "GeluGrad",
    "GeluV2",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "LeakyReluGrad",
    "LogSoftmaxGrad",
    "LogSoftmaxV2",
    "PRelu",
    "Relu",
    "Relu6",
    "Relu6Grad",
    "ReluGrad",
    "Selu",
    "Sigmoid",
    "SigmoidGrad",
    "SoftmaxGrad",
    "SoftmaxV2",
    "Softplus",
    "SoftplusGrad",
    "Swish",
    "TanhGrad",
]


class Relu(Unary):
    """`max(x, 0)`."""

    T = t.SIGNED | t.FLOATING | {t.U8, t.U16, t.QINT8, t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.REAL


class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Softplus(Unary):
    """`log(1 + exp(x))`."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class SoftmaxV2(Operator):
    """`exp(x)`, normalised over all of `axes` jointly."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    attrs = (Attr("axes", Kind.LIST_INT, (-1,)), Attr("half_to_float", Kind.BOOL, False))

    @staticmethod
    def infer(x: Spec, axes: Shape, half_to_float: bool) -> Spec:
        normal_axes(axes, x.ndim)
        return x.cast(t.F32) if half_to_float and x.dtype is t.F16 else x


class LogSoftmaxV2(Operator):
    """The logarithm of SoftmaxV2."""

    T = t.FLOATING | {t.BF16}
    inputs = (Input("logits", T),)
    outputs = (Output("logsoftmax", T),)
    attrs = (Attr("axes", Kind.LIST_INT, (-1,)),)
    also = t.ANY_FLOAT

    @staticmethod
    def infer(logits: Spec, axes: Shape) -> Spec:
        normal_axes(axes, logits.ndim)
        return logits


class Relu6(Unary):
    """`min(max(x, 0), 6)`."""

    inputs = (Input("x", t.REAL),)
    outputs = (Output("y", t.REAL),)


class LeakyRelu(Unary):
    """`x` above 0, and `negative_slope * x` elsewhere."""

    inputs = (Input("x", t.ANY_FLOAT),)
    outputs = (Output("y", t.ANY_FLOAT),)
    attrs = (Attr("negative_slope", Kind.FLOAT, 0.0),)


class PRelu(Operator):
    """`x` above 0, and `weight * x` elsewhere.

    A vector `weight` runs along axis 1, or along the last if the format of `x` puts channels there.
    Any other `weight` broadcasts.
    """

    inputs = (Input("x", t.FLOAT), Input("weight", t.FLOAT))
    outputs = (Output("y", t.FLOAT),)
    agree = ("x", "weight")
    also = t.ANY_FLOAT

    @staticmethod
    def infer(node: Node, x: Spec, weight: Spec) -> Spec:
        if broadcast(x.shape, PRelu.aligned(node, x.shape, weight.shape)) != x.shape:
            raise ValueError(f"cannot stretch 'weight' of shape {weight.shape} to shape {x.shape}")
        return x

    @staticmethod
    def aligned(node: Node, x: Shape, weight: Shape) -> Shape:
        if len(weight) != 1 or node.formats.get("x") in ("NHWC", "NDHWC"):
            return weight
        return weight + (1,) * (len(x) - 2)


class Elu(Unary):
    """`scale * x` above 0, and `scale * alpha * (exp(input_scale * x) - 1)` elsewhere."""

    inputs = (Input("x", t.ANY_FLOAT),)
    outputs = (Output("y", t.ANY_FLOAT),)
    attrs = (
        Attr("alpha", Kind.FLOAT, 1.0),
        Attr("scale", Kind.FLOAT, 1.0),
        Attr("input_scale", Kind.FLOAT, 1.0),
    )


class Selu(Unary):
    """Elu with the self-normalising `alpha` and `scale`; for integers the result is truncated."""

    T = t.ANY_FLOAT | {t.I32, t.I8}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Gelu(Unary):
    """The tanh approximation of `x` times the standard normal distribution function."""

    inputs = (Input("x", t.FLOAT),)
    outputs = (Output("y", t.FLOAT),)


class GeluV2(Operator):
    """`x` times the standard normal distribution function, or Gelu if `approximate` is "tanh"."""

    inputs = (Input("x", t.FLOAT),)
    outputs = (Output("y", t.FLOAT),)
    attrs = (Attr("approximate", Kind.STRING, "none"),)
    also = t.ANY_FLOAT

    @staticmethod
    def infer(x: Spec, approximate: str) -> Spec:
        check_choice("approximate", approximate, ("none", "tanh"))
        return x


class Swish(Unary):
    """`x * sigmoid(scale * x)`."""

    inputs = (Input("x", t.FLOAT),)
    outputs = (Output("y", t.FLOAT),)
    attrs = (Attr("scale", Kind.FLOAT, 1.0),)


class HardSigmoid(AnyFloat):
    """`alpha * input_x + beta`, clamped to [0, 1]. Int32 gives Float32."""

    inputs = (Input("input_x", t.FLOAT | {t.I32}),)
    outputs = (Output("output_y", t.FLOAT),)
    attrs = (Attr("alpha", Kind.FLOAT, 0.16666666), Attr("beta", Kind.FLOAT, 0.5))

    @staticmethod
    def infer(input_x: Spec) -> Spec:
        return input_x if input_x.dtype.is_float else input_x.cast(t.F32)


class HardSwish(Unary):
    """`x * relu6(x + 3) / 6`."""

    inputs = (Input("x", t.FLOAT),)
    outputs = (Output("y", t.FLOAT),)


class ActivationGradient(Operator):
    """All inputs have one shape and dtype."""

    also = t.ANY_FLOAT

    def __init_subclass__(cls) -> None:
        cls.agree = tuple(port.name for port in cls.inputs)
        super().__init_subclass__()

    @staticmethod
    def infer(node: Node) -> Spec:
        first: Spec = node.operands[0]
        for port, spec in node.wired():
            check_shape(port.name, spec.shape, first.shape)
        normal_axes(node.attrs.get("axes", node.attrs.get("axis", ())), first.ndim)
        return first


class ReluGrad(ActivationGradient):
    """`gradients` where `features` is above 0."""

    inputs = (Input("gradients", t.REAL), Input("features", t.REAL))
    outputs = (Output("backprops", t.REAL),)


class Relu6Grad(ActivationGradient):
    """`gradients` where `features` is strictly between 0 and 6."""

    inputs = (Input("gradients", t.REAL), Input("features", t.REAL))
    outputs = (Output("backprops", t.REAL),)


class LeakyReluGrad(ActivationGradient):
    """The gradient of LeakyRelu at the input `features`."""

    inputs = (Input("gradients", t.ANY_FLOAT), Input("features", t.ANY_FLOAT))
    outputs = (Output("backprops", t.ANY_FLOAT),)
    attrs = (Attr("negative_slope", Kind.FLOAT, 0.0),)


class EluGrad(ActivationGradient):
    """The gradient of Elu with default attributes, from its result `activations`."""

    inputs = (Input("grads", t.ANY_FLOAT), Input("activations", t.ANY_FLOAT))
    outputs = (Output("y", t.ANY_FLOAT),)


class GeluGrad(ActivationGradient):
    """The gradient of Gelu at the input `x`. It has no need of the result `y`."""

    inputs = (Input("dy", t.FLOAT), Input("x", t.FLOAT), Input("y", t.FLOAT))
    outputs = (Output("z", t.FLOAT),)


class SigmoidGrad(ActivationGradient):
    """`dy * y * (1 - y)`, with the conjugate of `y` if `complex_conj`."""

    inputs = (Input("y", t.UNARY), Input("dy", t.UNARY))
    outputs = (Output("z", t.UNARY),)
    attrs = (Attr("complex_conj", Kind.BOOL, False),)


class TanhGrad(ActivationGradient):
    """`dy * (1 - y * y)`, with the conjugate of `y` if `complex_conj`."""

    inputs = (Input("y", t.UNARY), Input("dy", t.UNARY))
    outputs = (Output("z", t.UNARY),)
    attrs = (Attr("complex_conj", Kind.BOOL, False),)


class SoftplusGrad(ActivationGradient):
    """`gradients * sigmoid(features)`."""

    inputs = (Input("gradients", t.ANY_FLOAT), Input("features", t.ANY_FLOAT))
    outputs = (Output("backprops", t.ANY_FLOAT),)


class SoftmaxGrad(ActivationGradient):
    """The gradient of SoftmaxV2, from its result."""

    T = t.FLOAT | {t.I32, t.I8, t.U8}
    inputs = (Input("softmax", T), Input("grad_softmax", T))
    outputs = (Output("grad_x", T),)
    attrs = (Attr("axes", Kind.LIST_INT, (-1,)),)


class LogSoftmaxGrad(ActivationGradient):
    """The gradient of LogSoftmaxV2, from its result, which is `x`."""

    inputs = (Input("grad", t.FLOAT), Input("x", t.FLOAT))
    outputs = (Output("y", t.FLOAT),)
    attrs = (Attr("axis", Kind.LIST_INT, (-1,)),)
