"""The table of writers, and what they share."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Spec
from msir.lowering.exporters.mindir.builder import Function, Value
from msir.runtime.tensor.rules import core_when

Written = TypeVar("Written", bound=Callable[..., Value])


class Writer(NamedTuple):
    """`function(b, node, result)` gives the first result of a node of Values.

    With `widens`, its operands and `result` have their `compute_dtype`. `when` tells, of a node of
    Specs, whether this spelling fits.
    """

    function: Callable[[Function, ge.Node, Spec], Value]
    widens: bool
    when: Callable[[ge.Node], bool]


WRITERS: dict[type[ge.Operator], Writer] = {}


def compute_dtype(dtype: DType) -> DType:
    """MindSpore's kernels for the other dtypes are few."""
    if dtype in t.HALF:
        return t.F32
    if dtype in (t.BOOL, t.I8, t.I16, t.U8, t.U16):
        return t.I32
    return t.I64 if dtype is t.U32 else dtype


def _is_core(node: ge.Node) -> bool:
    return node.operator not in core_when or bool(node.call(core_when[node.operator]))


def is_single(node: ge.Node) -> bool:
    """Whether the operands are floats of at most single precision, and none is empty."""
    return all(spec.dtype in t.FLOAT and spec.size for spec in node.operands)


def writer(
    *operators: type[ge.Operator], widens: bool = True, when: Callable[[ge.Node], bool] = _is_core
) -> Callable[[Written], Written]:
    def register(function: Written) -> Written:
        WRITERS.update(dict.fromkeys(operators, Writer(function, widens, when)))
        return function

    return register


def where(b: Function, result: Spec, *operands: Value) -> Value:
    return b("Select", result, *(b.broadcast(x, result.shape) for x in operands))
