"""Batching in eager mode, for a function of an index that only applies operators."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import Array, Spec, tensor_type
from msir.lowering.ge_passes.decompose import is_composite
from msir.runtime.functions.creation import iota
from msir.runtime.functions.shape import concat
from msir.runtime.operators.items import Items, Unbatchable, by_rule, chunk_size
from msir.runtime.tensor import (
    Tensor,
    backprop,
    dispatch,
    mode_scopes,
    rules,
    spec_of_tensor,
    tape,
    wrap,
)
from msir.runtime.tensor.graph import Graph, Op, building
from msir.runtime.tensor.modes import DEFAULT
from msir.runtime.tensor.storage import Contents


def batched(
    function: Callable[[Tensor], Sequence[Tensor]], count: int, item_bytes: int
) -> list[Tensor]:
    """The stacked results for each index below `count`, of which each needs about `item_bytes`.

    `function` runs once for each chunk of indices. It must have no effects, since Unbatchable may
    end it at any point.
    """
    size, indices = chunk_size(count, item_bytes), iota(count)
    chunks = [_Lockstep().run(function, indices[at : at + size]) for at in range(0, count, size)]
    return [concat(parts) for parts in zip(*chunks)]


class _Step(NamedTuple):
    node: ge.Node
    specs: Sequence[Spec]
    results: Sequence[SSAValue]


class _Lockstep(Graph):
    """A graph without ops, whose values stand for Tensors.

    An operator on shared values runs at once. One that depends on the index waits until the end,
    because a gradient rule also gives gradients that nothing needs, and those would be batched too.
    """

    def __init__(self) -> None:
        super().__init__(Block())
        self._shared: dict[SSAValue, Tensor] = {}
        self._steps: list[_Step] = []
        self._tape: tape.Tape | None = None
        """Records from a Watch to its Gradient."""

    def run(self, function: Callable[[Tensor], Sequence[Tensor]], indices: Tensor) -> list[Tensor]:
        index = self._value(Spec((), indices.dtype))
        # The operators run outside the graph, where the caller's mixed precision must not act again.
        with mode_scopes.using(DEFAULT):
            with building(self):
                ys = self._operands(function(wrap(index)))
            known = {x: Items(tensor, False) for x, tensor in self._shared.items()}
            known[index] = Items(indices)
            for (node, specs, results), dying in _schedule(self._steps, ys):
                if (found := by_rule(node.map(known.__getitem__), indices.size, specs)) is None:
                    raise Unbatchable
                known.update(zip(results, found))
                for x in dying:
                    del known[x]
            return [known[y].stacked(indices.size) for y in ys]

    def _value(self, spec: Spec) -> SSAValue:
        return self.block.insert_arg(tensor_type(spec), len(self.block.args))

    def _share(self, tensor: Tensor) -> SSAValue:
        value = self._value(spec_of_tensor(tensor))
        self._shared[value] = tensor
        return value

    def _operands(self, tensors: Sequence[Tensor]) -> list[SSAValue]:
        return [self.operand(self.read(tensor)) for tensor in tensors]

    def read(self, tensor: Tensor) -> Contents:
        contents = super().read(tensor)
        # An enclosing tape knows a value by its Tensor, which folding an array would lose.
        is_tracked = isinstance(contents, np.ndarray) and tape.is_tracked(tensor)
        return self._share(tensor) if is_tracked else contents

    def constant(self, array: Array) -> SSAValue:
        return self._share(wrap(array))

    def insert(self, op: Op, location: object = None) -> Op:
        """Only control flow inserts an op without `emit`."""
        raise Unbatchable

    def emit(self, node: ge.Node, results: Sequence[Spec]) -> Sequence[SSAValue]:
        if node.operator is ge.Gradient:
            return self._gradient(node)
        if not results:
            raise Unbatchable
        is_shared = all(x in self._shared for x in node.operands)
        # On the tape, a composite would be one step whose pullback asks for this Gradient again.
        is_whole = (is_shared and self._tape is None) or node.operator in rules.gradient
        if not is_whole and is_composite(node):
            return self._operands(dispatch.expand(node.map(wrap), results))
        if is_shared:
            with building(None):
                return list(map(self._share, self._applied(node.map(self._shared.__getitem__))))
        if self._tape is not None or node.operator is ge.Watch:
            raise Unbatchable
        self._steps.append(_Step(node, results, list(map(self._value, results))))
        return self._steps[-1].results

    def _applied(self, node: ge.Node) -> Sequence[Tensor]:
        if node.operator is ge.Watch:
            self._tape = self._tape or tape.Tape()
            return [self._tape.watch(node.operands[0])]
        with nullcontext() if self._tape is None else tape.recording(self._tape):
            return dispatch.evaluate(node)

    def _gradient(self, node: ge.Node) -> list[SSAValue]:
        record, self._tape = self._tape or tape.Tape(), None
        ys, xs = ([self._shared[value] for value in node.inputs[port]] for port in ("y", "x"))
        dys = list(map(wrap, node.inputs["dy"]))
        return self._operands(backprop.tape_gradients(record, ys, dys, xs))


def _schedule(steps: Sequence[_Step], ys: Sequence[SSAValue]) -> list[tuple[_Step, set[SSAValue]]]:
    """The steps that `ys` need, each with the operands that it is the last to use."""
    live, needed = set(ys), []
    for step in reversed(steps):
        if live.intersection(step.results):
            needed.append((step, set(step.node.operands) - live))
            live.update(step.node.operands)
    return needed[::-1]
