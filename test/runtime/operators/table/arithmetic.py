"""Elementwise operators, reductions and products."""

import math
from functools import partial

import numpy as np
from operators.table.case import accumulated, case, given, x

from msir.dialects import dtypes as t
from msir.dialects import ge

SHAPES = [(3, 5), (), (2, 0)]
PAIRS = [((3, 1, 5), (2, 1)), ((), ()), ((0, 3), (3,)), ((7,), ())]
NUMBERS = t.REAL | t.COMPLEX
CORNERS = [-np.inf, -2.5, -0.5, -0.0, 0.5, 1.5, 3, np.inf, np.nan]
erf = np.vectorize(math.erf, otypes=[float])


def unary(operator, reference, low=-4, high=4, **options):
    for shape in SHAPES:
        case(operator, reference, x(*shape, low=low, high=high), **options)


def binary(operator, reference, first=(-4, 4), second=(-4, 4), **options):
    for shapes in PAIRS:
        operands = [
            x(*shape, low=low, high=high) for shape, (low, high) in zip(shapes, (first, second))
        ]
        case(operator, reference, *operands, **options)


def in_floats(function):
    return lambda a: function(a * np.float64(1))


for operator, reference in {
    ge.Identity: np.copy, ge.Data: np.copy, ge.Neg: np.negative, ge.Abs: np.abs, ge.Sign: np.sign, ge.Exp: np.exp,
    ge.Expm1: np.expm1, ge.Sin: np.sin, ge.Cos: np.cos, ge.Tanh: np.tanh, ge.Erf: erf, ge.Floor: np.floor,
    ge.Ceil: np.ceil, ge.Round: np.round, ge.Trunc: np.trunc, ge.Square: np.square, ge.LogicalNot: np.logical_not,
    ge.Invert: np.invert, ge.Atan: np.arctan, ge.Sinh: np.sinh, ge.Cosh: np.cosh, ge.Asinh: np.arcsinh,
    ge.ZerosLike: np.zeros_like, ge.OnesLike: np.ones_like,
}.items():  # fmt: skip
    unary(operator, reference)
unary(ge.StopGradient, np.copy, varied=())
for operator, reference in {
    ge.Sqrt: np.sqrt, ge.Rsqrt: lambda a: a**-0.5, ge.Log1p: np.log1p, ge.Reciprocal: lambda a: 1 / a, ge.Acosh: np.arccosh,
}.items():  # fmt: skip
    unary(operator, reference, low=1.1)
for operator, reference in {
    ge.Tan: np.tan,
    ge.Asin: np.arcsin,
    ge.Acos: np.arccos,
    ge.Atanh: np.arctanh,
}.items():
    unary(operator, reference, low=-1, high=1)
for operator, reference in {
    ge.IsNan: np.isnan,
    ge.IsInf: np.isinf,
    ge.IsFinite: np.isfinite,
}.items():
    unary(operator, reference, gives=t.BOOL)
    case(operator, reference, given(CORNERS), gives=t.BOOL)
for operator, reference in {ge.Trunc: np.trunc, ge.Round: np.round, ge.Sign: np.sign}.items():
    case(operator, reference, given(CORNERS), only=t.ANY_FLOAT, varied=())
unary(
    ge.Log,
    in_floats(np.log),
    low=1,
    only=NUMBERS,
    gives=lambda dtype: dtype if dtype.is_inexact else t.F32,
)
case(ge.Log, in_floats(np.log), x(5), only={t.BOOL}, gives=t.F32)
case(
    ge.Log, lambda a: np.log2(3 * a + 1), x(5, low=1), only=t.UNARY, base=2.0, scale=3.0, shift=1.0
)
case(ge.Exp, lambda a: 2 ** (0.5 * a + 1), x(5), base=2.0, scale=0.5, shift=1.0)
case(ge.Round, partial(np.round, decimals=1), x(5), decimals=1)
case(ge.Round, partial(np.round, decimals=-1), given([14, 15, 25, 26]), decimals=-1, varied=())
for values, decimals, rounded, dtype in [
    ([2**60 + 14, -15, -25, -26], -1, [1152921504606846990, -20, -20, -30], t.I64),
    ([2**31 - 1], -10, [0], t.I32),
    ([3e30, 0, -np.inf], 20, [3e30, 0, -np.inf], t.F32),
]:
    case(
        ge.Round,
        lambda _, y=rounded: np.array(y),
        given(values),
        decimals=decimals,
        only={dtype},
        varied=(),
    )
