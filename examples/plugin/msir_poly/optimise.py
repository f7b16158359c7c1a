"""An optimisation that `ge` could not make, as it no longer sees polynomials."""

from itertools import zip_longest

from xdsl.dialects.builtin import DenseArrayBase, f64

from msir import Tensor, passes
from msir.passes import ge
from msir_poly.dialect import Eval


@passes.rewrite(ge.Add)
def poly_combine(x1: Tensor, x2: Tensor) -> Tensor | None:
    """Turn a sum of two polynomials in one value into one polynomial."""
    p, q = passes.owner(x1), passes.owner(x2)
    if not (isinstance(p, Eval) and isinstance(q, Eval) and p.x is q.x):
        return None
    pairs = zip_longest(p.coefficients.get_values(), q.coefficients.get_values(), fillvalue=0.0)
    sums = DenseArrayBase.from_list(f64, [a + b for a, b in pairs])
    (y,) = passes.insert(
        Eval(operands=[p.x], result_types=[p.y.type], properties={"coefficients": sums})
    )
    return y
