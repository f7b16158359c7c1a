"""The layers of neural networks. Gradient operators are held to differences of the forward reference."""

import math
from functools import partial

import numpy as np
from operators.table.arithmetic import SHAPES, erf, unary
from operators.table.arrays import channels_first
from operators.table.case import (
    accumulated,
    case,
    derived,
    given,
    pulled_back,
    same,
    single,
    transposed,
    x,
)

from msir.dialects import dtypes as t
from msir.dialects import ge

NCHW = {"data_format": "NCHW"}
DIFFERENCES = {"least_tolerance": 1e-8}
"""What central differences can tell in double precision."""


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def gelu(a):
    return 0.5 * a * (1 + np.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a**3)))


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
unary(ge.GeluV2, lambda a: a * (1 + erf(a / math.sqrt(2))) / 2)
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
FAR = given([-1000, -100, 100, 1000])
for operator, limits in {
    ge.Sigmoid: [0, 0, 1, 1], ge.Softplus: [0, 0, 100, 1000], ge.Gelu: [0, 0, 100, 1000], ge.Swish: [0, 0, 100, 1000],
    ge.Elu: [-1, -1, 100, 1000], ge.SoftmaxV2: [0, 0, 0, 1], ge.LogSoftmaxV2: [-2000, -1100, -900, 0],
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


def cross_entropy(logits, labels):
    return -(labels * np.log(softmax(logits))).sum(1), softmax(logits) - labels


def likelihood(reduction, logs, target, weight=(1, 1, 1)):
    kept = [(at, int(target[at])) for at in np.ndindex(target.shape) if target[at] != -100]
    losses, total = np.zeros(target.shape), sum(weight[label] for _, label in kept)
    for at, label in kept:
        losses[at] = -weight[label] * logs[at][label]
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction], total


for labels in (np.int32([2, 0, 2, 1, 1]), np.int64([])):
    case(
        ge.SoftmaxCrossEntropyWithLogits,
        cross_entropy,
        x(len(labels), 3),
        x(len(labels), 3, low=0, high=1),
    )
    case(
        ge.SparseSoftmaxCrossEntropyWithLogits,
        lambda a, c: cross_entropy(a, np.eye(3)[c]),
        x(len(labels), 3),
        labels,
    )
case(ge.SoftmaxCrossEntropyWithLogits, cross_entropy, x(2, 3), x(3, low=0, high=1))
for reduction in ("none", "sum", "mean"):
    case(
        ge.NLLLoss,
        partial(likelihood, reduction),
        x(4, 3, high=0),
        np.int32([2, -100, 0, 2]),
        x(3, low=1),
        reduction=reduction,
    )
case(ge.NLLLoss, partial(likelihood, "mean"), x(3), np.array(1))
case(ge.NLLLoss, partial(likelihood, "sum"), x(0, 3), np.int32([]), reduction="sum")


def convolve(
    image, filter, bias=0, strides=(1, 1), dilations=(1, 1), pads=(0, 0, 0, 0), groups=1, fill=0
):
    """NHWC by HWCN, one pixel and one output channel at a time."""
    padded = np.pad(image * 1.0, [(0, 0), pads[:2], pads[2:], (0, 0)], constant_values=fill)
    *sizes, width, count = filter.shape
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    tops, lefts = (
        range(0, n - span + 1, s) for n, span, s in zip(padded.shape[1:], spans, strides)
    )
    y = np.zeros((len(image), len(tops), len(lefts), count))
    for i, j, o in np.ndindex(y.shape[1:]):
        first = o // (count // groups) * width
        patch = padded[
            :,
            tops[i] : tops[i] + spans[0] : dilations[0],
            lefts[j] : lefts[j] + spans[1] : dilations[1],
            first : first + width,
        ]
        y[:, i, j, o] = (patch * filter[..., o]).sum((1, 2, 3))
    return y + bias


def depthwise(image, filter, bias=0, **geometry):
    each = [convolve(image[..., [c]], filter[:, :, [c]], **geometry) for c in range(image.shape[3])]
    return np.concatenate(each, -1) + bias


def bias_dtype(dtype):
    return t.F32 if dtype is t.BF16 else accumulated(dtype)


