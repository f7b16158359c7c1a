"""Elementwise operators and reductions."""

from collections.abc import Callable
from functools import partial
from math import pi

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.shapes import as_tuple
from msir.dialects.symbolic import known_at_most
from msir.lowering.exporters.onnx.builder import GraphBuilder, arithmetic_dtype, names, writer
from msir.runtime.tensor.rules import core_when

Formula = Callable[..., str]
"""From a GraphBuilder, the dtype and the operands' names to the name of the result."""


def _is_core(node: ge.Node) -> bool:
    return node.operator not in core_when or bool(node.call(core_when[node.operator]))


def _formula(*operators: type[ge.Operator], signless: bool = False) -> Callable[[Formula], Formula]:
    """Bool is computed as Int32, and so is UInt64 as Int64 if the sign does not matter."""
    stand_ins = {t.BOOL: t.I32, t.U64: t.I64 if signless else t.U64}

    def register(formula: Formula) -> Formula:
        def write(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
            given = node.operands[0].spec.dtype
            dtype = stand_ins.get(given, given)
            y = formula(b, dtype, *(b.cast(name, given, dtype) for name in names(node)))
            return y if node.operator in _COMPARISONS else b.cast(y, dtype, result.dtype)

        writer(*operators, when=_is_core)(write)
        return formula

    return register


def _same(name: str, b: GraphBuilder, dtype: DType, *operands: str) -> str:
    return b(name, *operands)


_COMPARISONS = (ge.Equal, ge.NotEqual, ge.Less, ge.LessEqual)
_SIGNLESS = "Add Sub Mul Neg BitwiseAnd BitwiseOr BitwiseXor Equal"
_OTHERS = (
    "Abs Sqrt Exp Log Sin Cos Tan Tanh Erf Round Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Less"
)
for _name in f"{_SIGNLESS} {_OTHERS}".split():
    _formula(ge.OPERATORS[_name], signless=_name in _SIGNLESS.split())(partial(_same, _name))
for _operator, _name in {ge.Maximum: "Max", ge.Minimum: "Min", ge.LessEqual: "LessOrEqual"}.items():
    _formula(_operator)(partial(_same, _name))


@writer(ge.Floor, ge.Ceil)
def rounded(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = names(node)
    return b(node.operator.__name__, x) if result.dtype.is_float else x


@writer(ge.Cast, widens=False)
def cast(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,) = node.operands
    return b.cast(x.name, x.spec.dtype, result.dtype)


@writer(ge.SelectV2)
def select(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    condition, *arms = names(node)
    dtype = arithmetic_dtype(result.dtype)
    y = b("Where", condition, *(b.cast(arm, result.dtype, dtype) for arm in arms))
    return b.cast(y, dtype, result.dtype)


@_formula(ge.NotEqual, signless=True)
def differs(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    return b("Not", b("Equal", x, y))


@_formula(ge.Pow, signless=True)
def power(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    return b("Pow", x, y)


def _is_nonzero(b: GraphBuilder, dtype: DType, y: str) -> str:
    return b.cast(b.cast(y, dtype, t.BOOL), t.BOOL, dtype)


@_formula(ge.RealDiv)
def divide(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    if dtype.is_float:
        return b("Div", x, y)
    # An integer divided by 0 is 0, where ONNX leaves it undefined.
    nonzero = _is_nonzero(b, dtype, y)
    return b("Div", b("Mul", x, nonzero), b("Add", y, b("Sub", b.constant(1, dtype), nonzero)))


@_formula(ge.Mod)
def remainder(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    if dtype.is_float:
        return b("Mod", x, y, fmod=1)
    return b("Mul", b("Sub", x, b("Mul", divide(b, dtype, x, y), y)), _is_nonzero(b, dtype, y))


def _rounds_up(b: GraphBuilder, dtype: DType, rest: str, y: str) -> str:
    """Whether truncating division, which left `rest`, gave more than the floor."""
    zero = b.constant(0, dtype)
    signs_differ = b("Xor", b("Less", rest, zero), b("Less", y, zero))
    return b("And", b.cast(rest, dtype, t.BOOL), signs_differ)


@_formula(ge.FloorMod)
def floor_remainder(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    rest = remainder(b, dtype, x, y)
    if dtype is t.U64:
        return rest
    return b("Where", _rounds_up(b, dtype, rest, y), b("Add", rest, y), rest)


@_formula(ge.FloorDiv)
def floor_divide(b: GraphBuilder, dtype: DType, x: str, y: str) -> str:
    rest = remainder(b, dtype, x, y)
    excess = b.cast(_rounds_up(b, dtype, rest, y), t.BOOL, dtype)
    if dtype.is_integer:
        return b("Sub", divide(b, dtype, x, y), excess)
    whole = b("Sub", b("Round", b("Div", b("Sub", x, rest), y)), excess)
    return b("Where", b.cast(y, dtype, t.BOOL), whole, b("Div", x, y))


@_formula(ge.Log1p)
def log1p(b: GraphBuilder, dtype: DType, x: str) -> str:
    """The factor `x / ((1 + x) - 1)` undoes the rounding of the sum."""
    one = b.constant(1, dtype)
    total = b("Add", x, one)
    plain, added = b("Log", total), b("Sub", total, one)
    corrected = b("Where", b("Equal", total, one), x, b("Mul", plain, b("Div", x, added)))
    return b("Where", b("Less", b("Abs", x), one), corrected, plain)


@_formula(ge.Expm1)
def expm1(b: GraphBuilder, dtype: DType, x: str) -> str:
    """Near 0, `exp(x) - 1 = tanh(x / 2) * (exp(x) + 1)`."""
    one, power = b.constant(1, dtype), b("Exp", x)
    near = b("Mul", b("Tanh", b("Mul", x, b.constant(0.5, dtype))), b("Add", power, one))
    return b("Where", b("Less", b("Abs", x), one), near, b("Sub", power, one))


@_formula(ge.Atan2)
def atan2(b: GraphBuilder, dtype: DType, y: str, x: str) -> str:
    zero = b.constant(0, dtype)

    def has_minus(value: str) -> str:
        return b("Less", b("Add", value, b("Reciprocal", value)), zero)

    height, width = b("Abs", y), b("Abs", x)
    slope = b("Where", b("Equal", height, width), b("Sign", height), b("Div", height, width))
    acute = b("Atan", slope)
    angle = b("Where", has_minus(x), b("Sub", b.constant(pi, dtype), acute), acute)
    return b("Where", has_minus(y), b("Neg", angle), angle)


@writer(ge.LeftShift, ge.RightShift, widens=False)
def shift(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    """ONNX shifts unsigned numbers, by less than their width."""
    x, count = (b.cast(name, result.dtype, t.I64) for name in names(node))
    zero, is_left = b.constant(0), node.operator is ge.LeftShift
    fits = b("And", b("LessOrEqual", zero, count), b("Less", count, b.constant(result.dtype.bits)))
    flip = zero
    if not is_left and result.dtype in t.SIGNED:
        # A negative number shifts right as the complement of its complement.
        flip = b("Neg", b.cast(b("Less", x, zero), t.BOOL, t.I64))
    bits = b.cast(b("BitwiseXor", x, flip), t.I64, t.U64)
    places = b.cast(b("Where", fits, count, zero), t.I64, t.U64)
    moved = b("BitShift", bits, places, direction="LEFT" if is_left else "RIGHT")
    y = b("BitwiseXor", b("Where", fits, b.cast(moved, t.U64, t.I64), zero), flip)
    return b.cast(y, t.I64, result.dtype)


def _is_plain_mean(node: ge.Node) -> bool:
    x, axes = node.inputs["x"], as_tuple(node.inputs["axes"])
    # ONNX leaves the mean of no elements undefined.
    return bool(x.dtype.is_float and axes) and all(known_at_most(1, x.shape[at]) for at in axes)


@writer(ge.ReduceSum, ge.ReduceProd, ge.ReduceMax, ge.ReduceMin)
@writer(ge.ReduceMean, when=_is_plain_mean)
def reduction(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,), axes = names(node), as_tuple(node.inputs["axes"])
    if not axes:
        return x

    def reduced(operator: str, name: str) -> str:
        positive = b.constant([axis % node.inputs["x"].spec.ndim for axis in axes])
        return b(operator, name, positive, keepdims=int(node.attrs["keep_dims"]))

    name, is_extreme = node.operator.__name__, node.operator in (ge.ReduceMax, ge.ReduceMin)
    if result.dtype in (t.BOOL, t.U64):
        # Flipping the top bit gives unsigned numbers the order of signed ones.
        flip = b.constant(t.I64.limits[0] if is_extreme and result.dtype is t.U64 else 0)
        y = reduced(name, b("BitwiseXor", b.cast(x, result.dtype, t.I64), flip))
        return b.cast(b("BitwiseXor", y, flip), t.I64, result.dtype)
    if not (is_extreme and result.dtype.is_float):
        return reduced(name, x)
    # ONNX does not say that a NaN wins.
    has_nan = b.cast(reduced("ReduceMax", b.cast(b("IsNaN", x), t.BOOL, t.I32)), t.I32, t.BOOL)
    return b("Where", has_nan, b.constant(float("nan"), result.dtype), reduced(name, x))


@writer(ge.Cumsum, when=_is_core)
def running_sum(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,), (axis,) = names(node), as_tuple(node.inputs["axis"])
    dtype = arithmetic_dtype(result.dtype)
    y = b(
        "CumSum",
        b.cast(x, result.dtype, dtype),
        b.constant(axis),
        reverse=int(node.attrs["reverse"]),
    )
    return b.cast(y, dtype, result.dtype)


@writer(ge.TopKOrder)
def top_k_order(b: GraphBuilder, node: ge.Node, result: Spec) -> str:
    (x,), dtype = node.operands, node.operands[0].spec.dtype
    count, largest = result.shape[-1], node.attrs["largest"]

    def order(keys: str, count: int) -> str:
        return b.several(2, "TopK", keys, b.integers([count]), largest=int(largest))[1]

    if dtype is t.U64:
        flipped = b("BitwiseXor", x.name, b.constant(1 << 63, dtype))
        return order(b.cast(flipped, dtype, t.I64), count)
    if not dtype.is_float:
        return order(b.cast(x.name, dtype, t.I64), count)
    # A second stable sort puts the NaNs above all numbers.
    is_nan, last = b("IsNaN", x.name), x.spec.ndim - 1
    first = order(b("Where", is_nan, b.constant(0, dtype), x.name), x.spec.shape[-1])
    second = order(b("GatherElements", b.cast(is_nan, t.BOOL, t.I64), first, axis=last), count)
    return b("GatherElements", first, second, axis=last)
