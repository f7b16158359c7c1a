"""Reverse-mode accumulation, which the eager tape and the `ge-differentiate` pass share."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import OpResult

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Shape, Spec
from msir.dialects.symbolic import identical, is_static, same_shape
from msir.runtime.tensor import control, dispatch, eager, rules, tape
from msir.runtime.tensor.core import Tensor, contents, over, spec_of_tensor, wrap
from msir.runtime.tensor.graph import current_graph
from msir.runtime.tensor.routines import Routine
from msir.runtime.tensor.storage import Storage
from msir.runtime.tensor.tape import (
    Call,
    Discarded,
    Entry,
    Gradients,
    Origin,
    Pullback,
    Segment,
    Tape,
    version_of,
)
from msir.runtime.tensor.tracer import Untraceable, active_tracer, traced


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
        if hooks:
            run_hooks(step.outputs)
        if not totals.keys().isdisjoint(step.outputs):
            incoming = [totals.pop(key, None) for key in step.outputs]
            accumulate(zip(step.inputs, step.pull(incoming), strict=True))
    run_hooks(list(totals))
    return totals


def tape_gradients(
    record: Tape, ys: Sequence[Tensor], dys: Sequence[Tensor], xs: Sequence[Tensor]
) -> list[Tensor]:
    """The gradients of the watched `xs`, given the gradients `dys` of `ys`."""
    replay = _Replay()

    def pullback(entry: Entry) -> Pullback:
        how = entry.backward
        if isinstance(how, Call):
            return partial(_pull, how, entry.inputs)
        if isinstance(how, Discarded):
            return lambda gradients: _pull(replay.take(how), entry.inputs, gradients)
        return operator_pullback(*how) if isinstance(how, tape.OperatorCall) else how

    steps = [Step(entry.inputs, entry.outputs, pullback(entry)) for entry in record.entries]
    found = backpropagate(steps, zip(map(version_of, ys), dys), record.tracked, record.hooks)
    return [or_zeros(found.get(version_of(x)), spec_of_tensor(x)) for x in xs]


def recorded_bytes(record: Tape) -> int | None:
    """The size of the values on a tape, or None unless its backward pass is only built-in rules."""
    total = 0
    for _, _, how in record.entries:
        if how is tape.identity:
            continue
        if not isinstance(how, Call) or not _has_built_in_pullback(how.routine):
            return None
        total += sum(x.spec.nbytes for x in how.results)
    return None if record.hooks else total


def _has_built_in_pullback(routine: Routine) -> bool:
    return routine.node is None or rules.is_built_in(rules.gradient.get(routine.node.operator))


class _Replay:
    """The values of the one segment that the backward pass is in."""

    def __init__(self) -> None:
        self._segment: Segment | None = None
        self._calls: list[Call] = []

    def take(self, step: Discarded) -> Call:
        if step.segment is not self._segment:
            self._segment, self._calls = step.segment, []
            for routine, stored in step.segment.calls[: step.call + 1]:
                operands = [*map(self._value, stored)]
                self._calls.append(Call(routine, operands, eager.run(routine, operands)))
        del self._calls[step.call + 1 :]
        return self._calls.pop()

    def _value(self, operand: Storage | Origin) -> Storage:
        if isinstance(operand, Origin):
            return self._calls[operand.call].results[operand.result]
        return operand


def _pull(call: Call, inputs: Sequence[int | None], gradients: Gradients) -> Gradients:
    routine, arguments = call.routine, [*call.operands]
    if routine.node is not None:
        arguments += call.results
    key: list[Any] = [variable is not None for variable in inputs]
    for dy in gradients:
        key.append(None if dy is None else dy._storage.spec)
        if dy is not None:
            arguments.append(dy._storage)
    if (pullback := routine.pullbacks.get(signature := tuple(key))) is None:
        seeded = [dy is not None for dy in gradients]
        pullback = _RoutinePullback(routine, key[: len(inputs)], seeded, arguments)
        routine.pullbacks[signature] = pullback
    found: Gradients = pullback.run(arguments)
    return found


class _RoutinePullback:
    """The pullback of a Routine, which is itself a Routine if it can be traced.

    Its arguments are the operands, the results if a gradient rule may read them, and the gradients
    of the `seeded` results.
    """

    def __init__(
        self,
        forward: Routine,
        wanted: Sequence[bool],
        seeded: Sequence[bool],
        arguments: Sequence[Storage],
    ) -> None:
        self._forward, self._wanted, self._seeded = forward, wanted, seeded
        self._found: list[int] = []
        """The operands whose gradients are not zero."""
        self._is_pure = _has_built_in_pullback(forward)
        program = traced(self._trace, [x.spec for x in arguments]) if self._is_pure else None
        name, family = f"{forward.name} gradient", (forward.family_key, *wanted, *seeded)
        self.routine = None if program is None else Routine(name, self._nonzero, program, family)

    def run(self, arguments: Sequence[Storage]) -> Gradients:
        # An outer tape must see the operators to differentiate them, and a graph to batch them.
        if self.routine is None or tape.active_tapes() or current_graph() is not None:
            if not self._is_pure and active_tracer.get() is not None:
                raise Untraceable
            return self._gradients([*map(over, arguments)])
        results = eager.run(self.routine, arguments)
        gradients: list[Tensor | None] = [None] * len(self._wanted)
        for at, result in zip(self._found, results):
            gradients[at] = over(result)
        return gradients

    def _trace(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        gradients = self._gradients(arguments)
        found = {at: dx for at, dx in enumerate(gradients) if dx is not None and self._wanted[at]}
        self._found = [*found]
        return [*found.values()]

    def _nonzero(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        gradients = self._gradients(arguments)
        return [or_zeros(gradients[at], spec_of_tensor(arguments[at])) for at in self._found]

    def _gradients(self, arguments: Sequence[Tensor]) -> Gradients:
        count, node = len(self._wanted), self._forward.node
        operands, rest = arguments[:count], iter(arguments[count:])
        if node is None:
            return self._through_definition(operands, [*rest])
        node = node.with_operands(operands)
        specs = node.map(spec_of_tensor).infer()
        ys = [_shaped(next(rest), spec) for spec in specs]
        dys = [_shaped(next(rest), y) if seed else None for y, seed in zip(specs, self._seeded)]
        return operator_pullback(node, ys)(dys)

    def _through_definition(self, operands: Sequence[Tensor], dys: Sequence[Tensor]) -> Gradients:
        """This runs the definition again. Of that, tracing keeps only what the gradients need."""
        inner = Tape() if current_graph() is None else None
        watch = partial(dispatch.apply, ge.Watch) if inner is None else inner.watch
        watched = [watch(x) if wanted else x for x, wanted in zip(operands, self._wanted)]
        with nullcontext() if inner is None else tape.recording(inner):
            ys = [*compress(self._forward.function(watched), self._seeded)]
        xs = [*compress(watched, self._wanted)]
        dys = [_shaped(dy, spec_of_tensor(y)) for dy, y in zip(dys, ys)]
        found = iter(
            dispatch.apply_all(ge.Gradient, tuple(ys), tuple(dys), tuple(xs))
            if inner is None
            else tape_gradients(inner, ys, dys, xs)
        )
        return [next(found) if wanted else None for wanted in self._wanted]


def _shaped(x: Tensor, spec: Spec) -> Tensor:
    """In a graph, an argument has symbols of its own, which this replaces by those of `spec`."""
    return x if same_shape(x.shape, spec.shape) else dispatch.apply(ge.Reshape, x, spec.shape)


def operator_pullback(node: ge.Node, outputs: Sequence[Tensor]) -> Pullback:
    def pull(gradients: Gradients) -> Gradients:
        if node.operator not in rules.gradient:
            raise refusal(NotImplementedError(f"{node.operator.__name__} has no gradient"))
        dys = tuple(or_zeros(dy, spec_of_tensor(y)) for dy, y in zip(gradients, outputs))
        single = [port.kind for port in node.operator.outputs] == ["required"]
        y, dy = (outputs[0], dys[0]) if single else (tuple(outputs), dys)
        found = node.call(rules.gradient[node.operator], y=y, dy=dy, result=y, cotangent=dy)
        found = found if isinstance(found, tuple | list) else [found]
        _check_gradients(node, found)
        return [
            None if dx is None else _fit(dx, spec_of_tensor(x))
            for dx, x in zip(found, node.operands)
        ]

    return pull


def _check_gradients(node: ge.Node, found: Sequence[Any]) -> None:
    rule, operands = f"the gradient of {node.operator.__name__}", node.operands
    if len(found) != len(operands):
        message = f"{rule} gives {len(found)} value(s) for {len(operands)} input(s)"
        raise refusal(TypeError(message), "return a Tensor or None for each input")
    for at, (dx, x) in enumerate(zip(found, operands)):
        if dx is not None and not (isinstance(dx, Tensor) and _may_broadcast(x.shape, dx.shape)):
            got = spec_of_tensor(dx) if isinstance(dx, Tensor) else type(dx).__name__
            raise refusal(
                TypeError(f"{rule} gives {got} for '{node.slot_name(at)}', a {spec_of_tensor(x)}")
            )


def _may_broadcast(shape: Shape, target: Shape) -> bool:
    """This asks nothing about symbolic extents, so it adds no guard."""
    return len(shape) <= len(target) and all(
        not is_static((m, n)) or m in (1, n) for m, n in zip(shape[::-1], target[::-1])
    )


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
    if current_graph() is None:
        return dispatch.apply(ge.Add, a, b)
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
