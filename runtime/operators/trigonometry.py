"""The circular and hyperbolic functions. Their kernels are those of `POINTWISE`."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite, core_when, gradient


@core_when(ge.Tan, ge.Asin, ge.Acos)
def is_inexact(x: Spec) -> bool:
    return not x.dtype.is_integer


@composite(ge.Tan, ge.Asin, ge.Acos)
def of_integers(node: ge.Node, x: Tensor) -> Tensor:
    """Outside the domain, where floats give NaN, integers give 0."""
    y = apply(node.operator, x.astype(t.F64))
    return f.where(y == y, y, 0).astype(x.dtype)


@gradient(ge.Tan)
def tan_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy * (1 + y * y)


@gradient(ge.Asin)
def asin_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy / f.sqrt((1 - x) * (1 + x))


@gradient(ge.Acos)
def acos_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return -asin_gradient(dy, x)


@gradient(ge.Atan)
def atan_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy / (1 + x * x)


@gradient(ge.Atan2)
def atan2_gradient(dy: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    scaled = dy / (f.square(widened(x1)) + f.square(widened(x2)))
    return scaled * x2, -scaled * x1


@gradient(ge.Sinh)
def sinh_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * apply(ge.Cosh, x)


@gradient(ge.Cosh)
def cosh_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy * apply(ge.Sinh, x)


@gradient(ge.Asinh)
def asinh_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy / apply(ge.Cosh, y)


@gradient(ge.Acosh)
def acosh_gradient(dy: Tensor, y: Tensor) -> Tensor:
    return dy / apply(ge.Sinh, y)


@gradient(ge.Atanh)
def atanh_gradient(dy: Tensor, x: Tensor) -> Tensor:
    return dy / ((1 - x) * (1 + x))