def convolutions(image, filter, groups, strides, dilations, pads):
    geometry = {"strides": strides, "dilations": dilations, "pads": pads}
    attrs = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "pads": pads}
    forward, hwcn = partial(convolve, groups=groups, **geometry), {"filter": "HWCN"}
    dy = x(*forward(np.zeros(image), np.zeros(filter)).shape)

    def dx(w, dy, forward=forward):
        return transposed(lambda a: forward(a, w), image, dy)

    def dw(a, shape, dy, forward=forward):
        return transposed(lambda w: forward(a, w), shape, dy)

    grouped = attrs | {"groups": groups}
    case(
        ge.Conv2D,
        forward,
        x(*image),
        x(*filter),
        x(filter[3], dtype=bias_dtype),
        formats=hwcn,
        gives=accumulated,
        **grouped,
    )
    case(
        ge.Conv2DBackpropInput,
        lambda _, w, dy: dx(w, dy),
        image,
        x(*filter),
        dy,
        formats=hwcn,
        **grouped,
    )
    case(
        ge.Conv2DBackpropFilter,
        dw,
        x(*image),
        filter,
        dy,
        formats={"y": "HWCN"},
        gives=single,
        **grouped,
    )
    case(
        ge.Conv2DTranspose,
        lambda _, a, w, b: dx(w, a) + b,
        image,
        dy,
        x(*filter),
        x(image[3], dtype=bias_dtype),
        formats=hwcn,
        gives=accumulated,
        **grouped,
    )
    forward, filter = partial(depthwise, **geometry), (*filter[:2], image[3], 2)
    dy = x(*dy.shape[:3], 2 * image[3])
    case(
        ge.DepthwiseConv2D,
        forward,
        x(*image),
        x(*filter),
        x(dy.shape[3], dtype=bias_dtype),
        gives=accumulated,
        **attrs,
    )
    case(
        ge.DepthwiseConv2DBackpropInput,
        lambda _, w, dy: dx(w, dy, forward),
        image,
        x(*filter),
        dy,
        **attrs,
    )
    case(
        ge.DepthwiseConv2DBackpropFilter,
        partial(dw, forward=forward),
        x(*image),
        filter,
        dy,
        gives=t.F32,
        **attrs,
    )


convolutions((1, 5, 3, 2), (3, 2, 1, 4), 2, (2, 1), (1, 2), (1, 0, 0, 1))
convolutions((2, 3, 2, 2), (2, 2, 2, 1), 1, (1, 1), (2, 1), (0, 1, 2, 0))
convolutions((0, 2, 2, 1), (1, 1, 1, 2), 1, (1, 1), (1, 1), (0, 0, 0, 0))
UNIT = {"strides": (1, 1, 1, 1), "pads": (1, 0, 0, 1)}
case(
    ge.Conv2D,
    channels_first(lambda a, w: convolve(a, w.transpose(2, 3, 1, 0), pads=UNIT["pads"], fill=-7)),
    x(1, 2, 3, 3, low=-99, high=99),
    x(3, 2, 2, 2),
    formats={"x": "NCHW"},
    offset_x=-7,
    only={t.I8},
    gives=t.I32,
    **UNIT,
)
case(
    ge.DepthwiseConv2D,
    channels_first(lambda a, w: depthwise(a, w.transpose(2, 3, 1, 0), pads=UNIT["pads"])),
    x(1, 3, 3, 2),
    x(2, 3, 2, 1),
    formats={"filter": "NCHW"},
    gives=accumulated,
    **UNIT,
    **NCHW,
)


def stamped(_, a, w):
    """A transposed convolution of one row and one channel: stride 2, dilation 3, 2 cells more."""
    y = np.zeros(2 * (a.size - 1) + 3 * (w.size - 1) + 1 + 2)
    for i, k in np.ndindex(a.size, w.size):
        y[2 * i + 3 * k] += float(a.flat[i]) * float(w.flat[k])
    return y.reshape(1, 1, 1, -1)


case(
    ge.Conv2DTranspose,
    stamped,
    (0, 0, 0, 0),
    x(1, 1, 1, 3),
    x(1, 1, 1, 2),
    strides=(1, 1, 1, 2),
    dilations=(1, 1, 1, 3),
    pads=(0, 0, 0, 0),
    output_padding=(0, 0, 0, 2),
    gives=accumulated,
    **NCHW,
)


