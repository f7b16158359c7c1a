"""`ge-cancel-reshapes`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.ge.shapes import Axes, normal_axes
from msir.lowering.ge_passes.peephole import Rule, apply_rules, made_by, spec, staged

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims")
_TRANSPOSE_FLAGS = {"MatMul": "transpose", "BatchMatMul": "adj"}


class CancelReshapes(ModulePass):
    """Merge each chain of Transposes, or of reshapes, into one operator or none.

    A matrix product also absorbs a Transpose of its operand's last two axes. Expects `ge`, and
    skips operators with unknown extents. Leaves the bypassed operators for `ge-dce`.

    Before:

        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
          %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
          %t = ge.Transpose(x = %x, perm = %perm) : tensor<3x2xf32>
          %y = ge.MatMul(x1 = %x, x2 = %t) : tensor<2x2xf32>
          func.return %y : tensor<2x2xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
          %y = ge.MatMul(x1 = %x, x2 = %x) {transpose_x2 = true} : tensor<2x2xf32>
          func.return %y : tensor<2x2xf32>
        }
    """

    name = "ge-cancel-reshapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, RULES)


def untransposed(value: SSAValue) -> tuple[SSAValue, Shape] | None:
    """The operand and the permutation of the Transpose that defines `value`, if one does."""
    if (node := made_by(value, "Transpose")) is None:
        return None
    return node.inputs["x"], normal_axes(node.inputs["perm"], spec(value).ndim)


def transposed(value: SSAValue, perm: Shape) -> SSAValue:
    """Stage a Transpose of `value`, composed with the Transpose that defines it, if one does."""
    if inner := untransposed(value):
        value, perm = inner[0], tuple(inner[1][axis] for axis in perm)
    return value if perm == tuple(range(len(perm))) else staged(ge.Transpose, value, perm)


def _transpose(x: SSAValue, perm: Axes, result: Spec) -> SSAValue | None:
    axes = normal_axes(perm, result.ndim)
    return transposed(x, axes) if untransposed(x) or axes == tuple(sorted(axes)) else None


def _reshape(x: SSAValue, result: Spec) -> SSAValue | None:
    if spec(x) == result:
        return x
    if (inner := made_by(x, *_RESHAPES)) is None:
        return None
    source: SSAValue = inner.inputs["x"]
    return source if spec(source) == result else staged(ge.Reshape, source, result.shape)


def _product(node: ge.Node, result: Spec) -> SSAValue | None:
    inputs, attrs = dict(node.inputs), dict(node.attrs)
    for port in ("x1", "x2"):
        source, perm = untransposed(inputs[port]) or (None, ())
        if perm == (*range(len(perm) - 2), len(perm) - 1, len(perm) - 2):
            flag = f"{_TRANSPOSE_FLAGS[node.operator.__name__]}_{port}"
            inputs[port], attrs[flag] = source, not attrs[flag]
    return None if attrs == node.attrs else staged(node.operator, *inputs.values(), **attrs)


RULES: dict[str, Rule] = {"Transpose": _transpose}
RULES |= dict.fromkeys(_RESHAPES, _reshape)
RULES |= dict.fromkeys(_TRANSPOSE_FLAGS, _product)
