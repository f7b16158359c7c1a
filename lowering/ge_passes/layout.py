"""`ge-propagate-layout`"""

from collections.abc import Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.convolution import Convolution, attrs_in_layout
from msir.dialects.ge.inference import format_of
from msir.dialects.ge.shapes import permutation, relaid
from msir.lowering.ge_passes.cancel import CancelReshapes, transposed, untransposed
from msir.lowering.ge_passes.peephole import POINTWISE, spec
from msir.lowering.rewriting import before, is_concrete, operators, replace, value_of
from msir.runtime.tensor import wrap
from msir.runtime.tensor.dispatch import evaluate

_OTHER_LAYOUT = {"NCHW": "NHWC", "NHWC": "NCHW"}
_PER_AXIS = ("strides", "dilations", "ksize")
_WITH_DATA_FORMAT = (
    "Conv2D",
    "MaxPool",
    "MaxPoolV3",
    "AvgPool",
    "AvgPoolV2",
    "BiasAdd",
    "BatchNorm",
)


class PropagateLayout(ModulePass):
    """Sink Transposes towards the results, until they meet their inverses and cancel.

    Expects `ge`, and skips operators with unknown extents. A Transpose moves through a pointwise
    operator if that adds no Transpose of a computed tensor. It moves through a convolution, a
    pooling, BiasAdd or BatchNorm by changing their `data_format`. Leaves the bypassed operators for
    `ge-dce`.

    Before:

        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %perm = ge.Const() {value = dense<[1, 0]> : tensor<2xi32>} : tensor<2xi32>
          %t = ge.Transpose(x = %x, perm = %perm) : tensor<3x2xf32>
          %r = ge.Relu(x = %t) : tensor<3x2xf32>
          %y = ge.Transpose(x = %r, perm = %perm) : tensor<2x3xf32>
          func.return %y : tensor<2x3xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %y = ge.Relu(x = %x) : tensor<2x3xf32>
          func.return %y : tensor<2x3xf32>
        }
    """

    name = "ge-propagate-layout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for operator in operators(op):
            name = type(operator).__name__
            if (name in POINTWISE or name in _WITH_DATA_FORMAT) and is_concrete(operator):
                with before(operator):
                    node = operator.node()
                    rank = spec(operator.results[0]).ndim
                    moved = _pointwise(node, rank) if name in POINTWISE else _reformatted(node)
                    if moved is not None:
                        replace(operator, moved)
        CancelReshapes().apply(ctx, op)


def _with_transpose_after(node: ge.Node, perm: Shape) -> list[SSAValue]:
    first, *others = (value_of(result) for result in evaluate(node.map(wrap)))
    return [transposed(first, perm), *others]


def _pointwise(node: ge.Node, rank: int) -> Sequence[SSAValue] | None:
    """Sink a Transpose through a pointwise operator, unless a computed operand would need a new
    one.
    """
    found = [untransposed(x) for x in node.operands]
    perm = next((each[1] for each in found if each and len(each[1]) == rank), None)
    if perm is None:
        return None
    for x, each in zip(node.operands, found):
        cancels = each is not None and each[1] == perm
        if not (cancels or spec(x).size == 1 or isinstance(x.owner, ge.Const)):
            return None
    inverse = tuple(map(perm.index, range(rank)))

    def moved(x: SSAValue) -> SSAValue:
        shape = (1,) * (rank - spec(x).ndim) + spec(x).shape
        if spec(x).size == 1:
            return x
        if (array := ge.constant_value(x)) is not None:
            return value_of(wrap(array.reshape(shape).transpose(inverse)))
        return transposed(x, inverse)

    operands = list(map(moved, node.operands))
    if max(spec(x).ndim for x in operands) != rank:
        return None
    inputs = node.with_operands(operands).inputs
    return _with_transpose_after(ge.Node(node.operator, inputs, node.attrs), perm)


def _reformatted(node: ge.Node) -> Sequence[SSAValue] | None:
    x = node.inputs["x"]
    layout, formats = format_of(node, "x"), {}
    if node.operator is ge.Conv2D:
        geometry = Convolution.of(node, spec(x).shape, spec(node.inputs["filter"]).shape)
        layout, formats = geometry.layout, {"filter": geometry.filter_layout}
    other = _OTHER_LAYOUT.get(layout)
    source, perm = untransposed(x) or (x, ())
    if other is None or perm != permutation(other, layout):
        return None
    own = node.attrs if node.operator is ge.Conv2D else attrs_in_layout(node, layout)
    attrs: dict[str, Any] = own | {"data_format": other}
    for name in _PER_AXIS:
        if len(attrs.get(name, ())) == 4:
            attrs[name] = relaid(attrs[name], layout, other)
    inputs = node.inputs | {"x": source}
    return _with_transpose_after(ge.Node(node.operator, inputs, attrs, formats), perm)
