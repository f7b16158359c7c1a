"""Elementwise operators, reductions and sorting."""

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Spec
from msir.dialects.ge.shapes import as_tuple
from msir.dialects.symbolic import known_at_most
from msir.lowering.exporters.mindir.builder import Function, Value
from msir.lowering.exporters.mindir.writers.table import compute_dtype, is_single, where, writer

_SAME = """
    Add Sub Mul RealDiv FloorDiv FloorMod Pow Maximum Minimum Neg Abs Sqrt Exp Expm1 Log Log1p Sin Cos
    Tan Tanh Erf Asin Acos Atan Atan2 Sinh Cosh Asinh Acosh Atanh LeftShift RightShift
"""
_RENAMED = {"Acos": "ACos", "Relu": "ReLU", "Relu6": "ReLU6", "HardSwish": "HSwish"}


@writer(*(ge.OPERATORS[name] for name in _SAME.split()))
@writer(ge.Relu, ge.Relu6, ge.Sigmoid, ge.HardSwish, when=is_single)
def pointwise(b: Function, node: ge.Node, result: Spec) -> Value:
    name = node.operator.__name__
    if result.dtype is t.U64 and node.operator in (ge.Sub, ge.Neg):
        # MindSpore has only the signed kernels, which give the same bits.
        signed = (b.cast(x, t.I64) for x in node.operands)
        return b.cast(b(name, result.cast(t.I64), *signed), t.U64)
    return b(_RENAMED.get(name, name), result, *node.operands)


@writer(ge.Equal, ge.NotEqual, ge.Less, ge.LessEqual)
def comparison(b: Function, node: ge.Node, result: Spec) -> Value:
    return b(node.operator.__name__, result.cast(t.BOOL), *node.operands)


@writer(ge.Mod, ge.BitwiseAnd, ge.BitwiseOr, ge.BitwiseXor)
def pointwise_with_attributes(b: Function, node: ge.Node, result: Spec) -> Value:
    return b(node.operator.__name__, result, *node.operands, attributes={})


@writer(ge.Floor, ge.Ceil, ge.Round)
def rounded(b: Function, node: ge.Node, result: Spec) -> Value:
    (x,), decimals = node.operands, [0] * (node.operator is ge.Round)
    return b(node.operator.__name__, result, x, *decimals) if result.dtype.is_float else x


@writer(ge.Cast, widens=False)
def cast(b: Function, node: ge.Node, result: Spec) -> Value:
    return b.cast(node.operands[0], result.dtype)


@writer(ge.SelectV2, widens=False)
def select(b: Function, node: ge.Node, result: Spec) -> Value:
    (condition, *arms), dtype = node.operands, compute_dtype(result.dtype)
    return where(b, result.cast(dtype), condition, *(b.cast(x, dtype) for x in arms))


def _is_plain_mean(node: ge.Node) -> bool:
    x, axes = node.inputs["x"], as_tuple(node.inputs["axes"])
    return bool(x.dtype.is_float and axes) and all(known_at_most(1, x.shape[at]) for at in axes)


@writer(ge.ReduceSum, ge.ReduceProd, ge.ReduceMax, ge.ReduceMin)
@writer(ge.ReduceMean, when=_is_plain_mean)
def reduction(b: Function, node: ge.Node, result: Spec) -> Value:
    (x,), axes = node.operands, as_tuple(node.inputs["axes"])
    flags = [bool(node.attrs["keep_dims"]), *[False] * (node.operator is ge.ReduceSum)]
    return b(node.operator.__name__, result, x, axes, *flags) if axes else x


@writer(ge.Cumsum, ge.Cumprod)
def running(b: Function, node: ge.Node, result: Spec) -> Value:
    name, (axis,) = (
        "CumSum" if node.operator is ge.Cumsum else "CumProd",
        as_tuple(node.inputs["axis"]),
    )
    flags = (bool(node.attrs[flag]) for flag in ("exclusive", "reverse"))
    return b(name, result, node.operands[0], axis % result.ndim, *flags)


@writer(ge.TopKOrder)
def top_k_order(b: Function, node: ge.Node, result: Spec) -> Value:
    (x,), attributes = node.operands, {"axis": -1, "descending": bool(node.attrs["largest"])}
    if x.type.dtype is t.U64:
        # MindSpore sorts only signed integers. Flipping the top bit keeps the order.
        x = b.cast(b("Add", x.type, x, b.scalar(2**63, t.U64)), t.I64)
    order = b.item(b("Sort", (x.type, x.type.cast(t.I32)), x, attributes=attributes), 1)
    return b("Slice", result.cast(t.I32), order, (0,) * result.ndim, result.shape)
