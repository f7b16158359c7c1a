"""Activations, and their gradient operators."""

import math
from functools import partial

import numpy as np
from operators.table.arithmetic import SHAPES, unary
from operators.table.case import (
    DIFFERENCES,
    case,
    derived,
    given,
    pulled_back,
    x,
)

from msir.dialects import dtypes as t
from msir.dialects import ge

erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def gelu(a):
    """`a * (1 + tanh(u)) / 2`, written so that it does not cancel."""
    u = math.sqrt(2 / math.pi) * (a + 0.044715 * a**3)
    return a * np.exp(u) / (2 * np.cosh(u))


def softmax(a, axes=-1):
    return np.exp(a) / np.exp(a).sum(axes, keepdims=True)


def elu(a, alpha=1, scale=1, input_scale=1):
    return scale * np.where(a > 0, a, alpha * np.expm1(a * np.float64(input_scale)))


unary(ge.Relu, lambda a: np.maximum(a, 0))
unary(ge.Relu6, lambda a: np.clip(a, 0, 6), high=9)
unary(ge.Sigmoid, sigmoid)
unary(ge.Softplus, lambda a: np.logaddexp(a, 0))
unary(ge.LeakyRelu, lambda a: np.maximum(a, 0.2 * a), negative_slope=0.2)
unary(
    ge.Elu, partial(elu, alpha=0.5, scale=2, input_scale=3), alpha=0.5, scale=2.0, input_scale=3.0
)
unary(ge.Selu, partial(elu, alpha=1.6732632423543772848, scale=1.0507009873554804934))
unary(ge.Gelu, gelu)
unary(ge.GeluV2, lambda a: a * erfc(-a / math.sqrt(2)) / 2)
case(ge.GeluV2, lambda a: a * erfc(-a / math.sqrt(2)) / 2, x(9, low=-12, high=-4))
case(ge.GeluV2, gelu, x(5), approximate="tanh")
unary(ge.Swish, lambda a: a * sigmoid(1.5 * a), scale=1.5)
unary(
    ge.HardSigmoid,
    lambda a: np.clip(0.2 * a + 0.4, 0, 1),
    alpha=0.2,
    beta=0.4,
    gives=lambda dtype: dtype if dtype.is_float else t.F32,
)
unary(ge.HardSwish, lambda a: a * np.clip(a + 3, 0, 6) / 6)
case(ge.PRelu, lambda a, w: np.where(a > 0, a, a * w[:, None]), x(2, 3, 3), x(3))
case(ge.PRelu, lambda a, w: np.where(a > 0, a, a * w), x(1, 3, 1, 3), x(3), formats={"x": "NHWC"})
case(ge.PRelu, lambda a, w: np.where(a > 0, a, a * w), x(), x())
case(ge.PRelu, lambda a, w: a, x(0, 3), x(1))
FAR, TAIL = given([-1000, -80, 100, 1000]), math.exp(-80)
for operator, limits in {
    ge.Sigmoid: [0, TAIL, 1, 1], ge.Softplus: [0, TAIL, 100, 1000], ge.Gelu: [0, 0, 100, 1000], ge.Swish: [0, -80 * TAIL, 100, 1000],
    ge.Elu: [-1, -1, 100, 1000], ge.SoftmaxV2: [0, 0, 0, 1], ge.LogSoftmaxV2: [-2000, -1080, -900, 0],
}.items():  # fmt: skip
    case(operator, lambda _, limits=limits: np.array(limits), FAR, only={t.F32, t.F64})
for shape, axes in [((3, 5), (-1,)), ((2, 3, 2), (0, 2)), ((2, 0), (1,)), ((), ())]:
    case(ge.SoftmaxV2, partial(softmax, axes=axes), x(*shape), axes=axes)
    case(ge.LogSoftmaxV2, lambda a, axes=axes: np.log(softmax(a, axes)), x(*shape), axes=axes)
    case(
        ge.SoftmaxGrad,
        lambda y, dy, axes=axes: y * dy - y * (y * dy).sum(axes, keepdims=True),
        x(*shape, low=0, high=1),
        x(*shape),
        axes=axes,
    )
    case(
        ge.LogSoftmaxGrad,
        lambda dy, y, axes=axes: dy - np.exp(y) * dy.sum(axes, keepdims=True),
        x(*shape),
        x(*shape, high=0),
        axis=axes,
    )
case(
    ge.SoftmaxV2,
    softmax,
    x(5),
    half_to_float=True,
    gives=lambda dtype: t.F32 if dtype is t.F16 else dtype,
)
for shape in SHAPES:
    pair = x(*shape), x(*shape, high=9)
    case(ge.ReluGrad, lambda dy, a: dy * (a > 0), *pair)
    case(ge.Relu6Grad, lambda dy, a: dy * (a > 0) * (a < 6), *pair)
    case(ge.LeakyReluGrad, lambda dy, a: dy * np.where(a > 0, 1, 0.2), *pair, negative_slope=0.2)
    case(ge.EluGrad, lambda dy, y: dy * np.minimum(y + 1, 1), *pair)
    case(ge.SoftplusGrad, lambda dy, a: dy * sigmoid(a), *pair)
    case(
        ge.GeluGrad,
        lambda dy, a, _: pulled_back(gelu, a, dy),
        *pair,
        derived(lambda _, a: gelu(a)),
        **DIFFERENCES,
    )
    case(ge.SigmoidGrad, lambda y, dy: dy * y * (1 - y), *pair)
    case(ge.TanhGrad, lambda y, dy: dy * (1 - y) * (1 + y), *pair)
case(ge.SigmoidGrad, lambda y, dy: dy * np.conj(y - y**2), x(3), x(3), complex_conj=True)
case(ge.TanhGrad, lambda y, dy: dy * np.conj(1 - y**2), x(3), x(3), complex_conj=True)
