"""Extents as the elements of Tensors, and the elements of Tensors as extents."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, DType, Spec
from msir.dialects.ge.shapes import normal_axes
from msir.dialects.symbolic import (
    Dim,
    Origin,
    Symbol,
    Undecided,
    as_extent,
    estimate,
    maximum,
    minimum,
)
from msir.dialects.symbolic import polynomial_of as polynomial
from msir.dialects.symbolic.environment import is_guarding
from msir.runtime.tensor import rules
from msir.runtime.tensor.core import Tensor, contents, wrap
from msir.runtime.tensor.graph import Built, current_graph

_MOST_FOLDED = 64
"""A Tensor with more elements is no shape."""
_LARGEST_FOLDED = 1 << 24
"""Polynomials do not wrap around as integers do, so large numbers are left to the graph."""

_MOVING = (
    *(ge.Reshape, ge.Transpose, ge.BroadcastTo, ge.StridedSlice, ge.SliceUpdate, ge.ConcatV2),
    *(ge.GatherNd, ge.TensorScatterUpdate, ge.SelectV2),
)
"""The NumPy kernels of these only move elements, so they serve for objects too."""
_ELEMENTWISE: dict[type[ge.Operator], Callable[..., Any]] = {
    ge.Add: operator.add,
    ge.Sub: operator.sub,
    ge.Mul: operator.mul,
    ge.Neg: operator.neg,
    ge.Abs: abs,
    ge.FloorDiv: operator.floordiv,
    ge.FloorMod: operator.mod,
    ge.Maximum: maximum,
    ge.Minimum: minimum,
    ge.Equal: operator.eq,
    ge.NotEqual: operator.ne,
    ge.Less: operator.lt,
    ge.LessEqual: operator.le,
    ge.StopGradient: operator.pos,
    ge.Cast: operator.pos,
    **dict.fromkeys((ge.Div, ge.RealDiv), lambda a, b: _truncated_quotient(a, b)),
}
_REDUCING = {ge.ReduceSum: np.add, ge.ReduceProd: np.multiply}


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a >= 0) == (b >= 0) else -(-a // b)


def tensor_of(values: Any, dtype: DType = t.I64) -> Tensor:
    """An int or a Dim, or nested sequences of them, as a Tensor of Int32 or Int64."""
    array, graph = ge.extent_array(values), current_graph()
    if array.dtype != object or graph is None:
        return wrap(array.astype(dtype.numpy))
    return wrap(graph.dims(array, dtype))


def known_elements(tensor: Tensor) -> Array | None:
    """The elements of a constant, or as objects those that follow from symbolic extents."""
    held = contents(tensor)
    return held if isinstance(held, np.ndarray) else ge.dims_value(held)


def is_shape_arithmetic(node: ge.Node, specs: Sequence[Spec]) -> bool:
    """Whether a node of Tensors computes a few integers from extents and constants alone."""
    held = [contents(tensor) for tensor in node.operands]
    staged = [value.owner for value in held if isinstance(value, SSAValue)]
    return (
        bool(staged and specs)
        and all(isinstance(op, ge.Dims) for op in staged)
        and all(spec.dtype in t.INDEX or spec.dtype is t.BOOL for spec in specs)
        and all(type(spec.size) is int and spec.size <= _MOST_FOLDED for spec in specs)
    )


def fold(node: ge.Node, result: Spec) -> Tensor | None:
    """The result of a core operator in shape arithmetic, unless only the graph can give it."""
    if node.operator in (ge.Equal, ge.NotEqual) and not is_guarding():
        return None
    operands = node.map(known_elements)
    if node.operator in _MOVING:
        controls = [
            array for port, array in operands.wired() if port.name in ("indices", "condition")
        ]
        if any(array.dtype == object for array in controls):
            return None
        # An assignment into an array of numbers would specialise what it is given.
        kept = {id(array) for array in controls}
        moved = operands.map(lambda array: array if id(array) in kept else array.astype(object))
        return tensor_of(moved.call(rules.kernel[node.operator], result=result), result.dtype)
    if node.operator in _REDUCING:
        x, axes = operands.operands[0], node.inputs["axes"]
        compute = partial(
            _REDUCING[node.operator].reduce, x, normal_axes(axes, x.ndim), keepdims=True
        )
    elif node.operator in _ELEMENTWISE and (
        node.operator is not ge.Cast or result.dtype in t.INDEX
    ):
        arrays = np.broadcast_arrays(*(array.astype(object) for array in operands.operands))
        compute = partial(list, map(_ELEMENTWISE[node.operator], *(array.flat for array in arrays)))
    else:
        return None
    try:
        values = ge.extent_array(compute()).reshape(result.shape)
    except (Undecided, ZeroDivisionError):
        return None
    if any(abs(estimate(value)) > _LARGEST_FOLDED for value in values.flat):
        return None
    return tensor_of(values, result.dtype)


def bind(count: Tensor, at_most: int | None, least: int = 0, is_new: bool = False) -> int:
    """An Int64 scalar as an extent. The caller makes sure that it lies in this range.

    Unless `is_new`, a count that is an extent already gets no symbol of its own.
    """
    known, graph = known_elements(count), current_graph()
    if graph is None or (known is not None and not is_new):
        return int(count) if known is None else as_extent(known.item())
    value = graph.operand(contents(count))
    bound = graph.symbols.capacity() if at_most is None else polynomial(at_most)
    extent = Dim(graph.symbols.declare(Symbol(least, bound, origin=Origin.DATA)), graph.symbols)
    graph.bindings[extent.polynomial.symbols()[0]] = graph.block
    graph.emit(ge.Node.of(ge.BindExtent, [value], {"extent": extent}), [])
    return extent


def remembered(key: Any, compute: Callable[[], Built]) -> Built:
    """`compute()`, once for each key while a graph is built, so that its extents keep one symbol."""
    graph = current_graph()
    return compute() if graph is None else graph.once(key, compute)
