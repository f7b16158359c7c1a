"""Eager differentiation: a record of the operators that ran on watched values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from msir.dialects.dtypes import BOOL, DType
from msir.dialects.ge import Node
from msir.runtime.tensor.core import Tensor, over, storage_of, wrap
from msir.runtime.tensor.modes import eager_modes
from msir.runtime.tensor.routines import Routine
from msir.runtime.tensor.storage import Storage

Gradients = Sequence[Tensor | None]
Pullback = Callable[[Gradients], Gradients]
"""From the gradients of a step's outputs to those of its inputs. None stands for zero."""

_tapes: ContextVar[tuple[Tape, ...]] = ContextVar("tapes", default=())
active_tapes = _tapes.get


class Call(NamedTuple):
    """A Routine that ran. The backward pass derives its pullback from the Routine."""

    routine: Routine
    operands: Sequence[Storage]
    results: Sequence[Storage]


class OperatorCall(NamedTuple):
    """An operator that ran without a Routine. Its pullback comes from its gradient rule."""

    node: Node
    outputs: Sequence[Tensor]


class Origin(NamedTuple):
    """Stands for a discarded value: which result it is, of which call in its segment."""

    call: int
    result: int


class Segment:
    """Calls without the values that they gave each other. The backward pass runs them again."""

    def __init__(self) -> None:
        self.calls: list[tuple[Routine, list[Storage | Origin]]] = []
        self._origins: dict[tuple[int, int], Origin] = {}

    def add(self, call: Call) -> Discarded:
        position, origins = len(self.calls), self._origins
        operands = [origins.get((x.version, x.variable), x) for x in call.operands]
        self.calls.append((call.routine, operands))
        for at, y in enumerate(call.results):
            origins[y.version, y.variable] = Origin(position, at)
        return Discarded(self, position)


class Discarded(NamedTuple):
    segment: Segment
    call: int


Backward = Pullback | Call | OperatorCall


class Entry(NamedTuple):
    """One recorded step. None stands for a value that the tape does not track."""

    inputs: Sequence[int | None]
    outputs: Sequence[int | None]
    backward: Backward | Discarded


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
        source = storage_of(tensor)
        watched = source.copy()
        watched.become_new_variable()
        for tape in _tapes.get():
            tape._add([source], [watched], identity)
        self.tracked.add(watched.variable)
        return over(watched)

    def tracks(self, tensor: Tensor) -> bool:
        return version_of(tensor) in self.tracked

    def _add(
        self, inputs: Sequence[Storage], outputs: Sequence[Storage], backward: Backward
    ) -> None:
        keys: list[int | None] = []
        tracked, sources = self.tracked, []
        for x in inputs:
            if (variable := x.variable) in tracked:
                keys.append(variable)
                sources.append(x.spec.dtype)
            else:
                keys.append(None)
        if not sources:
            return
        reached = [y.variable if carries_gradient(y.spec.dtype, sources) else None for y in outputs]
        if any(reached):
            tracked.update(filter(None, reached))
            kept: Backward | Discarded = backward
            if self.segment is not None and isinstance(backward, Call):
                kept = self.segment.add(backward)
            self.entries.append(Entry(keys, reached, kept))


def identity(gradients: Gradients) -> Gradients:
    return gradients


def _element(dtype: DType) -> DType:
    return _element(dtype.item.dtype) if dtype.item else dtype


def carries_gradient(dtype: DType, sources: Sequence[DType]) -> bool:
    """Whether a result depends differentiably on operands of the dtypes `sources`.

    As in MindSpore, integer inputs get integer gradients; an integer that comes from floats is
    a step function of them.
    """
    if dtype.kind == "float":
        return bool(sources)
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
    tapes = _tapes.get()
    return [tape for tape in tapes if storage.variable in tape.tracked] if tapes else []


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
        tape._add([*map(storage_of, inputs)], [*map(storage_of, outputs)], backward)
    return tuple(output.copy() for output in outputs)


def record_call(
    routine: Routine, operands: Sequence[Storage], run: Callable[[list[Storage]], list[Storage]]
) -> list[Storage]:
    """`run(operands)`, as one step of each tape that tracks an operand."""
    tapes = _tapes.get()
    if not [x for x in operands for tape in tapes if x.variable in tape.tracked]:
        return run([*operands])
    # The Tensors may be written to before the backward pass, so it keeps their present contents.
    saved = [x.copy() for x in operands]
    call = Call(routine, saved, run(saved))
    for tape in tapes:
        tape._add(saved, call.results, call)
    return [y.copy() for y in call.results]
