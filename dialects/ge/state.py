"""Variables and their updates. An output that is named like an input is that input's next value."""

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Array, Spec, spec_of_array
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, OptionalInput, Output

__all__ = ["ApplyGradientDescent", "Assign", "AssignAdd", "AssignSub", "NoOp", "Variable"]


class Variable(Operator):
    """State that lasts from run to run, and starts as `value`. `x` is its present value, or unwired."""

    T = t.INTEGER | t.FLOATING | {t.BOOL}
    inputs = (OptionalInput("x", T),)
    outputs = (Output("y", T),)
    attrs = (
        Attr("index", Kind.INT, 0),
        Attr("value", Kind.TENSOR, None),
        Attr("container", Kind.STRING, ""),
        Attr("shared_name", Kind.STRING, ""),
    )
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec | None, value: Array | None) -> Spec:
        if x is not None:
            return x
        if value is None:
            raise ValueError("needs a 'value' to start from")
        return spec_of_array(value)


class Update(Operator):
    """An in-place update. Runs never overlap, so `use_locking` needs no lock."""

    @staticmethod
    def infer(node: Node, value: Spec) -> Spec:
        target: Spec = node.operands[0]
        check_shape("value", value.shape, target.shape)
        return target


class Assign(Update):
    """`ref` becomes `value`. A Variable keeps its shape, so they must agree even without `validate_shape`."""

    T = t.BASIC | {t.BOOL, t.STRING}
    inputs = (Input("ref", T), Input("value", T))
    outputs = (Output("ref", T),)
    attrs = (Attr("validate_shape", Kind.BOOL, True), Attr("use_locking", Kind.BOOL, False))
    agree = ("ref", "value")


class AssignAdd(Update):
    """`ref` becomes `ref + value`."""

    inputs = (Input("ref", t.BASIC), Input("value", t.BASIC))
    outputs = (Output("ref", t.BASIC),)
    attrs = (Attr("use_locking", Kind.BOOL, False),)
    agree = ("ref", "value")


class AssignSub(Update):
    """`var` becomes `var - value`."""

    inputs = (Input("var", t.NUMBER), Input("value", t.NUMBER))
    outputs = (Output("var", t.NUMBER),)
    attrs = (Attr("use_locking", Kind.BOOL, False),)
    agree = ("var", "value")


class ApplyGradientDescent(Operator):
    """`var` becomes `var - alpha * delta`."""

    inputs = (Input("var", t.NUMBER), Input("alpha", t.NUMBER), Input("delta", t.NUMBER))
    outputs = (Output("var", t.NUMBER),)
    attrs = (Attr("use_locking", Kind.BOOL, False),)
    agree = ("var", "alpha", "delta")

    @staticmethod
    def infer(var: Spec, alpha: Spec, delta: Spec) -> Spec:
        if alpha.size != 1:
            raise ValueError(f"needs one element for 'alpha', got shape {alpha.shape}")
        check_shape("delta", delta.shape, var.shape)
        return var


class NoOp(Operator):
    """Does nothing. Control edges can meet at it."""

    outputs = ()

    @staticmethod
    def infer() -> list[Spec]:
        return []
