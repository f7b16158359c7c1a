"""Activations."""

from msir.dialects.dtypes import F32, DType
from msir.mint.nn import functional as F
from msir.mint.nn._functional_layer import FunctionalLayer
from msir.nn import Cell, _checks
from msir.nn.layer._weights import weight
from msir.runtime.tensor import Tensor

__all__ = [
    "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LogSigmoid",
    "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softmax",
    "Softshrink", "Tanh", "Threshold",
]  # fmt: skip


class ELU(FunctionalLayer):
    _function = F.elu

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(alpha=alpha, inplace=inplace)


class GELU(FunctionalLayer):
    _function = F.gelu

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(approximate=approximate)


class GLU(FunctionalLayer):
    _function = F.glu

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim=dim)


class Hardshrink(FunctionalLayer):
    _function = F.hardshrink

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class Hardsigmoid(FunctionalLayer):
    _function = F.hardsigmoid

    def __init__(self) -> None:
        super().__init__()


class Hardswish(FunctionalLayer):
    _function = F.hardswish

    def __init__(self) -> None:
        super().__init__()


class Hardtanh(FunctionalLayer):
    _function = F.hardtanh

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(min_val=min_val, max_val=max_val, inplace=inplace)


class LogSigmoid(FunctionalLayer):
    _function = F.logsigmoid

    def __init__(self) -> None:
        super().__init__()


class LogSoftmax(FunctionalLayer):
    _function = F.log_softmax

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class Mish(FunctionalLayer):
    _function = F.mish

    def __init__(self) -> None:
        super().__init__()


class ReLU(FunctionalLayer):
    _function = F.relu

    def __init__(self) -> None:
        super().__init__()


class ReLU6(FunctionalLayer):
    _function = F.relu6

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class SELU(FunctionalLayer):
    _function = F.selu

    def __init__(self) -> None:
        super().__init__()


class SiLU(FunctionalLayer):
    _function = F.silu

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(inplace=inplace)


class Sigmoid(FunctionalLayer):
    _function = F.sigmoid

    def __init__(self) -> None:
        super().__init__()


class Softmax(FunctionalLayer):
    _function = F.softmax

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)


class Softshrink(FunctionalLayer):
    _function = F.softshrink

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class Tanh(FunctionalLayer):
    _function = F.tanh

    def __init__(self) -> None:
        super().__init__()


class Threshold(FunctionalLayer):
    _function = F.threshold

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(threshold=threshold, value=value, inplace=inplace)


class PReLU(Cell):
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, dtype: DType | None = None
    ) -> None:
        super().__init__()
        _checks.sizes(num_parameters=num_parameters)
        self.weight = weight("weight", init, (num_parameters,), dtype or F32)

    def construct(self, input: Tensor) -> Tensor:
        return F.prelu(input, self._msir_cast(self.weight))