for target in (t.F64, t.F16, t.I8, t.U64, t.BOOL):
    case(
        ge.Cast,
        lambda a, real=target is not t.BOOL: a.real if real else a,
        x(2, 3, low=0),
        dst_type=target.code,
        gives=target,
    )
unary(ge.Cast, np.real, dst_type=t.F32.code, gives=t.F32)

for operator, reference in {
    ge.Add: np.add, ge.Mul: np.multiply, ge.Maximum: np.maximum, ge.Minimum: np.minimum, ge.Atan2: np.arctan2,
    ge.SquaredDifference: lambda a, b: np.square(np.subtract(a, b)), ge.LogicalAnd: np.logical_and, ge.LogicalOr: np.logical_or,
    ge.BitwiseAnd: np.bitwise_and, ge.BitwiseOr: np.bitwise_or, ge.BitwiseXor: np.bitwise_xor,
    ge.Sub: lambda a, b: a ^ b if a.dtype == bool else np.subtract(a, b),
}.items():  # fmt: skip
    binary(operator, reference)
for operator, reference in {
    ge.RealDiv: np.divide, ge.FloorDiv: lambda a, b: np.floor(np.real(a / b)), ge.Mod: np.fmod, ge.FloorMod: np.mod,
    ge.Div: lambda a, b: a // b if a.dtype.kind in "iu" else a / b,
}.items():  # fmt: skip
    binary(operator, reference, (-9, 9), (1, 4), only=NUMBERS)
    case(operator, reference, given([7, -7, 5]), given([-2, -2, 3]), only=t.SIGNED | t.ANY_FLOAT)
case(ge.RealDiv, np.divide, given([1, 0, 1, 0]), given([1, 1, 0, 0]), only={t.BOOL}, gives=t.F32)
binary(ge.Pow, np.power, (1, 3), (0, 3))
binary(ge.LeftShift, np.left_shift, second=(0, 4))
binary(ge.RightShift, np.right_shift, (-99, 99), (0, 4))
for operator, reference in {
    ge.Equal: np.equal, ge.NotEqual: np.not_equal, ge.Less: np.less, ge.LessEqual: np.less_equal,
    ge.Greater: np.greater, ge.GreaterEqual: np.greater_equal,
}.items():  # fmt: skip
    binary(operator, reference, gives=t.BOOL)
    case(operator, reference, given([0, 1, 1, 0]), given([0, 0, 1, 1]), gives=t.BOOL)

FLAGS = np.array([[True, False, False], [False, True, True]])
for shape in SHAPES:
    case(ge.AddN, sum, [x(*shape)] * 3, N=3)
    case(ge.ClipByValue, np.clip, x(*shape), x(low=-2, high=1), x(*shape[1:], low=2, high=3))
    case(ge.Select, np.where, np.array(False), x(*shape), x(*shape))
    case(ge.SelectV2, np.where, np.array(True), x(*shape), x())
    case(ge.Assign, lambda ref, value: value, x(*shape), x(*shape))
    case(ge.AssignAdd, np.add, x(*shape), x(*shape))
    case(ge.AssignSub, np.subtract, x(*shape), x(*shape))
    case(ge.ApplyGradientDescent, lambda v, a, d: np.subtract(v, a * d), x(*shape), x(), x(*shape))
    case(ge.Variable, np.copy, x(*shape))
case(ge.AddN, sum, [x(3)], N=1)
case(ge.AddN, sum, [given([256]), given([0.125]), given([-256])], N=3, only=t.HALF)
case(ge.Select, np.where, FLAGS, x(2, 3), x(2, 3))
case(ge.Select, lambda c, a, b: np.stack([a[0], b[1]]), FLAGS[:, 0], x(2, 2), x(2, 2))
case(ge.SelectV2, np.where, FLAGS, x(4, 1, 1), x(3))
case(ge.Variable, lambda: FLAGS, value=FLAGS, gives=t.BOOL)
case(ge.Const, lambda: FLAGS, value=FLAGS, gives=t.BOOL)
case(ge.Const, lambda: np.zeros(0))
case(ge.NoOp, lambda: [])
case(ge.BiasAdd, np.add, x(2, 3, 5), x(5))
case(ge.BiasAdd, np.add, x(0, 3), x(3))
case(ge.BiasAdd, lambda a, b: a + b[:, None, None], x(2, 3, 1, 3), x(3), data_format="NCHW")
case(ge.BiasAddGrad, lambda a: a.sum((0, 1)), x(2, 3, 5))
case(ge.BiasAddGrad, lambda a: a.sum(0), x(0, 3))
case(ge.BiasAddGrad, lambda a: a.sum((0, 2, 3)), x(2, 3, 1, 3), data_format="NCHW")

