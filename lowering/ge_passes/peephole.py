"""The driver and the matchers that the peephole passes share."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec, spec_of
from msir.dialects.literals import is_splat
from msir.dialects.symbolic import Undecided, guarding
from msir.lowering.rewriting import before, is_concrete, operators, replace, value_of
from msir.runtime.tensor import wrap
from msir.runtime.tensor.dispatch import apply

Rule = Callable[..., SSAValue | None]
"""A rule is called by `Node.call` on SSA values, with the Spec `result`. It returns the replacement
for the operator's one result, or None.
"""

POINTWISE = frozenset(
    """
    Abs Acos Acosh Add AddN Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor Cast Ceil
    ClipByValue Cos Cosh Div Elu Equal Erf Exp Expm1 Floor FloorDiv FloorMod Gelu GeluV2 Greater
    GreaterEqual HardSigmoid HardSwish Identity Invert IsFinite IsInf IsNan LeakyRelu LeftShift Less
    LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mod Mul Neg NotEqual Pow
    RealDiv Reciprocal Relu Relu6 RightShift Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Sinh
    Softplus Sqrt Square SquaredDifference Sub Swish Tan Tanh Trunc
    """.split()  # noqa: SIM905
)
"""Operators whose result at each index depends only on their broadcast inputs at that index."""


def apply_rules(root: ModuleOp | Block, rules: Mapping[str, Rule]) -> None:
    """Apply the rules in one forward sweep, so that a rule sees its producers in their final form."""
    for op in operators(root):
        if (rule := rules.get(type(op).__name__)) is not None and is_concrete(op):
            # A rewrite is never worth a guard.
            with before(op), guarding(None), suppress(Undecided):
                result = spec_of(op.results[0].type)
                value = op.node().call(rule, result=result)
                if value is not None and spec(value) == result:
                    replace(op, [value])


def spec(value: SSAValue) -> Spec:
    return spec_of(value.type)


def made_by(value: SSAValue, *names: str) -> ge.Node | None:
    """The node whose first result is `value`, if it is one of these operators."""
    op = value.owner
    if isinstance(op, ge.Operator) and type(op).__name__ in names and op.results[0] is value:
        return op.node() if is_concrete(op) else None
    return None


def uniform(value: SSAValue) -> Array | None:
    """The element of a splat constant, as an array of rank 0."""
    if isinstance(value.owner, ge.BroadcastTo):
        value = value.owner.operands[0]
    array = ge.constant_value(value) if isinstance(value.owner, ge.Const) else None
    if array is None or not is_splat(array):
        return None
    return array.reshape(-1)[:1].reshape(())


def staged(operator: type[ge.Operator], *inputs: Any, **attrs: Any) -> SSAValue:
    """Like `apply`, on SSA values and arrays."""
    tensors = [wrap(x) if isinstance(x, SSAValue | np.ndarray) else x for x in inputs]
    return value_of(apply(operator, *tensors, **attrs))
