"""The table of ATen's operators, and what its rules share.

A rule takes the arguments of the operator's schema. Readers give None for a dtype, a device, a
layout or a memory format, since the record of each result already says what those decided.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import Any

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import DType, Shape
from msir.lowering.importers.core.graph import Node
from msir.lowering.importers.core.rules import Function, Rule, Table, axis_of
from msir.lowering.importers.core.walk import Context
from msir.lowering.importers.torch.traced import Traced
from msir.runtime.functions.dynamic import unbounded_extent
from msir.runtime.functions.promotion import as_tensor, common_dtype, weak_dtype
from msir.runtime.functions.random import Generator
from msir.runtime.tensor import Tensor, backprop, tape
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import current_graph

TABLE = Table(ignored=("pin_memory", "non_blocking"))
"""These two only matter for a transfer to another device."""

GENERATOR = "<generator>"
"""The name of the Generator that random operators draw from, if it is not the default one."""

SAVED_STATE = "saved_state"
"""The attribute of a random operator that draws from the result of `msir.random_state` instead."""

Scalar = Any
"""A Python number, a Dim or a Number. In most places a Tensor may stand for one."""

_DRAWING: set[str] = set()
_KINDS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}


class Seeded(Generator):
    """A stream of random numbers whose state is a value of the graph."""

    def __init__(self, state: Any) -> None:
        self._own = state, state


def rule(names: str, namespace: str = "aten") -> Callable[[Function], Function]:
    """Register a function for some overloads, such as `add.Tensor`, or `relu` for `relu.default`.

    Its parameter `records` receives those of the results, `result` the dtype of the first, and
    `source` the Generator. What it returns is converted to the recorded dtypes, so it may compute
    in a wider one.
    """

    def register(function: Function) -> Function:
        parameters = frozenset(inspect.signature(function).parameters)

        def apply_rule(*arguments: Any, context: Context, **options: Any) -> Any:
            records = context.node.source
            if "result" in parameters:
                options["result"] = next(record.dtype for record in records if record)
            if "records" in parameters:
                options["records"] = records
            if "source" in parameters:
                saved, own = options.pop(SAVED_STATE, None), context.walker.values.get(GENERATOR)
                options["source"] = own if saved is None else Seeded(saved[0].copy())
            results = function(*arguments, **options)
            if not records:
                return results
            if isinstance(results, list | tuple):
                return tuple(map(_as_recorded, results, records))
            return _as_recorded(results, records[0])

        for name in names.split():
            taken = {"context", SAVED_STATE} if "source" in parameters else {"context"}
            made = Rule(apply_rule, parameters - {"records", "result", "source"} | taken)
            TABLE.rules[f"{namespace}.{name}"] = {inf: made}
            if "source" in parameters:
                _DRAWING.add(f"{namespace}.{name}")
        return function

    return register


def draws(node: Node) -> bool:
    """Whether the rule for `node` takes random numbers."""
    if node.operator not in _DRAWING:
        return bool(node.attributes.get("draws"))
    if node.operator == "aten.scaled_dot_product_attention":
        return any(node.inputs[4:5])
    if node.operator.endswith(".input"):
        return all(node.inputs[5:7])
    return not node.operator.endswith("dropout") or (
        node.inputs[1] != 0 and node.inputs[2] is not False
    )


def _as_recorded(y: Any, record: Traced | None) -> Any:
    if record is None or not isinstance(y, Tensor):
        return y
    # The ranks differ after `squeeze` on a dynamic axis that turns out to be 1.
    if y.ndim == len(record.shape) and any(
        type(n) is int and type(recorded) is int and n != recorded
        for n, recorded in zip(y.shape, record.shape)
    ):
        raise ValueError(f"gives the shape {list(y.shape)}, but PyTorch recorded another")
    # A rule may give back an input, and a later write to that must not reach the result.
    return as_tensor(y, record.dtype).copy()


def working(dtype: DType) -> DType:
    """The dtype in which PyTorch computes a result of `dtype`."""
    return t.F32 if dtype in t.HALF else dtype


def operands(result: DType, *values: Scalar) -> list[Tensor]:
    return [as_tensor(value, working(result)) for value in values]


def promoted(*values: Scalar) -> list[Tensor]:
    """A Tensor of rank 0, and after it a number, decides the dtype only if it is of a higher kind."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    groups = (
        [x.dtype for x in tensors if x.ndim],
        [x.dtype for x in tensors if not x.ndim],
        [dtype for value in values if (dtype := weak_dtype(value))],
    )
    candidates = [reduce(common_dtype, group) for group in groups if group]
    return [as_tensor(x, max(candidates, key=lambda dtype: _KINDS[dtype.kind])) for x in values]


def axis_in(x: Tensor, dim: int) -> int:
    """PyTorch lets a scalar have the axis 0."""
    return axis_of(dim, max(x.ndim, 1))


def at_least_vector(x: Tensor) -> Tensor:
    return x if x.ndim else x.reshape((1,))


def extents(sizes: Sequence[Scalar]) -> Shape:
    """Sizes, some of which may come from data."""
    return tuple(map(unbounded_extent, sizes))


def is_literal(value: Scalar, number: float) -> bool:
    """Whether `value` is this very constant. A Dim would guard on a comparison."""
    return type(value) in (bool, int, float) and value == number


def pullback(forward: Callable[..., Tensor], dy: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
    """The gradients of `inputs`, for a backward operator that is the derivative of a rule."""
    if current_graph() is not None:
        watched = tuple(apply(ge.Watch, x) for x in inputs)
        y = forward(*watched)
        return apply_all(ge.Gradient, (y,), (as_tensor(dy, y.dtype),), watched)
    recorded = tape.Tape()
    watched = tuple(map(recorded.watch, inputs))
    with tape.recording(recorded):
        y = forward(*watched)
    return backprop.tape_gradients(recorded, [y], [as_tensor(dy, y.dtype)], watched)