for operator, reference in {
    ge.ReduceSum: np.sum, ge.ReduceProd: np.prod, ge.ReduceMax: np.max, ge.ReduceMin: np.min,
    ge.ReduceAll: np.all, ge.ReduceAny: np.any, ge.ReduceMean: np.mean,
}.items():  # fmt: skip
    case(operator, reference, x(2, 3, 3, low=-2, high=2), (0, -1))
    case(operator, partial(reference, keepdims=True), x(3, 5), 1, keep_dims=True)
    case(operator, reference, x(), ())
    case(operator, reference, x(3), ())
    case(operator, reference, x(0, 3), 1)
    if operator not in (ge.ReduceMax, ge.ReduceMin, ge.ReduceMean):
        case(operator, reference, x(0, 3), 0)
case(ge.ReduceMean, lambda a, _: a.mean(), x(3, 5), (), noop_with_empty_axes=False)
case(ge.ReduceProd, np.prod, given([[2, 0, 3], [0, 0, 1]]), 1, only=t.ANY_FLOAT)
for operator, reference in {ge.ArgMaxV2: np.argmax, ge.ArgMin: np.argmin}.items():
    case(operator, reference, x(3, 7), -1, gives=t.I64)
    case(operator, reference, x(3, 0), 0, dtype=t.I32, gives=t.I32)
    case(operator, reference, given(CORNERS), 0, only=t.ANY_FLOAT, gives=t.I64)


def scan(combine, exclusive, reverse, a, axis):
    rows = np.moveaxis(a, axis, 0)[:: -1 if reverse else 1]
    results = np.zeros_like(rows)
    for at in range(len(rows)):
        results[at] = combine(rows[: at + (not exclusive)], axis=0, dtype=a.dtype)
    return np.moveaxis(results[:: -1 if reverse else 1], 0, axis)


for operator, combine in {ge.Cumsum: np.sum, ge.Cumprod: np.prod}.items():
    for shape, axis, exclusive, reverse in [
        ((2, 7), -1, False, False),
        ((5, 2), 0, True, True),
        ((2, 0), 1, True, False),
        ((1,), 0, False, True),
    ]:
        case(
            operator,
            partial(scan, combine, exclusive, reverse),
            x(*shape, low=-2, high=2),
            axis,
            exclusive=exclusive,
            reverse=reverse,
        )


for shape, axis in [((2, 11), -1), ((5, 2), 0), ((2, 0), 1)]:
    case(ge.RunningMax, np.maximum.accumulate, x(*shape), axis)


def ranked(a, axis, descending, count=None):
    """Python's sort is stable in both directions."""
    lines = np.moveaxis(a, axis, -1)
    order = np.zeros(lines.shape, int)
    for at in np.ndindex(lines.shape[:-1]):
        keys = [(value != value, value if value == value else 0) for value in lines[at].tolist()]
        order[at] = sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)
    order = np.moveaxis(order[..., :count], -1, axis)
    return np.take_along_axis(a, order, axis), order


RANKED = {"gives": (lambda dtype: dtype, t.I32)}
for shape, axis, descending in [((2, 11), -1, False), ((11, 2), 0, True), ((2, 0), 1, False)]:
    case(
        ge.Sort,
        partial(ranked, axis=axis, descending=descending),
        x(*shape),
        axis=axis,
        descending=descending,
        **RANKED,
    )
    case(ge.SortOrder, lambda a: ranked(a, -1, False)[1], x(*shape), gives=t.I64)
case(
    ge.Sort,
    lambda a: ranked(a, 0, True),
    given(CORNERS),
    descending=True,
    only=t.ANY_FLOAT,
    varied=(),
    **RANKED,
)
for count, largest in [(4, True), (11, False), (0, True)]:
    case(
        ge.TopKOrder,
        lambda a, count=count, largest=largest: ranked(a, -1, largest, count)[1],
        x(2, 11),
        count=count,
        largest=largest,
        gives=t.I64,
    )
