"""The initial values of Parameters."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from msir.dialects.dtypes import F32, Array, DType, Spec
from msir.runtime.functions import creation
from msir.runtime.functions.random import host_generator
from msir.runtime.tensor import Tensor, over, wrap
from msir.runtime.tensor.deferred import Deferred
from msir.runtime.tensor.graph import building

__all__ = [
    "Constant",
    "Dirac",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "Normal",
    "One",
    "Orthogonal",
    "Sparse",
    "TruncatedNormal",
    "Uniform",
    "VarianceScaling",
    "XavierNormal",
    "XavierUniform",
    "Zero",
    "initializer",
]


class Initializer:
    """A subclass fills an array in `_initialize`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __call__(self, arr: Array) -> None:
        self._initialize(arr)

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define _initialize")


def fans(shape: Sequence[int]) -> tuple[int, int]:
    """How many inputs feed an output of a weight (out, in, ...), and how many outputs an input feeds."""
    if len(shape) < 2:
        raise ValueError(f"fan-in and fan-out need a rank of 2 or more, got shape {tuple(shape)}")
    field = math.prod(shape[2:])
    return shape[1] * field, shape[0] * field


def _precision(arr: Array) -> Any:
    return np.float64 if arr.dtype == np.float64 else np.float32


def _fill_uniform(arr: Array, bound: float) -> None:
    arr[...] = (host_generator().random(arr.shape, _precision(arr)) - 0.5) * (2 * bound)


def _fill_normal(arr: Array, sigma: float, mean: float = 0.0) -> None:
    arr[...] = host_generator().standard_normal(arr.shape, _precision(arr)) * sigma + mean


class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = self.value


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


class Uniform(Initializer):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _initialize(self, arr: Array) -> None:
        _fill_uniform(arr, self.scale)


class Normal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: Array) -> None:
        _fill_normal(arr, self.sigma, self.mean)


class TruncatedNormal(Initializer):
    """Normal, kept between the values `a` and `b`."""

    def __init__(
        self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0
    ) -> None:
        if not a < b:
            raise ValueError(f"TruncatedNormal needs a < b, got {a} and {b}")
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _initialize(self, arr: Array) -> None:
        if not self.sigma:
            arr[...] = min(max(self.mean, self.a), self.b)
            return
        low, high = ((bound - self.mean) / abs(self.sigma) for bound in (self.a, self.b))
        values = _truncated_standard_normal(low, high, arr.size).reshape(arr.shape)
        arr[...] = np.clip(values * abs(self.sigma) + self.mean, self.a, self.b)


def _truncated_standard_normal(low: float, high: float, count: int) -> Array:
    """Rejection sampling, with a proposal that suits the interval (Robert, 1995)."""
    if high <= 0 and low < 0:
        return -_truncated_standard_normal(-high, -low, count)
    generator, peak = host_generator(), max(low, 0)
    values, missing = np.empty(count), np.arange(count)
    while missing.size:
        if (high - low) * max(peak, 1) < 2:
            drawn = generator.uniform(low, high, missing.size)
            kept = generator.random(missing.size) <= np.exp((peak - drawn) * (peak + drawn) / 2)
        elif low > 0:
            rate = (low + math.hypot(low, 2)) / 2
            drawn = low + generator.exponential(1 / rate, missing.size)
            kept = generator.random(missing.size) <= np.exp(-((drawn - rate) ** 2) / 2)
        else:
            drawn, kept = generator.standard_normal(missing.size), np.ones(missing.size, bool)
        values[missing] = drawn
        missing = missing[~kept | (drawn < low) | (drawn > high)]
    return values


