"""What `poly.eval` computes, so that it runs eagerly, under `jit` and under `grad`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, Float64Type, f64

from msir import Tensor, passes
from msir_poly.dialect import Eval


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """`coefficients[0] + coefficients[1] * x + ...`, as one `poly.eval`."""
    return passes.apply(Eval, x, coefficients=DenseArrayBase.from_list(f64, coefficients))


@passes.composite(Eval)
def horner(x: Tensor, coefficients: DenseArrayBase[Float64Type]) -> Tensor:
    *lower, second, highest = coefficients.get_values()
    y = x * highest + second
    for coefficient in reversed(lower):
        y = y * x + coefficient
    return y


@passes.gradient(Eval)
def derivative(dy: Tensor, x: Tensor, coefficients: DenseArrayBase[Float64Type]) -> Tensor:
    """The derivative is a polynomial too, so the dialect's own passes can go on with it."""
    slopes = [power * c for power, c in enumerate(coefficients.get_values())][1:]
    return dy * (polynomial(x, slopes) if len(slopes) > 1 else slopes[0])