case(ge.TopKV2, lambda a, k: ranked(a, -1, True, k), x(2, 11), 4, **RANKED)
case(ge.TopKV2, lambda a, k: ranked(a, 0, False, k), x(5, 2), 5, dim=0, largest=False, **RANKED)
case(ge.TopKV2, lambda a, k: ranked(a, 0, True, k), x(3), 0, **RANKED)


def product(a, b, bias=0):
    wide = np.int64 if a.dtype == np.int8 else a.dtype
    return a.astype(wide) @ b.astype(wide) + bias


for operator, gives in {ge.MatMul: lambda dtype: dtype, ge.MatMulV2: accumulated}.items():
    case(operator, product, x(3, 5), x(5, 7), x(7, dtype=gives), gives=gives)
    case(
        operator,
        lambda a, b: product(a.T, b.T),
        x(5, 3),
        x(1, 5),
        transpose_x1=True,
        transpose_x2=True,
        gives=gives,
    )
    case(operator, product, x(3, 0), x(0, 2), gives=gives)
for operator, gives in {ge.BatchMatMul: lambda dtype: dtype, ge.BatchMatMulV2: accumulated}.items():
    case(operator, product, x(2, 1, 3, 5), x(3, 5, 2), gives=gives)
    case(
        operator,
        lambda a, b: product(a.mT, b.mT),
        x(2, 5, 3),
        x(1, 5),
        adj_x1=True,
        adj_x2=True,
        gives=gives,
    )
    case(operator, product, x(0, 3, 2), x(1, 2, 2), gives=gives)
case(ge.MatMul, product, given([[256, 0.125]]), given([[1], [1]]), given([-256]), only=t.HALF)
case(ge.MatMulV2, product, given([[127, 127]]), given([[127], [-128]]), only={t.I8}, gives=t.I32)
case(ge.BatchMatMulV2, product, x(2, 3, 5), x(5, 2), x(2, dtype=accumulated), gives=accumulated)
for equation, shapes in {
    "ij,jk,kl->li": [(2, 3), (3, 5), (5, 2)], "...ij,...jk": [(2, 1, 2, 3), (3, 3, 2)], "iji->j": [(3, 2, 3)],
    "ba": [(2, 3)], ",i->": [(), (3,)], "ij,kl->ik": [(2, 0), (3, 2)], "i...,i->...": [(3, 2), (1,)],
}.items():  # fmt: skip
    case(
        ge.Einsum,
        lambda operands, e=equation: np.einsum(e, *operands),
        [x(*shape) for shape in shapes],
        equation=equation,
        N=len(shapes),
    )
for equation, shapes in {
    "bik,kbj->jbi": [(2, 3, 5), (5, 2, 3)],
    ",->": [(), ()],
    "k,k->": [(0,), (0,)],
}.items():
    case(
        ge.Contract,
        partial(np.einsum, equation),
        *(x(*shape) for shape in shapes),
        equation=equation,
    )

HALVES = given([-300, -1.25, -0.75, 0.25, 0.75, 1.25, 300])
for mode, rounded in {
    "Round": np.rint,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Trunc": np.trunc,
}.items():
    case(
        ge.AscendQuant,
        lambda a, r=rounded: np.clip(r(a * 2 + 1), -128, 127),
        HALVES,
        scale=2.0,
        offset=1.0,
        round_mode=mode,
        gives=t.I8,
    )
unary(ge.AscendQuant, lambda a: np.rint(a * 4), scale=2.0, offset=0.0, sqrt_mode=True, gives=t.I8)
SCALES = np.float32([0.1, -3, 1e-40])
case(
    ge.AscendDequant,
    lambda a, _: a * SCALES,
    x(2, 3),
    SCALES.view(np.uint32) + np.uint64(1 << 40),
    gives=t.F32,
)
case(
    ge.AscendDequant,
    lambda a, s: np.maximum(a * s[:, None, None] ** 2, 0),
    x(1, 2, 3, 2),
    np.float16([0.5, 3]),
    formats={"x": "NCHW"},
    sqrt_mode=True,
    relu_flag=True,
    dtype=1,
    gives=t.F16,
)
case(ge.AscendDequant, np.multiply, x(), np.array(0.5, np.float16), gives=t.F32)
