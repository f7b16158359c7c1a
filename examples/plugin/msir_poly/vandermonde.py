"""An operator with a kernel and a schedule of its own."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from msir import passes


class VandermondeProduct(passes.Operator):
    """Evaluates many polynomials at many points: `y[i, j]` is the sum of `c[j, k] * x[i] ** k`.

    The matrix of powers is never stored.
    """

    inputs = (passes.Input("x", passes.dtypes.FLOATING), passes.Input("c", passes.dtypes.FLOATING))
    outputs = (passes.Output("y", passes.dtypes.FLOATING),)
    agree = ("x", "c")
    portable = False

    @staticmethod
    def infer(x: passes.Spec, c: passes.Spec) -> passes.Spec:
        if x.ndim != 1 or c.ndim != 2:
            raise ValueError(
                f"needs a vector of points and a matrix of coefficients, got {x} and {c}"
            )
        return x.reshaped((x.shape[0], c.shape[0]))


@passes.kernel(VandermondeProduct)
def evaluate(x: Any, c: Any) -> Callable[[Any, Any], Any]:
    return lambda i, j: passes.reduce("add", c.shape[1], lambda k: c[j, k] * x[i] ** k)


@passes.schedule(VandermondeProduct)
def across_polynomials(nest: passes.loop.Parallel, c: SSAValue) -> None:
    """Sixteen polynomials share each power, and read their coefficients from a transposed copy."""
    passes.vectorize(passes.unroll(nest, [2, 1]), 16)
    passes.pack(nest, c)
    passes.parallel(nest)
