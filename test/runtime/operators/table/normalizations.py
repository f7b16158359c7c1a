"""Normalisations. Their gradient operators are held to differences of the forward reference."""

from functools import partial

import numpy as np
from operators.table.arrays import channels_first
from operators.table.case import (
    DIFFERENCES,
    NCHW,
    case,
    derived,
    given,
    pulled_back,
    same,
    single,
    x,
)

from msir.dialects import dtypes as t
from msir.dialects import ge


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
        # The operator reads a mean and a variance that were rounded to the dtype under test.
        working=same,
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
