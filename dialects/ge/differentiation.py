"""Operators that ask for gradients, and the stacks that the gradients of loops need."""

from collections.abc import Sequence

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Shape, Spec, stack_of
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, DynamicOutput, Input, Output
from msir.dialects.ge.shapes import reduced

__all__ = [
    "Barrier",
    "BreakTies",
    "Gradient",
    "RecomputeBegin",
    "RecomputeEnd",
    "StackNew",
    "StackPop",
    "StackPush",
    "StopGradient",
    "StraightThrough",
    "Watch",
]


class BreakTies(Operator):
    """`x`, which is the maximum or the minimum of `candidates` along `axis`.

    Its whole gradient goes to the first candidate that equals it, where ReduceMax would share it.
    """

    inputs = (Input("x", t.ANY_FLOAT), Input("candidates", t.ANY_FLOAT))
    outputs = (Output("y", t.ANY_FLOAT),)
    attrs = (Attr("axis", Kind.INT),)
    agree = ("x", "candidates")
    portable = False

    @staticmethod
    def infer(x: Spec, candidates: Spec, axis: int) -> Spec:
        check_shape("x", x.shape, reduced(candidates.shape, axis, x.ndim == candidates.ndim))
        return x


class StopGradient(Operator):
    """`x`, with no gradient."""

    T = t.INTEGER | t.FLOATING | {t.BOOL, t.STRING}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)
    also = t.ORDINARY

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class StraightThrough(Operator):
    """`x`, whose gradient goes to `replaced` instead."""

    inputs = (Input("x", t.ORDINARY), Input("replaced", t.ORDINARY))
    outputs = (Output("y", t.ORDINARY),)
    agree = ("x", "replaced")
    portable = False

    @staticmethod
    def infer(x: Spec, replaced: Spec) -> Spec:
        check_shape("x", x.shape, replaced.shape)
        return x


class RecomputeBegin(Operator):
    """The backward pass computes again what the operators from here to RecomputeEnd give."""

    outputs = ()
    portable = False
    traits = traits_def()

    @staticmethod
    def infer() -> list[Spec]:
        return []


class RecomputeEnd(Operator):
    """Ends the segment of the latest open RecomputeBegin in its block."""

    outputs = ()
    portable = False
    traits = traits_def()

    @staticmethod
    def infer() -> list[Spec]:
        return []


class Barrier(Operator):
    """`x` under another name, so that what is computed from it is no common subexpression."""

    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    portable = False

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class Watch(Operator):
    """`x` as an independent variable, which no rewrite may fold or merge with another."""

    inputs = (Input("x", t.ORDINARY),)
    outputs = (Output("y", t.ORDINARY),)
    portable = False
    traits = traits_def()

    @staticmethod
    def infer(x: Spec) -> Spec:
        return x


class Gradient(Operator):
    """The gradient of `sum(y * dy)` with respect to each of `x`, through this block's ops."""

    inputs = (
        DynamicInput("y", t.ORDINARY),
        DynamicInput("dy", t.ORDINARY),
        DynamicInput("x", t.ORDINARY),
    )
    outputs = (DynamicOutput("dx", t.ORDINARY),)
    portable = False

    @staticmethod
    def infer(y: Sequence[Spec], dy: Sequence[Spec], x: Sequence[Spec]) -> Sequence[Spec]:
        if y != dy:
            raise ValueError("needs a 'dy' of the shape and dtype of each 'y'")
        return x


def _item(stack: Spec) -> Spec:
    if stack.dtype.item is None or stack.shape:
        raise TypeError(f"needs a stack, got {stack}")
    return stack.dtype.item


class StackNew(Operator):
    """An empty stack of tensors."""

    outputs = (Output("stack", frozenset()),)
    attrs = (Attr("shape", Kind.LIST_INT), Attr("dtype", Kind.TYPE))
    portable = False

    @staticmethod
    def infer(shape: Shape, dtype: DType) -> Spec:
        return Spec((), stack_of(Spec(shape, dtype)))


class StackPush(Operator):
    """`stack` with `x` on top."""

    inputs = (Input("stack", frozenset()), Input("x", t.ORDINARY))
    outputs = (Output("pushed", frozenset()),)
    portable = False
    takes_stacks = True

    @staticmethod
    def infer(stack: Spec, x: Spec) -> Spec:
        if _item(stack) != x:
            raise TypeError(f"cannot put {x} on a stack of {_item(stack)}")
        return stack


class StackPop(Operator):
    """The stack without its top, the top, and whether the stack had one.

    An empty stack gives itself and zeros, so it serves as the zero gradient of a stack.
    """

    inputs = (Input("stack", frozenset()),)
    outputs = (Output("rest", frozenset()), Output("top", t.ORDINARY), Output("found", {t.BOOL}))
    portable = False
    takes_stacks = True

    @staticmethod
    def infer(stack: Spec) -> list[Spec]:
        return [stack, _item(stack), Spec((), t.BOOL)]