class VarianceScaling(Initializer):
    """Values whose variance is `scale` over the fan that `mode` names."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        if scale <= 0:
            raise ValueError(f"scale must be positive, got {scale}")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be fan_in, fan_out or fan_avg, got {mode!r}")
        if distribution not in ("uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(
                f"distribution must be uniform, truncated_normal or untruncated_normal, got {distribution!r}"
            )
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _initialize(self, arr: Array) -> None:
        fan_in, fan_out = fans(arr.shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        sigma = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            _fill_uniform(arr, math.sqrt(3) * sigma)
        elif self.distribution == "untruncated_normal":
            _fill_normal(arr, sigma)
        else:
            unit = NormalDist()
            # Cutting at two standard deviations leaves this share of the variance.
            variance_left = 1 - 4 * unit.pdf(2) / (2 * unit.cdf(2) - 1)
            wider = sigma / math.sqrt(variance_left)
            TruncatedNormal(wider, 0, -2 * wider, 2 * wider)(arr)


class XavierUniform(VarianceScaling):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", "uniform")
        self.gain = gain


class XavierNormal(VarianceScaling):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", "untruncated_normal")
        self.gain = gain


def _squared_gain(nonlinearity: str, negative_slope: float) -> float:
    convolutions = (f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in "123")
    gains = {"tanh": (5 / 3) ** 2, "relu": 2.0, "leaky_relu": 2 / (1 + negative_slope**2)}
    gains |= dict.fromkeys(["linear", "sigmoid", *convolutions], 1.0)
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {', '.join(gains)}, got {nonlinearity!r}")
    return gains[nonlinearity]


class HeUniform(VarianceScaling):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        super().__init__(_squared_gain(nonlinearity, negative_slope), mode.lower(), "uniform")


class HeNormal(VarianceScaling):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        super().__init__(
            _squared_gain(nonlinearity, negative_slope), mode.lower(), "untruncated_normal"
        )


def _check_rank(initializer: Initializer, arr: Array, least: int, most: float = math.inf) -> None:
    if not least <= arr.ndim <= most:
        raise ValueError(f"{type(initializer).__name__} cannot fill an array of shape {arr.shape}")


class Identity(Initializer):
    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, least=2, most=2)
        arr[...] = np.eye(arr.shape[0], arr.shape[1])


class Dirac(Initializer):
    """The weight of a convolution that passes its channels on unchanged."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, least=3, most=5)
        outputs, inputs, *window = arr.shape
        if outputs % self.groups:
            raise ValueError(f"{outputs} channels do not divide into {self.groups} groups")
        arr[...] = 0
        centre = [size // 2 for size in window]
        arr[:, :, *centre] = np.tile(np.eye(outputs // self.groups, inputs), (self.groups, 1))


class Orthogonal(Initializer):
    """Orthonormal rows or columns, with the axes after the first taken as one."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, least=2)
        rows, columns = arr.shape[0], math.prod(arr.shape[1:])
        tall = host_generator().standard_normal((max(rows, columns), min(rows, columns)))
        q, r = np.linalg.qr(tall)
        # QR's choice of signs would bias the draw.
        q *= np.sign(np.diag(r))
        arr[...] = self.gain * (q if rows >= columns else q.T).reshape(arr.shape)


class Sparse(Initializer):
    """Normal, with the share `sparsity` of each column set to zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, least=2, most=2)
        _fill_normal(arr, self.sigma)
        ranks = host_generator().random(arr.shape).argsort(axis=0)
        arr[ranks < math.ceil(self.sparsity * len(arr))] = 0


_BY_NAME: dict[str, type[Initializer]] = {"zeros": Zero, "ones": One} | {
    kind.__name__.lower(): kind
    for kind in (
        Zero,
        One,
        Uniform,
        Normal,
        TruncatedNormal,
        VarianceScaling,
        XavierUniform,
        XavierNormal,
        HeUniform,
        HeNormal,
        Identity,
        Dirac,
        Orthogonal,
    )
}


_is_deferred = ContextVar("no_init_parameters", default=False)


def initializer(init: Any, shape: Any = None, dtype: DType = F32) -> Tensor:
    """A Tensor filled by an Initializer, by its name, or with a number. A Tensor is passed on."""
    if isinstance(init, Tensor):
        if shape is not None and creation.as_shape(shape) != init.shape:
            raise ValueError(f"the initial Tensor has shape {init.shape}, but {shape} is needed")
        return init
    if isinstance(init, str):
        kind = _BY_NAME.get(init.lower().replace("_", ""))
        if kind is None:
            raise ValueError(
                f"there is no initializer '{init}'; the names are {', '.join(_BY_NAME)}"
            )
        init = kind()
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    elif not isinstance(init, Initializer):
        raise TypeError(
            f"expected an Initializer, its name, a number or a Tensor, got {type(init).__name__}"
        )
    spec = Spec(() if shape is None else creation.as_shape(shape), dtype)
    if _is_deferred.get():
        return over(Deferred(spec, building(None)(partial(_filled, init, spec))))
    return wrap(_filled(init, spec))


def _filled(init: Initializer, spec: Spec) -> Array:
    array = np.zeros(spec.shape, spec.dtype.numpy)
    init(array)
    # The user's own initializer may hold on to the array.
    return array if type(init).__module__ == __name__ else array.copy()


# These are private in MindSpore, yet programs that write their own initializers import them.
_calculate_fan_in_and_fan_out = fans


def _calculate_correct_fan(shape: Sequence[int], mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return fans(shape)[mode.lower() == "fan_out"]


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    return math.sqrt(_squared_gain(nonlinearity, 0.01 if param is None else param))


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr
