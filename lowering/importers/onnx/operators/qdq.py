"""The QDQ form, in which a float product of two dequantised tensors stands for an integer one."""

from math import prod
from typing import Any, NamedTuple

from msir.dialects import dtypes as t
from msir.dialects.symbolic import known_at_most
from msir.lowering.importers.core.graph import Graph, Node, Ref, walk_graphs
from msir.lowering.importers.onnx.operators import networks, windows
from msir.lowering.importers.onnx.operators.integer_products import (
    integer_convolution,
    product_as_float,
)
from msir.lowering.importers.onnx.rules import TABLE, rule
from msir.runtime.functions.arithmetic import matmul
from msir.runtime.operators.axes import along
from msir.runtime.tensor import Tensor

_DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
_MOST_TERMS = (2**31 - 1) // 255**2
"""A longer sum of products of bytes could overflow Int32, where the float one would not."""


class _Operand(NamedTuple):
    """A float Tensor, with the inputs and the attributes of the node that dequantised it."""

    real: Tensor
    steps: Tensor
    scale: Tensor
    zero: Tensor | None
    axis: int
    block_size: int

    def is_bytes(self, free_axis: int | None = None) -> bool:
        """Whether it has bytes with one scale, or with one for each point of `free_axis`."""
        rank = self.steps.ndim
        is_per_point = free_axis is not None and rank > 1 and (self.axis - free_axis) % rank == 0
        return (
            self.steps.dtype in (t.I8, t.U8)
            and self.real.dtype is self.scale.dtype is t.F32
            and not self.block_size
            and (self.scale.size == 1 or is_per_point)
        )


def pair_with_dequantizers(main: Graph) -> None:
    """Give each product of two dequantised tensors their integers too, under a rule of this file."""
    for graph in walk_graphs(main):
        makers = {
            Ref(node.outputs[0]): node for node in graph.nodes if node.operator in _DEQUANTIZERS
        }
        for node in graph.nodes if makers else ():
            is_product = f"{node.operator} (QDQ)" in TABLE.rules and node.version >= 9
            if is_product and len(node.inputs) > 1 and all(x in makers for x in node.inputs[:2]):
                operands = [(x, *_integers_of(makers[x])) for x in node.inputs[:2]]
                node.operator, node.inputs = f"{node.operator} (QDQ)", [*operands, *node.inputs[2:]]


def _integers_of(node: Node) -> tuple[Any, ...]:
    steps, scale, zero = (*node.inputs, None, None)[:3]
    return steps, scale, zero, node.attributes.get("axis", 1), node.attributes.get("block_size", 0)


def _product(a: _Operand, b: _Operand, left: Tensor, right: Tensor) -> Tensor:
    return product_as_float(left, right, a.scale, b.scale, a.zero, b.zero)


def _fits(terms: int) -> bool:
    return known_at_most(terms, _MOST_TERMS)


@rule("MatMul (QDQ)")
def matrix_product(first: tuple[Any, ...], second: tuple[Any, ...]) -> Tensor:
    a, b = _Operand(*first), _Operand(*second)
    if a.is_bytes() and b.is_bytes(-1) and _fits(a.steps.shape[-1]):
        return _product(a, b, a.steps, b.steps)
    return matmul(a.real, b.real)


@rule("Gemm (QDQ)")
def gemm(
    first: tuple[Any, ...],
    second: tuple[Any, ...],
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    a, b = _Operand(*first), _Operand(*second)
    is_integer = a.steps.ndim == 2 and a.is_bytes() and b.is_bytes(0 if trans_b else 1)
    if not (is_integer and _fits(a.steps.shape[0 if trans_a else 1])):
        return networks.gemm(a.real, b.real, c, alpha, beta, trans_a, trans_b)
    y = _product(a, b, a.steps.T if trans_a else a.steps, b.steps.T if trans_b else b.steps) * alpha
    return y if c is None or beta == 0 else y + (c * beta).broadcast_to(y.shape)


@rule("Conv (QDQ)", also=windows.GEOMETRY)
def convolution(
    first: tuple[Any, ...], second: tuple[Any, ...], bias: Tensor | None = None, **geometry: Any
) -> Tensor:
    x, weight = _Operand(*first), _Operand(*second)
    if not (x.is_bytes() and weight.is_bytes(0) and _fits(prod(weight.steps.shape[1:]))):
        return windows.convolution(x.real, weight.real, bias, **geometry)
    sums = integer_convolution(x.steps, weight.steps, x.zero, weight.zero, **geometry)
    y = sums.astype(t.F32) * along(x.scale.reshape(()) * weight.scale, 1, sums.ndim)
    return y if bias is None else y + along(bias, 1, y.ndim)
