"""Eager differentiation: a record of the operators that ran on watched values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from msir.dialects.ge import Node
from msir.runtime.tensor import Tensor, backprop, spec_of_tensor, storage_of, wrap

_tapes: ContextVar[tuple[Tape, ...]] = ContextVar("tapes", default=())


class Tape:
    """Values are known by the versions of their Storages."""

    def __init__(self) -> None:
        self._steps: list[backprop.Step] = []
        self._tracked: set[int] = set()

    def watch(self, tensor: Tensor) -> Tensor:
        """`tensor` as an independent variable of this tape. Outer tapes see an identity."""
        (watched,) = record([tensor], lambda: [tensor], lambda _: lambda gradients: gradients)
        self._tracked.add(_version(watched))
        return watched

    def tracks(self, tensor: Tensor) -> bool:
        return _version(tensor) in self._tracked

    def gradients(
        self, ys: Sequence[Tensor], dys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> list[Tensor]:
        seeds = [(_version(y), dy) for y, dy in zip(ys, dys)]
        found = backprop.backpropagate(self._steps, seeds, self._tracked)
        return [backprop.or_zeros(found.get(_version(x)), spec_of_tensor(x)) for x in xs]

    def _add(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], pull: backprop.Pullback
    ) -> None:
        sources = [tensor.dtype for tensor in inputs if self.tracks(tensor)]
        reached = [_version(y) for y in outputs if backprop.carries_gradient(y.dtype, sources)]
        if reached:
            self._tracked.update(reached)
            self._steps.append(backprop.Step(self._keys(inputs), self._keys(outputs), pull))

    def _keys(self, tensors: Sequence[Tensor]) -> list[int | None]:
        return [_version(tensor) if self.tracks(tensor) else None for tensor in tensors]


def _version(tensor: Tensor) -> int:
    return storage_of(tensor).version


@contextmanager
def _recording_on(tapes: tuple[Tape, ...]) -> Iterator[None]:
    token = _tapes.set(tapes)
    try:
        yield
    finally:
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
        outputs = [wrap(output._array()) for output in compute()]
    pull = pullback(outputs)
    for tape in tapes:
        tape._add(inputs, outputs, pull)
    return tuple(output.copy() for output in outputs)


def record_operator(node: Node, compute: Callable[[], Sequence[Tensor]]) -> tuple[Tensor, ...]:
    # The Tensors may be written to before the backward pass, so it keeps their present contents.
    node = node.map(Tensor.copy)
    return record(node.operands, compute, lambda outputs: backprop.operator_pullback(node, outputs))
