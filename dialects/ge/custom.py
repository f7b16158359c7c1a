"""The two operators that enclose a user-defined gradient rule.

    %running, %out, %dout = ge.BackwardPass(y = [%y])
    %dx = scf.if %running { the rule, on %out and %dout } else { zeros }
    %z = ge.CustomGradient(running = %running, y = [%y], x = [%x], dx = [%dx])

The rule is ordinary IR, so every pass keeps its meaning. `ge-differentiate` copies whatever
depends on the BackwardPass, with `running` true. Decomposing makes it false, and the rule dead.
"""

from collections.abc import Sequence

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import DynamicInput, DynamicOutput, Input, Output

__all__ = ["BackwardPass", "CustomGradient"]


class BackwardPass(Operator):
    """Whether the backward pass is running, then each of `y`, then the gradient of each."""

    inputs = (DynamicInput("y", t.ORDINARY),)
    outputs = (Output("running", {t.BOOL}), DynamicOutput("values", t.ORDINARY))
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(y: Sequence[Spec]) -> list[Spec]:
        return [Spec((), t.BOOL), *y, *y]


class CustomGradient(Operator):
    """`y`, whose gradient goes to `x` alone, and is `dx` while the backward pass is `running`."""

    inputs = (
        Input("running", {t.BOOL}),
        DynamicInput("y", t.ORDINARY),
        DynamicInput("x", t.ORDINARY),
        DynamicInput("dx", t.ORDINARY),
    )
    outputs = (DynamicOutput("z", t.ORDINARY),)
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(y: Sequence[Spec], x: Sequence[Spec], dx: Sequence[Spec]) -> Sequence[Spec]:
        if x != dx:
            raise ValueError("needs a 'dx' of the shape and dtype of each 'x'")
        return y
