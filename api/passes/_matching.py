"""Matchers for the ops that define the Tensors in a rewrite."""

from collections.abc import Collection
from typing import Any

import numpy as np
from xdsl.ir import Operation, OpResult, SSAValue

from msir.dialects import ge
from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array, spec_of
from msir.dialects.ge.prototype import REQUIRED
from msir.lowering.rewriting import tensor_of
from msir.runtime.tensor import Tensor, contents


class Match:
    """An operator's inputs and attributes, by name."""

    def __init__(self, op: ge.Operator) -> None:
        node = op.node().map(tensor_of)
        self._name, self._parts = op.name, node.attrs | node.inputs

    def __getattr__(self, name: str) -> Any:
        if name.removesuffix("_") not in self._parts:
            raise unknown_name(self._name, name, self._parts)
        return self._parts[name.removesuffix("_")]


def check_names(operator: type[ge.Operator], names: Collection[str]) -> None:
    known = [port.name for port in operator.inputs] + [attr.name for attr in operator.attrs]
    for name in names:
        if name not in (*known, "node"):
            raise TypeError(
                f"{operator.name} has no input or attribute '{name}'; it has {', '.join(known)}"
            )


def is_plain(op: ge.Operator, handled: Collection[str]) -> bool:
    """Whether every optional input and attribute of `op` is at its default, or is in `handled`."""
    static = (value for port, values in op.ports() if port.static for value in values)
    if any(ge.constant_value(value) is None for value in static):
        return False
    if "node" in handled:
        return True
    node = op.node()
    given = [p.name for p in op.inputs if p.kind == "optional" and node.inputs[p.name] is not None]
    changed = [
        attr.name
        for attr in op.attrs
        if attr.default is not REQUIRED and not _equal(node.attrs[attr.name], attr.default)
    ]
    return not node.formats and all(name in handled for name in (*given, *changed))


def _equal(value: Any, default: Any) -> bool:
    if isinstance(default, float):
        return bool(np.float32(value) == np.float32(default))
    if isinstance(value, np.ndarray):
        return False
    return bool(value == (tuple(default) if isinstance(default, list) else default))


def producer(tensor: Tensor, operator: type[ge.Operator], *handled: str) -> Match | None:
    """The op whose first result `tensor` is, if it is an `operator`.

    Its optional inputs and attributes must be at their defaults, except those named in `handled`.
    """
    check_names(operator, handled)
    value = contents(tensor)
    if (
        isinstance(value, OpResult)
        and value.index == 0
        and isinstance(value.op, operator)
        and is_plain(value.op, handled)
    ):
        return Match(value.op)
    return None


def owner(tensor: Tensor) -> Operation | None:
    """The op of any dialect that gives `tensor`. An argument and a small constant have none."""
    value = contents(tensor)
    return value.op if isinstance(value, OpResult) else None


def constant(tensor: Tensor) -> Array | None:
    """The value of a constant, or of a constant that is broadcast."""
    value = contents(tensor)
    if not isinstance(value, SSAValue):
        return value
    source = value.owner.operands[0] if isinstance(value.owner, ge.BroadcastTo) else value
    array = ge.constant_value(source)
    return None if array is None else np.broadcast_to(array, spec_of(value.type).shape)


def same(first: Tensor, second: Tensor) -> bool:
    """Whether two Tensors are one value, or constants with the same bits. `==` would stage an op."""
    a, b = contents(first), contents(second)
    if isinstance(a, SSAValue) or isinstance(b, SSAValue):
        return a is b
    return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())


def use_count(tensor: Tensor) -> int:
    """The number of uses of `tensor`. A small constant is copied to each use, so it counts as 1."""
    value = contents(tensor)
    return sum(1 for _ in value.uses) if isinstance(value, SSAValue) else 1
