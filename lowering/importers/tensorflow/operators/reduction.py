"""Reductions, running totals and matrix products."""

from functools import partial

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType
from msir.lowering.importers.core.rules import Ints, axis_of
from msir.lowering.importers.tensorflow.operators.shape import as_int, as_ints
from msir.lowering.importers.tensorflow.rules import rule
from msir.runtime.functions.arithmetic import sqrt
from msir.runtime.functions.reduction import never_empty
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply


def _reduce(
    operator: type[ge.Operator], x: Tensor, axes: int | Ints, keep_dims: bool = False
) -> Tensor:
    distinct = tuple(sorted({axis_of(axis, x.ndim) for axis in as_ints(axes)}))
    if operator in (ge.ReduceMax, ge.ReduceMin):
        x = never_empty(x, distinct, x.dtype.limits[operator is ge.ReduceMin])
    return apply(operator, x, distinct, keep_dims=keep_dims) if distinct else x


for _name in ("All", "Any", "Max", "Mean", "Min", "Prod", "Sum"):
    rule(_name, known=(1,))(partial(_reduce, ge.OPERATORS[f"Reduce{_name}"]))


@rule("EuclideanNorm", known=(1,))
def norm(x: Tensor, axes: int | Ints, keep_dims: bool = False) -> Tensor:
    return sqrt(_reduce(ge.ReduceSum, x * x, axes, keep_dims)).astype(x.dtype)


@rule("L2Loss")
def half_square_sum(x: Tensor) -> Tensor:
    return (x * x).sum() / 2


def _position(
    operator: type[ge.Operator], x: Tensor, axis: int | Ints, output_type: DType = t.I64
) -> Tensor:
    keys = x.astype(t.I32) if x.dtype is t.BOOL else x
    return apply(operator, keys, as_int(axis)).astype(output_type)


rule("ArgMax", known=(1,))(partial(_position, ge.ArgMaxV2))
rule("ArgMin", known=(1,))(partial(_position, ge.ArgMin))


def _running(
    operator: type[ge.Operator],
    x: Tensor,
    axis: int,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    return apply(operator, x, as_int(axis), exclusive=exclusive, reverse=reverse)


rule("Cumsum", known=(1,))(partial(_running, ge.Cumsum))
rule("Cumprod", known=(1,))(partial(_running, ge.Cumprod))


@rule("MatMul")
def product(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return apply(ge.MatMul, a, b, transpose_x1=transpose_a, transpose_x2=transpose_b)


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batched_product(
    x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False, out_type: DType | None = None
) -> Tensor:
    dtype = out_type or x.dtype
    product = apply(ge.BatchMatMul, x.astype(dtype), y.astype(dtype), adj_x1=adj_x, adj_x2=adj_y)
    return product.astype(dtype)


@rule("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return apply(ge.Einsum, inputs, equation=equation, N=len(inputs))