def pool(combine, rows, columns, image):
    """`rows` and `columns` list the bounds of each window, as worked out by hand. NHWC."""
    cells = [
        [combine(image[:, top:bottom, left:right], axis=(1, 2)) for left, right in columns]
        for top, bottom in rows
    ]
    return np.moveaxis(np.array(cells), 2, 0)


def to_first_largest(rows, columns, image, _, dy):
    dx = np.zeros_like(dy, shape=image.shape)
    for n, i, j, c in np.ndindex(dy.shape):
        window = (n, slice(*rows[i]), slice(*columns[j]), c)
        dx[window][np.unravel_index(image[window].argmax(), image[window].shape)] += dy[n, i, j, c]
    return dx


def poolings(operators, image, rows, columns, **attrs):
    maximum, maximum_grad, average, average_grad = operators
    largest, mean = (partial(pool, combine, rows, columns) for combine in (np.max, np.mean))
    dy, attrs = x(image[0], len(rows), len(columns), image[3]), attrs | {"data_format": "NHWC"}
    case(maximum, largest, x(*image), **attrs)
    case(
        maximum_grad,
        partial(to_first_largest, rows, columns),
        x(*image),
        derived(largest),
        dy,
        varied=(2,),
        **attrs,
    )
    case(average, mean, x(*image), **attrs)
    case(average_grad, partial(transposed, mean), image, dy, **attrs)


PLAIN = ge.MaxPool, ge.MaxPoolGrad, ge.AvgPool, ge.AvgPoolGrad
PADDED = ge.MaxPoolV3, ge.MaxPoolV3Grad, ge.AvgPoolV2, ge.AvgPoolV2Grad
WINDOW = {"ksize": (1, 3, 2, 1), "strides": (1, 2, 2, 1)}
for operators, mode in {PLAIN: "padding", PADDED: "padding_mode"}.items():
    poolings(
        operators,
        (1, 5, 3, 2),
        [(0, 2), (1, 4), (3, 5)],
        [(0, 2), (2, 3)],
        **WINDOW,
        **{mode: "SAME"},
    )
    poolings(operators, (2, 5, 3, 1), [(0, 3), (2, 5)], [(0, 2)], **WINDOW, **{mode: "VALID"})
    poolings(operators, (0, 3, 2, 1), [(0, 3)], [(0, 2)], **WINDOW, **{mode: "VALID"})
CEILED = {"pads": (1, 0, 1, 1), "ceil_mode": True}
ROWS, COLUMNS = [(0, 2), (1, 4), (3, 5)], [(0, 1), (1, 3)]
poolings(PADDED, (1, 5, 3, 2), ROWS, COLUMNS, **WINDOW, **CEILED)
poolings(PADDED, (2, 3, 2, 2), [(0, 3)], [(0, 2)], global_pooling=True, **WINDOW)
case(
    ge.MaxPoolV3Grad,
    partial(to_first_largest, ROWS, COLUMNS),
    given(np.full((1, 5, 3, 1), -np.inf)),
    given(np.full((1, 3, 2, 1), -np.inf)),
    x(1, 3, 2, 1),
    only=t.ANY_FLOAT,
    varied=(2,),
    data_format="NHWC",
    **WINDOW,
    **CEILED,
)
FIRST = {"ksize": (1, 1, 3, 2), "strides": (1, 1, 2, 2), **CEILED}
sums = channels_first(partial(pool, np.sum, ROWS, COLUMNS))
case(ge.MaxPoolV3, channels_first(partial(pool, np.max, ROWS, COLUMNS)), x(1, 2, 5, 3), **FIRST)
case(ge.AvgPoolV2, lambda a: sums(a) / [[6], [6], [4]], x(1, 2, 5, 3), exclusive=False, **FIRST)
case(ge.AvgPoolV2, lambda a: sums(a) / 5, x(1, 2, 5, 3), divisor_override=5, **FIRST)
case(
    ge.AvgPoolV2Grad,
    partial(transposed, lambda a: sums(a) / [[6], [6], [4]]),
    (1, 2, 5, 3),
    x(1, 2, 3, 2),
    exclusive=False,
    **FIRST,
)


def normalized(axes, epsilon, a, gamma, beta):
    mean, variance = a.mean(axes, keepdims=True), a.var(axes, keepdims=True)
    return (a - mean) / np.sqrt(variance + epsilon) * gamma + beta, mean, variance


