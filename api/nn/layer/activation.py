"""Activations as Cells."""

from collections.abc import Callable
from typing import Any

from msir import ops
from msir.dialects.dtypes import F32
from msir.nn import _checks
from msir.nn.cell import Cell
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "FastGelu",
    "HShrink",
    "HSigmoid",
    "HSwish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SeLU",
    "SiLU",
    "Sigmoid",
    "SoftShrink",
    "Softmax",
    "Softmax2d",
    "Softmin",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
    "get_activation",
]


class _Plain(Cell):
    """It takes no arguments, so that PyTorch's `inplace` cannot pass for `auto_prefix`."""

    def __init__(self) -> None:
        super().__init__()


class ReLU(_Plain):
    def construct(self, input: Tensor) -> Tensor:
        return ops.relu(input)


class ReLU6(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.relu6(x)


class Sigmoid(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class LogSigmoid(_Plain):
    def construct(self, input_x: Tensor) -> Tensor:
        return ops.logsigmoid(input_x)


class HSigmoid(_Plain):
    def construct(self, input: Tensor) -> Tensor:
        return ops.hardsigmoid(input)


class HSwish(_Plain):
    def construct(self, input: Tensor) -> Tensor:
        return ops.hardswish(input)


class SiLU(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.silu(x)


class SeLU(_Plain):
    def construct(self, input_x: Tensor) -> Tensor:
        return ops.selu(input_x)


class Mish(_Plain):
    def construct(self, input_x: Tensor) -> Tensor:
        return ops.mish(input_x)


class FastGelu(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.fast_gelu(x)


class Tanh(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


class Tanhshrink(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return x - ops.tanh(x)


class Softsign(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        return ops.softsign(x)


class Softmax2d(_Plain):
    def construct(self, x: Tensor) -> Tensor:
        _checks.rank(self, x, 3, 4)
        return ops.softmax(x, -3)


class _AlongAxis(Cell):
    def __init__(self, axis: Any = -1) -> None:
        super().__init__()
        self.axis = axis


class Softmax(_AlongAxis):
    def construct(self, input: Tensor) -> Tensor:
        return ops.softmax(input, self.axis)


class Softmin(_AlongAxis):
    def construct(self, x: Tensor) -> Tensor:
        return ops.softmax(-x, self.axis)


class LogSoftmax(_AlongAxis):
    def construct(self, x: Tensor) -> Tensor:
        return ops.log_softmax(x, self.axis)


class GLU(_AlongAxis):
    def construct(self, x: Tensor) -> Tensor:
        return ops.glu(x, self.axis)


class GELU(Cell):
    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        if not isinstance(approximate, bool):
            raise TypeError(f"approximate must be a bool, got {approximate!r}")
        self.approximate = approximate

    def construct(self, x: Tensor) -> Tensor:
        return ops.gelu(x, "tanh" if self.approximate else "none")


class LeakyReLU(Cell):
    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return ops.leaky_relu(x, self.alpha)


class ELU(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return ops.elu(x, self.alpha)


class CELU(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return ops.celu(x, self.alpha)


class PReLU(Cell):
    """A leaky ReLU that learns its slope `w`, for all channels or for each."""

    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        _checks.sizes(channel=channel)
        slopes = as_tensor([w] * channel if isinstance(w, int | float) else w, F32)
        if slopes.shape != (channel,):
            raise ValueError(f"w must hold {channel} slopes, got shape {slopes.shape}")
        self.w = Parameter(slopes, "a")

    def construct(self, x: Tensor) -> Tensor:
        return ops.prelu(x, self.w.astype(x.dtype))


class Hardtanh(Cell):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val, self.max_val = min_val, max_val

    def construct(self, x: Tensor) -> Tensor:
        return ops.hardtanh(x, self.min_val, self.max_val)


class _Shrink(Cell):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd


class HShrink(_Shrink):
    def construct(self, input: Tensor) -> Tensor:
        return ops.hardshrink(input, self.lambd)


class SoftShrink(_Shrink):
    def construct(self, input: Tensor) -> Tensor:
        return ops.softshrink(input, self.lambd)


class Threshold(Cell):
    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold, self.value = threshold, value

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.where(input_x > self.threshold, input_x, self.value)


_BY_NAME: dict[str, Callable[[], Cell]] = {"fast_gelu": FastGelu} | {
    kind.__name__.lower(): kind
    for kind in (
        ELU,
        GELU,
        HShrink,
        HSigmoid,
        HSwish,
        Hardtanh,
        LeakyReLU,
        LogSigmoid,
        LogSoftmax,
        Mish,
        PReLU,
        ReLU,
        ReLU6,
        SiLU,
        Sigmoid,
        SoftShrink,
        Softmax,
        Softmax2d,
        Softmin,
        Softsign,
        Tanh,
        Tanhshrink,
    )
}


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """A new Cell with default arguments. `prim_name` says who asked, for the error."""
    if name is None:
        return None
    if name not in _BY_NAME:
        asker = f"{prim_name}: " if prim_name else ""
        raise KeyError(
            f"{asker}there is no activation '{name}'; the names are {', '.join(_BY_NAME)}"
        )
    return _BY_NAME[name]()


def _chosen(activation: Any) -> Any:
    """An `activation` argument, which is None, a name or something to call."""
    if activation is None or isinstance(activation, str):
        return get_activation(activation)
    if not callable(activation) or isinstance(activation, type):
        raise TypeError(f"activation must be a name, a Cell or a Primitive, got {activation!r}")
    return activation
