"""Reverse-mode accumulation, which the eager tape and the `ge-differentiate` pass share."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import OpResult

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import identical, same_shape
from msir.runtime.tensor import control, dispatch, rules
from msir.runtime.tensor.core import Tensor, contents, spec_of_tensor, wrap
from msir.runtime.tensor.tape import (
    Discarded,
    Gradients,
    OperatorCall,
    Origin,
    Pullback,
    Segment,
    Tape,
    version_of,
)


class Step(NamedTuple):
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]
    pull: Pullback


def backpropagate(
    steps: Sequence[Step],
    seeds: Iterable[tuple[Hashable, Tensor | None]],
    active: Container[Any],
    hooks: Mapping[Any, Sequence[Callable[[Tensor], Tensor]]] | None = None,
) -> dict[Hashable, Tensor]:
    """The gradient of each `active` value that no step defines."""
    totals: dict[Hashable, Tensor] = {}

    def accumulate(terms: Iterable[tuple[Hashable, Tensor | None]]) -> None:
        for key, term in terms:
            if term is not None and key in active:
                totals[key] = add(totals[key], term) if key in totals else term

    def run_hooks(keys: Iterable[Hashable]) -> None:
        for key in keys if hooks else ():
            for hook in hooks.get(key, ()) if hooks and key in totals else ():
                totals[key] = hook(totals[key])

    accumulate(seeds)
    for step in reversed(steps):
        run_hooks(step.outputs)
        incoming = [totals.pop(key, None) for key in step.outputs]
        if any(gradient is not None for gradient in incoming):
            accumulate(zip(step.inputs, step.pull(incoming), strict=True))
    run_hooks(list(totals))
    return totals


def tape_gradients(
    tape: Tape, ys: Sequence[Tensor], dys: Sequence[Tensor], xs: Sequence[Tensor]
) -> list[Tensor]:
    """The gradients of the watched `xs`, given the gradients `dys` of `ys`."""
    replay = _Replay()

    def pullback(how: Pullback | OperatorCall | Discarded) -> Pullback:
        if isinstance(how, Discarded):
            return partial(replay.pull, how)
        return operator_pullback(*how) if isinstance(how, OperatorCall) else how

    steps = [Step(inputs, outputs, pullback(how)) for inputs, outputs, how in tape.entries]
    found = backpropagate(steps, zip(map(version_of, ys), dys), tape.tracked, tape.hooks)
    return [or_zeros(found.get(version_of(x)), spec_of_tensor(x)) for x in xs]


class _Replay:
    """The values of the one segment that the backward pass is in."""

    def __init__(self) -> None:
        self._segment: Segment | None = None
        self._calls: list[OperatorCall] = []

    def pull(self, step: Discarded, gradients: Gradients) -> Gradients:
        if step.segment is not self._segment:
            self._segment, self._calls = step.segment, []
            for stored in step.segment.nodes[: step.call + 1]:
                node = stored.map(self._value)
                self._calls.append(OperatorCall(node, dispatch.evaluate(node)))
        del self._calls[step.call + 1 :]
        return operator_pullback(*self._calls.pop())(gradients)

    def _value(self, operand: Tensor | Origin) -> Tensor:
        if isinstance(operand, Origin):
            return self._calls[operand.call].outputs[operand.result]
        return operand


def operator_pullback(node: ge.Node, outputs: Sequence[Tensor]) -> Pullback:
    def pull(gradients: Gradients) -> Gradients:
        if node.operator not in rules.gradient:
            raise refusal(NotImplementedError(f"{node.operator.__name__} has no gradient"))
        dys = tuple(or_zeros(dy, spec_of_tensor(y)) for dy, y in zip(gradients, outputs))
        single = [port.kind for port in node.operator.outputs] == ["required"]
        y, dy = (outputs[0], dys[0]) if single else (tuple(outputs), dys)
        found = node.call(rules.gradient[node.operator], y=y, dy=dy, result=y, cotangent=dy)
        found = found if isinstance(found, tuple | list) else [found]
        return [
            None if dx is None else _fit(dx, spec_of_tensor(x))
            for dx, x in zip(found, node.operands, strict=True)
        ]

    return pull


def _fit(gradient: Tensor, spec: Spec) -> Tensor:
    """Undo a broadcast, and a conversion."""
    if not same_shape(gradient.shape, spec.shape):
        added = gradient.ndim - spec.ndim
        stretched = [
            added + at
            for at, n in enumerate(spec.shape)
            if not identical(n, gradient.shape[added + at])
        ]
        axes = (*range(added), *stretched)
        gradient = dispatch.apply(ge.ReduceSum, gradient, axes).reshape(spec.shape)
    return gradient if gradient.dtype is spec.dtype else gradient.astype(spec.dtype)


def or_zeros(gradient: Tensor | None, spec: Spec) -> Tensor:
    if gradient is not None:
        return gradient
    if item := spec.dtype.item:
        return dispatch.apply(ge.StackNew, shape=item.shape, dtype=item.dtype)
    return dispatch.apply(ge.BroadcastTo, wrap(np.zeros((), spec.dtype.numpy)), spec.shape)


def add(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.item:
        return _add_stacks(a, b)
    # The gradient of `x[i]` is a scatter on zeros. Scattering on the total instead keeps the
    # backward pass of a loop over `x` from taking quadratic time.
    scatters, base = [], contents(b)
    while isinstance(base, OpResult) and isinstance(base.op, ge.TensorScatterAdd):
        scatters.append(base.op.node())
        base = base.op.operands[0]
    if not scatters or not _is_zero(base):
        return dispatch.apply(ge.Add, a, b)
    for scatter in reversed(scatters):
        (a,) = dispatch.evaluate(scatter.with_operands([a, *map(wrap, scatter.operands[1:])]))
    return a


def _is_zero(value: Any) -> bool:
    if isinstance(value.owner, ge.BroadcastTo):
        return _is_zero(value.owner.operands[0])
    array = ge.constant_value(value)
    return array is not None and not array.any()


def _add_stacks(a: Tensor, b: Tensor) -> Tensor:
    def pop(stack: Tensor) -> tuple[Tensor, ...]:
        return dispatch.apply_all(ge.StackPop, stack)

    def sum_reversed(*stacks: Tensor) -> Tensor:
        """The sums of the items from the top down, which reverses their order."""

        def any_left(state: Sequence[Tensor]) -> Tensor:
            return pop(state[1])[2] | pop(state[-1])[2]

        def move(state: Sequence[Tensor]) -> list[Tensor]:
            rests, tops, _ = zip(*map(pop, state[1:]))
            total = add(*tops) if len(tops) > 1 else tops[0]
            return [dispatch.apply(ge.StackPush, state[0], total), *rests]

        return control.while_loop(any_left, move, [or_zeros(None, spec_of_tensor(a)), *stacks])[0]

    return sum_reversed(sum_reversed(a, b))
