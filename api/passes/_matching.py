"""Matchers for the ops that define the Tensors in a rewrite."""

import dataclasses
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from xdsl.ir import Operation, OpResult, SSAValue

from msir.dialects import ge
from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import Array, spec_of
from msir.dialects.ge.prototype import REQUIRED
from msir.lowering.ge_passes.patterns.terms import Misses, described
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


_misses: ContextVar[Misses | None] = ContextVar("misses", default=None)


@contextmanager
def recording_misses(misses: Misses) -> Iterator[None]:
    """Have `producer` say why it finds nothing."""
    token = _misses.set(misses)
    try:
        yield
    finally:
        _misses.reset(token)


def check_names(operator: type[Operation], names: Collection[str]) -> None:
    if not issubclass(operator, ge.Operator):
        fields = {"op", *dir(operator), *(field.name for field in dataclasses.fields(operator))}
        for name in set(names) - fields:
            raise TypeError(f"{operator.name} has no field '{name}'; name `op` for the op itself")
        return
    known = [port.name for port in operator.inputs] + [attr.name for attr in operator.attrs]
    for name in names:
        if name not in (*known, "node"):
            raise TypeError(
                f"{operator.name} has no input or attribute '{name}'; it has {', '.join(known)}"
            )


def unhandled(op: ge.Operator, handled: Collection[str]) -> str | None:
    """Why not every optional input and attribute of `op` is at its default, or is in `handled`."""
    for port, values in op.ports():
        if port.static and any(ge.constant_value(value) is None for value in values):
            return f"'{port.name}' of the {op.name} is no constant"
    if "node" in handled:
        return None
    node = op.node()
    given = [p.name for p in op.inputs if p.kind == "optional" and node.inputs[p.name] is not None]
    changed = [
        attr.name
        for attr in op.attrs
        if attr.default is not REQUIRED and not _equal(node.attrs[attr.name], attr.default)
    ]
    others = [name for name in (*given, *changed) if name not in handled]
    others += ["formats"] * bool(node.formats)
    return f"the {op.name} sets '{others[0]}', which the rule does not name" if others else None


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
    if not (isinstance(operator, type) and issubclass(operator, ge.Operator)):
        raise TypeError(
            f"producer takes a `ge` operator, got {operator!r}; use owner for other ops"
        )
    check_names(operator, handled)
    value = contents(tensor)
    if isinstance(value, OpResult) and value.index == 0 and isinstance(value.op, operator):
        if (reason := unhandled(value.op, handled)) is None:
            return Match(value.op)
    else:
        found = described(value) if isinstance(value, SSAValue) else "a constant"
        reason = f"the rule asks for {operator.name} where the IR has {found}"
    if misses := _misses.get():
        misses.add(max(misses.progress, 0) + 1, reason)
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