def batch_training(a, scale, offset, old_mean=0, old_variance=0, share=1):
    rows = a.reshape(-1, a.shape[-1])
    mean, variance = (
        old * (1 - share) + new * share
        for old, new in ((old_mean, rows.mean(0)), (old_variance, rows.var(0, ddof=1)))
    )
    y = normalized(0, 1e-4, rows, scale, offset)[0].reshape(a.shape)
    return y, mean, variance, rows.mean(0), (rows.var(0) + 1e-4) ** -0.5, [0]


def batch_inference(a, scale, offset, mean, variance):
    y = channels_first(lambda a: (a - mean) / np.sqrt(variance + 0.1) * scale + offset)(a)
    return y, mean, variance, mean, variance, [0]


def gradients(forward, dy, *point):
    return [
        pulled_back(
            lambda value, at=at: forward(*point[:at], value, *point[at + 1 :])[0], point[at], dy
        )
        for at in range(len(point))
    ]


CHANNEL, SPREAD, STATISTICS = (
    x(3, dtype=single),
    x(3, low=0.5, dtype=single),
    {"gives": (same, single)},
)
case(ge.BatchNorm, batch_training, x(2, 1, 5, 3), CHANNEL, CHANNEL, **STATISTICS)
case(
    ge.BatchNorm,
    partial(batch_training, share=0.25),
    x(5, 3),
    CHANNEL,
    CHANNEL,
    CHANNEL,
    SPREAD,
    exponential_avg_factor=0.25,
    **STATISTICS,
)
for batch in (2, 0):
    case(
        ge.BatchNorm,
        batch_inference,
        x(batch, 3, 1, 3),
        CHANNEL,
        CHANNEL,
        CHANNEL,
        SPREAD,
        is_training=False,
        epsilon=0.1,
        **STATISTICS,
        **NCHW,
    )
    case(
        ge.BatchNormGrad,
        lambda dy, a, scale, *moments: [
            *gradients(lambda *p: batch_inference(*p, *moments), dy, a, scale, scale),
            [],
            [],
        ],
        x(batch, 3, 1, 2),
        x(batch, 3, 1, 2),
        CHANNEL,
        CHANNEL,
        SPREAD,
        is_training=False,
        epsilon=0.1,
        **STATISTICS,
        **NCHW,
        **DIFFERENCES,
    )
case(
    ge.BatchNormGrad,
    lambda dy, a, scale, *_: [*gradients(batch_training, dy, a, scale, scale), [], []],
    x(2, 1, 3, 3),
    x(2, 1, 3, 3),
    CHANNEL,
    *(
        derived(lambda dy, a, scale, *_, at=at: batch_training(a, scale, 0)[at], single)
        for at in (3, 4)
    ),
    **STATISTICS,
    **DIFFERENCES,
)


def rms(a, gamma):
    rstd = ((a**2).mean(tuple(range(-gamma.ndim, 0)), keepdims=True) + 1e-6) ** -0.5
    return a * rstd * gamma, rstd


def group_norm(a, gamma, beta):
    y, mean, variance = zip(
        *(normalized((1, 2), 1e-4, a[..., g], gamma[g], beta[g]) for g in (slice(3), slice(3, 6)))
    )
    return np.concatenate(y, -1), np.concatenate(mean, -1)[:, 0], np.concatenate(variance, -1)[:, 0]


def response(a, across):
    near = np.zeros(a.shape)
    for n, h, w, c in np.ndindex(a.shape):
        rows, columns, channels = (slice(max(at - 1, 0), at + 2) for at in (h, w, c))
        near[n, h, w, c] = np.sum((a[n, h, w, channels] if across else a[n, rows, columns, c]) ** 2)
    return a / (2 + 0.1 * near) ** 0.75


