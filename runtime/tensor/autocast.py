"""Automatic mixed precision: the casts that go round one operator."""

from collections.abc import Callable

from msir.dialects.dtypes import F32, F64, DType
from msir.dialects.ge import Node
from msir.runtime.tensor.core import Tensor, spec_of_tensor
from msir.runtime.tensor.modes import Autocast


def evaluate_with_casts(
    node: Node, autocast: Autocast, evaluate: Callable[[Node], tuple[Tensor, ...]]
) -> tuple[Tensor, ...]:
    dtypes = {x.dtype for x in node.operands if x.dtype.is_float}
    if dtypes and F64 not in dtypes:
        if node.operator in autocast.lowered:
            results = evaluate(_with_floats_in(node, autocast.dtype))
            return tuple(_as(y, F32) for y in results) if autocast.gives_float32 else results
        if node.operator in autocast.widened:
            return evaluate(_with_floats_in(node, F32))
        if len(dtypes) > 1 and not _is_legal(node):
            return evaluate(_with_floats_in(node, autocast.common))
    return evaluate(node)


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(dtype) if x.dtype.is_float and x.dtype is not dtype else x


def _with_floats_in(node: Node, dtype: DType) -> Node:
    return node.map(lambda x: _as(x, dtype))


def _is_legal(node: Node) -> bool:
    """An earlier cast may have left operands that must agree in different precisions."""
    try:
        node.map(spec_of_tensor).infer()
    except TypeError:
        return False
    return True
