"""`ge-simplify`"""

import math
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape, Spec
from msir.dialects.symbolic import identical
from msir.lowering.ge_passes.peephole import Rule, apply_rules, made_by, spec, staged, uniform
from msir.lowering.rewriting import value_of
from msir.runtime.functions.creation import zeros


class Simplify(ModulePass):
    """Apply the algebraic identities that hold for every value, including NaN, infinity and -0.0.

    So `x * 1` becomes `x`, while `x * 0`, `x - x` and `x + 0.0` stay unless `x` is an integer.
    Expects `ge`, and skips operators with unknown extents. Leaves unused operands for `ge-dce`.

    Before:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %two = ge.Const() {value = dense<2.0> : tensor<f32>} : tensor<f32>
          %y = ge.Pow(x1 = %x, x2 = %two) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = ge.Mul(x1 = %x, x2 = %x) : tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
    """

    name = "ge-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)


def _float_info(dtype: DType) -> Any:
    return (import_module("ml_dtypes") if dtype is t.BF16 else np).finfo(dtype.numpy)


def _number(value: SSAValue) -> float | None:
    """The value of a real splat constant. Complex ones are excluded, as `(inf + 0j) * 1` has a NaN."""
    array = uniform(value) if spec(value).dtype in t.REAL else None
    return None if array is None else float(array)


def _is_zero(value: SSAValue, sign: int) -> bool:
    number = _number(value)
    if number is None or number != 0:
        return False
    return spec(value).dtype.is_integer or math.copysign(1, number) == sign


def _zeros(result: Spec) -> SSAValue:
    return value_of(zeros(result.shape, result.dtype))


def _add(x1: SSAValue, x2: SSAValue) -> SSAValue | None:
    for x, other in ((x1, x2), (x2, x1)):
        # -0.0 + 0.0 is 0.0, so only -0.0 is neutral.
        if _is_zero(other, -1):
            return x
        if (negation := made_by(other, "Neg")) and spec(x).dtype in t.REAL:
            return staged(ge.Sub, x, negation.inputs["x"])
    return None


def _sub(x1: SSAValue, x2: SSAValue, result: Spec) -> SSAValue | None:
    if x1 is x2 and result.dtype.is_integer:
        return _zeros(result)
    return x1 if _is_zero(x2, 1) else None


def _mul(x1: SSAValue, x2: SSAValue, result: Spec) -> SSAValue | None:
    for x, other in ((x1, x2), (x2, x1)):
        if (number := _number(other)) == 1:
            return x
        if number == 0 and result.dtype.is_integer:
            return _zeros(result)
    return None


def _div(x1: SSAValue, x2: SSAValue, result: Spec) -> SSAValue | None:
    if (divisor := _number(x2)) == 1:
        return x1
    if divisor is None or not result.dtype.is_float or abs(math.frexp(divisor)[0]) != 0.5:
        return None
    # The reciprocal of a power of two is exact, as long as both are normal numbers.
    least = float(_float_info(result.dtype).tiny)
    if least <= abs(divisor) <= 1 / least:
        return staged(ge.Mul, x1, np.asarray(1 / divisor, result.dtype.numpy))
    return None


def _pow(x1: SSAValue, x2: SSAValue) -> SSAValue | None:
    exponent = _number(x2)
    if exponent == 2:
        return staged(ge.Mul, x1, x1)
    return x1 if exponent == 1 else None


def _of_equal_operands(x1: SSAValue, x2: SSAValue) -> SSAValue | None:
    return x1 if x1 is x2 else None


def _own_inverse(node: ge.Node) -> SSAValue | None:
    inner = made_by(node.operands[0], node.operator.__name__)
    return None if inner is None else inner.operands[0]


def _idempotent(node: ge.Node) -> SSAValue | None:
    x: SSAValue = node.operands[0]
    return x if made_by(x, node.operator.__name__) else None


def _holds_exactly(wide: DType, narrow: DType) -> bool:
    if narrow.is_integer and wide.is_float:
        return narrow.bits <= int(_float_info(wide).nmant)
    return {wide, narrow} <= t.REAL | {t.BOOL} and bool(np.can_cast(narrow.numpy, wide.numpy))


def _cast(x: SSAValue, result: Spec) -> SSAValue | None:
    if spec(x).dtype is result.dtype:
        return x
    inner = made_by(x, "Cast")
    if inner and spec(source := inner.operands[0]).dtype is result.dtype:
        return source if _holds_exactly(spec(x).dtype, result.dtype) else None
    return None


def _select(condition: SSAValue, then: SSAValue, else_: SSAValue) -> SSAValue | None:
    if then is else_:
        return then
    if (choice := uniform(condition)) is None:
        return None
    return then if choice else else_


def _slice_update(value: SSAValue, strides: Shape) -> SSAValue | None:
    """The driver keeps this only if `value` has the shape of the whole."""
    return value if all(identical(step, 1) for step in strides) else None


def _of_one_input(x: tuple[SSAValue, ...]) -> SSAValue | None:
    return x[0] if len(x) == 1 else None


def _unchanged(x: SSAValue) -> SSAValue:
    return x


# The driver drops a replacement of another shape, such as a scalar `x` for `x * [1, 1]`.
RULES: dict[str, Rule] = {
    "Add": _add,
    "Sub": _sub,
    "Mul": _mul,
    "Pow": _pow,
    "Cast": _cast,
    "SelectV2": _select,
    "SliceUpdate": _slice_update,
    **dict.fromkeys(("RealDiv", "Div"), _div),
    **dict.fromkeys(("Maximum", "Minimum", "LogicalAnd", "LogicalOr"), _of_equal_operands),
    **dict.fromkeys(("Neg", "LogicalNot", "Invert"), _own_inverse),
    **dict.fromkeys(("Abs", "Relu", "Relu6", "Floor", "Ceil", "Trunc"), _idempotent),
    **dict.fromkeys(("AddN", "ConcatV2"), _of_one_input),
    **dict.fromkeys(("Identity", "BroadcastTo"), _unchanged),
}