layer = partial(normalized, (1, 2), 1e-7)
for batch in (2, 0):
    shape = batch, 3, 5
    case(ge.LayerNorm, layer, x(*shape), x(5), x(5), begin_norm_axis=1, begin_params_axis=-1)
    case(
        ge.LayerNormGrad,
        lambda dy, a, _, __, gamma: gradients(layer, dy, a, gamma, gamma),
        x(*shape),
        x(*shape),
        *(derived(lambda dy, a, *_, at=at: layer(a, 1, 0)[at]) for at in (2, 1)),
        x(5),
        **DIFFERENCES,
    )
    case(ge.RmsNorm, rms, x(*shape), x(3, 5), **STATISTICS)
    case(
        ge.RmsNormGrad,
        lambda dy, a, _, gamma: gradients(rms, dy, a, gamma),
        x(*shape),
        x(*shape),
        derived(lambda _, a: rms(a, np.ones(5))[1], single),
        x(5),
        **STATISTICS,
        **DIFFERENCES,
    )
    case(ge.GroupNorm, group_norm, x(batch, 3, 6), x(6), x(6), num_groups=2)
    case(ge.InstanceNorm, partial(normalized, (1, 2, 3), 1e-6), x(batch, 2, 1, 3, 2), x(2), x(2))
    case(
        ge.LRN,
        partial(response, across=True),
        x(batch, 1, 2, 5),
        depth_radius=1,
        bias=2.0,
        alpha=0.1,
        beta=0.75,
    )
case(
    ge.LayerNorm,
    partial(normalized, 0, 1e-7),
    given([4097, 4098, 4099, 4100]),
    x(4),
    x(4),
    only={t.F32},
    varied=(),
)
case(
    ge.GroupNorm,
    lambda a, *p: [(y := group_norm(a.mT, *p))[0].mT, *y[1:]],
    x(2, 6, 3),
    x(6),
    x(6),
    num_groups=2,
    **NCHW,
)
case(
    ge.InstanceNorm,
    lambda a, g, b: normalized(2, 1e-6, a, g[:, None], b[:, None]),
    x(2, 3, 3),
    x(3),
    x(3),
    **NCHW,
)
case(
    ge.LRN,
    channels_first(partial(response, across=False)),
    x(1, 2, 3, 4),
    formats={"x": "NCHW"},
    norm_region="WITHIN_CHANNEL",
    depth_radius=1,
    bias=2.0,
    alpha=0.1,
    beta=0.75,
)


def resize(linear, mode, image, size):
    for axis, count in zip((1, 2), size):
        extent, at = image.shape[axis], np.arange(count)
        if mode == "align_corners":
            samples = np.linspace(0, extent - 1, count) + (0 if linear else 0.5)
        else:
            shift = 0.5 if mode else 0
            samples = (at + shift) * extent / count - (shift if linear else 0)
        if linear:
            weights = np.array([np.interp(samples, range(extent), row) for row in np.eye(extent)])
            image = np.moveaxis(np.moveaxis(image, axis, -1) @ weights, -1, axis)
        else:
            image = image.take(samples.astype(int), axis)
    return image


for image, size, mode in [
    ((2, 3, 5, 1), (6, 3), None), ((1, 2, 5, 2), (6, 7), "half_pixel_centers"), ((1, 3, 4, 1), (5, 1), "align_corners"), ((0, 2, 2, 1), (4, 3), None),
]:  # fmt: skip
    attrs, dy = {mode: True} if mode else {}, x(image[0], *size, image[3])
    linear, nearest = partial(resize, True, mode), partial(resize, False, mode)
    case(ge.ResizeBilinearV2, linear, x(*image), size, gives=t.F32, **attrs)
    case(
        ge.ResizeBilinearV2Grad,
        lambda dy, a, f=linear: transposed(lambda a: f(a, dy.shape[1:3]), a.shape, dy),
        dy,
        x(*image),
        **attrs,
    )
    case(ge.ResizeNearestNeighborV2, nearest, x(*image), size, **attrs)
    case(
        ge.ResizeNearestNeighborV2Grad,
        lambda dy, _, f=nearest, image=image: transposed(lambda a: f(a, dy.shape[1:3]), image, dy),
        dy,
        image[1:3],
        **attrs,
    )
case(
    ge.ResizeBilinearV2,
    channels_first(partial(resize, True, None)),
    x(1, 2, 3, 2),
    (2, 4),
    formats={"x": "NCHW"},
    dtype=t.F64,
    only={t.F64},
)
case(
    ge.ResizeNearestNeighborV2,
    channels_first(partial(resize, False, None)),
    x(1, 2, 3, 2),
    (2, 4),
    formats={"x": "NCHW"},
)
for dtype in (t.U8, t.F16):
    case(
        ge.ResizeBilinearV2,
        partial(resize, True, None),
        x(1, 2, 2, 1, low=0, high=255),
        (4, 4),
        dtype=dtype,
        only={t.U8},
        gives=dtype,
    )
