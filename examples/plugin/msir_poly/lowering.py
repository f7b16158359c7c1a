"""From `poly` to `ge`."""

from xdsl.dialects.builtin import DenseArrayBase, Float64Type

from msir import Tensor, passes
from msir_poly.dialect import Eval
from msir_poly.rules import horner


@passes.rewrite(Eval)
def convert_poly_to_ge(x: Tensor, coefficients: DenseArrayBase[Float64Type]) -> Tensor:
    """Evaluate each polynomial by Horner's rule."""
    return horner(x, coefficients)
