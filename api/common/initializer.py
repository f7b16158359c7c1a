"""The first values of Parameters."""

import math
from typing import Any

import numpy as np

from msir.dialects.dtypes import F32, DType, Shape
from msir.runtime.functions import creation
from msir.runtime.functions.random import host_generator
from msir.runtime.tensor import Tensor

__all__ = ["Constant", "Initializer", "Normal", "One", "Uniform", "Zero", "initializer"]


class Initializer:
    """A subclass fills an array in `_initialize`."""

    def _initialize(self, arr: np.ndarray) -> None:
        raise NotImplementedError


class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: np.ndarray) -> None:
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

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = host_generator().uniform(-self.scale, self.scale, arr.shape)


class Normal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: np.ndarray) -> None:
        arr[...] = host_generator().normal(self.mean, self.sigma, arr.shape)


_BY_NAME: dict[str, type[Initializer]] = {
    "zero": Zero,
    "zeros": Zero,
    "one": One,
    "ones": One,
    "uniform": Uniform,
    "normal": Normal,
}


def initializer(init: Any, shape: Any = None, dtype: DType = F32) -> Tensor:
    """A Tensor filled by an Initializer, by its name, or with a number."""
    if isinstance(init, Tensor):
        if shape is not None and creation.as_shape(shape) != init.shape:
            raise ValueError(f"the initial Tensor has shape {init.shape}, but {shape} is needed")
        return init
    if isinstance(init, str):
        if init.lower() not in _BY_NAME:
            raise ValueError(f"there is no initializer '{init}'")
        init = _BY_NAME[init.lower()]()
    array = np.zeros(creation.as_shape(shape), dtype.numpy)
    (init if isinstance(init, Initializer) else Constant(init))._initialize(array)
    return Tensor(array)


def _by_fan_in(init: Any, shape: Shape, fan_in: int, dtype: DType) -> Tensor:
    """The default of Dense and of convolutions."""
    return initializer(Uniform(1 / math.sqrt(fan_in)) if init is None else init, shape, dtype)
