"""Eager differentiation: a record of the operators that ran on watched values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from msir.dialects.ge import Node
from msir.runtime.tensor import Tensor, backprop, wrap
from msir.runtime.tensor.graph import watchers

_tapes: ContextVar[tuple[Tape, ...]] = ContextVar("tapes", default=())


class Tape:
    """Values are known by the identity of their arrays, which the tape keeps alive."""

    def __init__(self) -> None:
        self._steps: list[backprop.Step] = []
        self._tracked: dict[int, object] = {}

    def watch(self, tensor: Tensor) -> Tensor:
        """`tensor` as an independent variable of this tape. Outer tapes see an identity."""
        (watched,) = record([tensor], lambda: [tensor], lambda _: lambda gradients: gradients)
        watched = wrap(watched._data if is_recording() else watched._array().view())
        self._tracked[id(watched._data)] = watched._data
        return watched

    def tracks(self, tensor: Tensor) -> bool:
        return id(tensor._data) in self._tracked

    def gradients(
        self, ys: Sequence[Tensor], dys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> list[Tensor]:
        seeds = [(id(y._data), dy) for y, dy in zip(ys, dys)]
        found = backprop.backpropagate(self._steps, seeds, self._tracked)
        return [backprop.or_zeros(found.get(id(x._data)), x._spec) for x in xs]

    def _add(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], pull: backprop.Pullback
    ) -> None:
        sources = [tensor.dtype for tensor in inputs if self.tracks(tensor)]
        reached = [y._data for y in outputs if backprop.carries_gradient(y.dtype, sources)]
        if reached:
            self._tracked.update((id(array), array) for array in reached)
            self._steps.append(backprop.Step(self._keys(inputs), self._keys(outputs), pull))

    def _keys(self, tensors: Sequence[Tensor]) -> list[int | None]:
        # An untracked array may be freed, and its identity reused by a tracked one.
        return [id(tensor._data) if self.tracks(tensor) else None for tensor in tensors]


@contextmanager
def _recording_on(tapes: tuple[Tape, ...]) -> Iterator[None]:
    token = _tapes.set(tapes)
    watchers.append(None)
    try:
        yield
    finally:
        watchers.pop()
        _tapes.reset(token)


@contextmanager
def recording(tape: Tape) -> Iterator[None]:
    with _recording_on((*_tapes.get(), tape)):
        yield


def is_recording() -> bool:
    return bool(_tapes.get())


def is_tracked(tensor: Tensor) -> bool:
    return any(tape.tracks(tensor) for tape in _tapes.get())


def record(
    inputs: Sequence[Tensor],
    compute: Callable[[], Sequence[Tensor]],
    pullback: Callable[[Sequence[Tensor]], backprop.Pullback],
) -> tuple[Tensor, ...]:
    """Run `compute` as one step, whose gradient `pullback(outputs)` gives."""
    tapes = _tapes.get()
    with _recording_on(()):
        outputs = [wrap(output._array().view()) for output in compute()]
    pull = pullback(outputs)
    for tape in tapes:
        tape._add(inputs, outputs, pull)
    return tuple(wrap(output._data) for output in outputs)


def record_operator(node: Node, compute: Callable[[], Sequence[Tensor]]) -> tuple[Tensor, ...]:
    # The Tensors may be written to before the backward pass, so it keeps their present contents.
    node = node.map(lambda tensor: wrap(tensor._data))
    return record(node.operands, compute, lambda outputs: backprop.operator_pullback(node, outputs))
