"""Normalisations. Statistics are computed in Float32 or wider, the variance after the mean."""

from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import AnyFloat, channel_axis, check_choice, check_shape, layout_of
from msir.dialects.ge.operator import Node
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output
from msir.dialects.ge.shapes import normal_axis, reduced

__all__ = [
    "BatchNorm",
    "BatchNormGrad",
    "GroupNorm",
    "InstanceNorm",
    "LRN",
    "LayerNorm",
    "LayerNormGrad",
    "RmsNorm",
    "RmsNormGrad",
]


def _statistic(x: Spec, shape: Shape) -> Spec:
    return Spec(shape, t.F32 if x.dtype in t.HALF else x.dtype)


def _check_shapes(node: Node, ports: Sequence[str], expected: Shape) -> None:
    for port in ports:
        if node.inputs[port] is not None:
            check_shape(port, node.inputs[port].shape, expected)


def _per_channel(node: Node, x: Spec, ports: Sequence[str]) -> Shape:
    shape = (x.shape[channel_axis(node, "x", x.shape)],)
    _check_shapes(node, ports, shape)
    return shape


class BatchNorm(AnyFloat):
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, for each channel.

    In training the statistics are the batch's. `batch_variance` then has Bessel's correction, and
    `reserve_space_1` and `reserve_space_2` are the mean and `1 / sqrt(variance + epsilon)`. If `mean`
    and `variance` are wired, `batch_mean` and `batch_variance` move `exponential_avg_factor` of the
    way from them. In inference both pairs are `mean` and `variance`. `reserve_space_3` is one zero.
    """

    inputs = (
        Input("x", {t.F16, t.F32}),
        Input("scale", {t.F32}),
        Input("offset", {t.F32}),
        OptionalInput("mean", {t.F32}),
        OptionalInput("variance", {t.F32}),
    )
    outputs = (
        Output("y", {t.F16, t.F32}),
        Output("batch_mean", {t.F32}),
        Output("batch_variance", {t.F32}),
        Output("reserve_space_1", {t.F32}),
        Output("reserve_space_2", {t.F32}),
        Output("reserve_space_3", {t.F32}),
    )
    attrs = (
        Attr("epsilon", Kind.FLOAT, 0.0001),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("is_training", Kind.BOOL, True),
        Attr("exponential_avg_factor", Kind.FLOAT, 1.0),
    )
    agree = ("scale", "offset", "mean", "variance")

    @staticmethod
    def infer(
        node: Node,
        x: Spec,
        mean: Spec | None,
        variance: Spec | None,
        is_training: bool,
        exponential_avg_factor: float,
    ) -> list[Spec]:
        statistic = _statistic(x, _per_channel(node, x, BatchNorm.agree))
        are_needed = not is_training or exponential_avg_factor != 1
        if (mean is None) != (variance is None) or (are_needed and mean is None):
            raise ValueError(
                "needs both 'mean' and 'variance', for inference or for a running average"
            )
        return [x, *[statistic] * 4, statistic.reshaped((1,))]


class BatchNormGrad(AnyFloat):
    """The gradients of BatchNorm, from its first two reserve spaces. The last two results are empty."""

    inputs = (
        Input("y_backprop", {t.F16, t.F32}),
        Input("x", {t.F16, t.F32}),
        Input("scale", {t.F32}),
        Input("reserve_space_1", {t.F32}),
        Input("reserve_space_2", {t.F32}),
        OptionalInput("reserve_space_3", {t.F32}),
    )
    outputs = (
        Output("x_backprop", {t.F16, t.F32}),
        Output("scale_backprop", {t.F32}),
        Output("offset_backprop", {t.F32}),
        Output("reserve_space_4", {t.F32}),
        Output("reserve_space_5", {t.F32}),
    )
    attrs = (
        Attr("epsilon", Kind.FLOAT, 0.0001),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("is_training", Kind.BOOL, True),
    )
    agree = ("y_backprop", "x")

    @staticmethod
    def infer(node: Node, y_backprop: Spec, x: Spec) -> list[Spec]:
        check_shape("y_backprop", y_backprop.shape, x.shape)
        per_channel = _per_channel(node, x, ("scale", "reserve_space_1", "reserve_space_2"))
        statistic = _statistic(x, per_channel)
        return [x, statistic, statistic, *[statistic.reshaped((0,))] * 2]


class LayerNorm(AnyFloat):
    """Normalises over the axes from `begin_norm_axis` on, which the statistics keep with extent 1.

    `gamma` and `beta` span the axes from `begin_params_axis` on.
    """

    inputs = (Input("x", t.FLOAT), Input("gamma", t.FLOAT), Input("beta", t.FLOAT))
    outputs = (Output("y", t.FLOAT), Output("mean", t.FLOAT), Output("variance", t.FLOAT))
    attrs = (
        Attr("begin_norm_axis", Kind.INT, 0),
        Attr("begin_params_axis", Kind.INT, 0),
        Attr("epsilon", Kind.FLOAT, 1e-07),
    )
    agree = ("gamma", "beta")

    @staticmethod
    def infer(node: Node, x: Spec, begin_norm_axis: int, begin_params_axis: int) -> list[Spec]:
        _check_shapes(node, LayerNorm.agree, x.shape[normal_axis(begin_params_axis, x.ndim) :])
        axes = range(normal_axis(begin_norm_axis, x.ndim), x.ndim)
        return [x, *[x.reshaped(reduced(x.shape, axes, keep_dims=True))] * 2]


def _trailing_axes(x: Spec, gamma: Spec) -> range:
    check_shape("gamma", gamma.shape, x.shape[max(x.ndim - gamma.ndim, 0) :])
    return range(x.ndim - gamma.ndim, x.ndim)


class LayerNormGrad(AnyFloat):
    """The gradients of LayerNorm with its default `epsilon`. The axes are those of extent 1 in `mean`."""

    inputs = (
        Input("dy", t.FLOAT),
        Input("x", t.FLOAT),
        Input("variance", t.FLOAT),
        Input("mean", t.FLOAT),
        Input("gamma", t.FLOAT),
    )
    outputs = (Output("pd_x", t.FLOAT), Output("pd_gamma", t.FLOAT), Output("pd_beta", t.FLOAT))
    agree = ("dy", "x")

    @staticmethod
    def infer(dy: Spec, x: Spec, variance: Spec, mean: Spec, gamma: Spec) -> list[Spec]:
        check_shape("dy", dy.shape, x.shape)
        axes = LayerNormGrad.axes(mean.shape)
        check_shape("mean", mean.shape, reduced(x.shape, axes, keep_dims=True))
        check_shape("variance", variance.shape, mean.shape)
        _trailing_axes(x, gamma)
        return [x, gamma, gamma]

    @staticmethod
    def axes(mean: Shape) -> Shape:
        return tuple(axis for axis in range(len(mean)) if all(n == 1 for n in mean[axis:]))


class RmsNorm(AnyFloat):
    """`x * rstd * gamma`, where `rstd = 1 / sqrt(mean(x * x) + epsilon)` over the axes of `gamma`."""

    inputs = (Input("x", t.FLOAT), Input("gamma", t.FLOAT))
    outputs = (Output("y", t.FLOAT), Output("rstd", {t.F32}))
    attrs = (Attr("epsilon", Kind.FLOAT, 1e-06),)

    @staticmethod
    def infer(x: Spec, gamma: Spec) -> list[Spec]:
        return [x, _statistic(x, reduced(x.shape, _trailing_axes(x, gamma), keep_dims=True))]


class RmsNormGrad(AnyFloat):
    """The gradients of RmsNorm."""

    inputs = (
        Input("dy", t.FLOAT),
        Input("x", t.FLOAT),
        Input("rstd", {t.F32}),
        Input("gamma", t.FLOAT),
    )
    outputs = (Output("dx", t.FLOAT), Output("dgamma", {t.F32}))
    agree = ("dy", "x")

    @staticmethod
    def infer(dy: Spec, x: Spec, rstd: Spec, gamma: Spec) -> list[Spec]:
        check_shape("dy", dy.shape, x.shape)
        check_shape("rstd", rstd.shape, RmsNorm.infer(x, gamma)[1].shape)
        return [x, _statistic(x, gamma.shape)]


class GroupNorm(AnyFloat):
    """Normalises each group of channels of each sample. The statistics are [N, `num_groups`].

    It keeps no running statistics, so training and inference are the same.
    """

    inputs = (
        Input("x", {t.F16, t.F32}),
        Input("gamma", {t.F16, t.F32}),
        Input("beta", {t.F16, t.F32}),
    )
    outputs = (
        Output("y", {t.F16, t.F32}),
        Output("mean", {t.F16, t.F32}),
        Output("variance", {t.F16, t.F32}),
    )
    attrs = (
        Attr("num_groups", Kind.INT),
        Attr("data_format", Kind.STRING, "NHWC"),
        Attr("eps", Kind.FLOAT, 0.0001),
        Attr("is_training", Kind.BOOL, True),
    )
    agree = ("gamma", "beta")

    @staticmethod
    def infer(node: Node, x: Spec, num_groups: int) -> list[Spec]:
        (channels,) = _per_channel(node, x, GroupNorm.agree)
        if num_groups < 1 or channels % num_groups:
            raise ValueError(f"cannot cut {channels} channels into {num_groups} groups")
        return [x, *[x.reshaped((x.shape[0], num_groups))] * 2]


class InstanceNorm(AnyFloat):
    """Normalises each channel of each sample. The statistics keep the other axes with extent 1."""

    inputs = (
        Input("x", {t.F16, t.F32}),
        Input("gamma", {t.F16, t.F32}),
        Input("beta", {t.F16, t.F32}),
    )
    outputs = (
        Output("y", {t.F16, t.F32}),
        Output("mean", {t.F16, t.F32}),
        Output("variance", {t.F16, t.F32}),
    )
    attrs = (Attr("data_format", Kind.STRING, "NDHWC"), Attr("epsilon", Kind.FLOAT, 1e-06))
    agree = ("gamma", "beta")

    @staticmethod
    def infer(node: Node, x: Spec) -> list[Spec]:
        _per_channel(node, x, InstanceNorm.agree)
        kept = (0, channel_axis(node, "x", x.shape))
        return [x, *[x.reshaped([n if a in kept else 1 for a, n in enumerate(x.shape)])] * 2]


class LRN(AnyFloat):
    """`x / (bias + alpha * s) ** beta`, where `s` sums the squares within `depth_radius`.

    The sum runs over channels, or over H and W if `norm_region` is "WITHIN_CHANNEL". `x` is NHWC
    unless its format is NCHW.
    """

    inputs = (Input("x", {t.F16, t.F32}),)
    outputs = (Output("y", {t.F16, t.F32}),)
    attrs = (
        Attr("depth_radius", Kind.INT, 5),
        Attr("bias", Kind.FLOAT, 1.0),
        Attr("alpha", Kind.FLOAT, 1.0),
        Attr("beta", Kind.FLOAT, 0.5),
        Attr("norm_region", Kind.STRING, "ACROSS_CHANNELS"),
    )

    @staticmethod
    def infer(node: Node, x: Spec, depth_radius: int, norm_region: str) -> Spec:
        layout_of(node, "x", x.shape)
        check_choice("norm_region", norm_region, ("ACROSS_CHANNELS", "WITHIN_CHANNEL"))
        if depth_radius < 0:
            raise ValueError(f"needs a 'depth_radius' of 0 or more, got {depth_radius}")
        return x
