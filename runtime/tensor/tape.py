"""Eager differentiation: a record of the operators that ran on watched values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from msir.dialects.dtypes import BOOL, DType
from msir.dialects.ge import Node
from msir.runtime.tensor.core import Tensor, storage_of, wrap
from msir.runtime.tensor.modes import eager_modes
from msir.runtime.tensor.storage import Storage

Gradients = Sequence[Tensor | None]
Pullback = Callable[[Gradients], Gradients]
"""From the gradients of a step's outputs to those of its inputs. None stands for zero."""

_tapes: ContextVar[tuple[Tape, ...]] = ContextVar("tapes", default=())


class OperatorCall(NamedTuple):
    """An operator that ran. The backward pass derives its pullback from its gradient rule."""

    node: Node
    outputs: Sequence[Tensor]


@dataclass(frozen=True)
class Origin:
    """Stands for a discarded value: which result it is, of which call in its segment."""

    call: int
    result: int


class Segment:
    """Operator calls without the values that they gave each other. `backprop` runs them again."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._origins: dict[tuple[int, int], Origin] = {}

    def add(self, call: OperatorCall) -> Discarded:
        def name(tensor: Tensor) -> tuple[int, int]:
            return storage_of(tensor).version, version_of(tensor)

        position = len(self.nodes)
        self.nodes.append(call.node.map(lambda x: self._origins.get(name(x), x)))
        self._origins.update((name(y), Origin(position, at)) for at, y in enumerate(call.outputs))
        return Discarded(self, position)


class Discarded(NamedTuple):
    segment: Segment
    call: int


class Entry(NamedTuple):
    """One recorded step. None stands for a value that the tape does not track."""

    inputs: Sequence[int | None]
    outputs: Sequence[int | None]
    backward: Pullback | OperatorCall | Discarded


class Tape:
    """Identifies a value by the `variable` of its Storage. `backprop.tape_gradients` replays it."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.tracked: set[int] = set()
        self.suspended: set[int] = set()
        self.hooks: dict[int, list[Callable[[Tensor], Tensor]]] = {}
        self.segment: Segment | None = None

    def watch(self, tensor: Tensor) -> Tensor:
        """`tensor` as an independent variable of this tape. Outer tapes see an identity."""
        (watched,) = record([tensor], lambda: [tensor], lambda _: lambda gradients: gradients)
        self.tracked.add(version_of(watched))
        return watched

    def tracks(self, tensor: Tensor) -> bool:
        return version_of(tensor) in self.tracked

    def _add(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Pullback | OperatorCall
    ) -> None:
        sources = [tensor.dtype for tensor in inputs if self.tracks(tensor)]
        reached = [version_of(y) for y in outputs if carries_gradient(y.dtype, sources)]
        if reached:
            self.tracked.update(reached)
            kept: Pullback | OperatorCall | Discarded = backward
            if self.segment is not None and isinstance(backward, OperatorCall):
                kept = self.segment.add(backward)
            self.entries.append(Entry(self._keys(inputs), self._keys(outputs), kept))

    def _keys(self, tensors: Sequence[Tensor]) -> list[int | None]:
        return [version_of(tensor) if self.tracks(tensor) else None for tensor in tensors]


def _element(dtype: DType) -> DType:
    return _element(dtype.item.dtype) if dtype.item else dtype


def carries_gradient(dtype: DType, sources: Sequence[DType]) -> bool:
    """Whether a result depends differentiably on operands of the dtypes `sources`.

    As in MindSpore, integer inputs get integer gradients; an integer that comes from floats is
    a step function of them.
    """
    if _element(dtype).is_integer:
        return any(_element(source).is_integer for source in sources)
    return bool(sources) and _element(dtype) is not BOOL


def version_of(tensor: Tensor) -> int:
    return storage_of(tensor).variable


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


@contextmanager
def discarding_values() -> Iterator[None]:
    """Record the operators of the block as one segment, unless it is within another."""
    tapes = [tape for tape in _tapes.get() if tape.segment is None]
    for tape in tapes:
        tape.segment = Segment()
    try:
        yield
    finally:
        for tape in tapes:
            tape.segment = None


def is_recording() -> bool:
    return bool(_tapes.get()) and eager_modes.get().gradients


def trackers(storage: Storage) -> list[Tape]:
    """The recording tapes that track the value of `storage`."""
    return [tape for tape in _tapes.get() if storage.variable in tape.tracked]


def is_tracked(tensor: Tensor) -> bool:
    return any(tape.tracks(tensor) for tape in _tapes.get())


def set_tracking(tensor: Tensor, enabled: bool) -> None:
    """Have the active tapes take a tracked value for a constant from now on, or track it again."""
    version = version_of(tensor)
    for tape in _tapes.get():
        source, target = tape.suspended, tape.tracked
        if not enabled:
            source, target = target, source
        if version in source:
            source.remove(version)
            target.add(version)


def record(
    inputs: Sequence[Tensor],
    compute: Callable[[], Sequence[Tensor]],
    pullback: Callable[[Sequence[Tensor]], Pullback | OperatorCall],
) -> tuple[Tensor, ...]:
    """Run `compute` as one step, whose gradient `pullback(outputs)` gives."""
    tapes = _tapes.get()
    with _recording_on(()):
        outputs = [wrap(output._array()) for output in compute()]
    backward = pullback(outputs)
    for tape in tapes:
        tape._add(inputs, outputs, backward)
    return tuple(output.copy() for output in outputs)


def record_operator(node: Node, compute: Callable[[], Sequence[Tensor]]) -> tuple[Tensor, ...]:
    # The Tensors may be written to before the backward pass, so it keeps their present contents.
    node = node.map(Tensor.copy)
    return record(node.operands, compute, lambda outputs: OperatorCall(node, outputs))
