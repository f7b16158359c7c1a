"""Evaluation of `raise`, `with` and `try`.

They handle exceptions that are raised at compile time. Catching a run-time error is refused.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from xdsl.ir import Block

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import attributes, control, operators
from msir.lowering.python.origins import is_failed_invariant
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import UNBOUND

CATCHABLE = (Exception, GeneratorExit)

Run = Callable[[EvaluatorState, Block], Any]


def run_raise(state: EvaluatorState, values: Sequence[Any]) -> None:
    """Evaluate a `raise`. `values` holds the exception and its cause, where they are given."""

    def throw(*exceptions: Any) -> None:
        error, *cause = (
            state.call(kind) if isinstance(kind, type) else kind for kind in exceptions
        )
        if not isinstance(error, BaseException):
            raise TypeError("exceptions must derive from BaseException")
        if not isinstance(error, Exception):
            raise refusal(TypeError(f"a graph cannot raise {type(error).__name__}"))
        if cause:
            raise error from cause[0]
        raise error

    if not values:
        values = [error for frame in state.frames for error in frame.handling][-1:]
    if not values:
        raise RuntimeError("No active exception to reraise")
    control.case_split(state, values, throw)


@contextmanager
def _stopping(
    state: EvaluatorState, stops: Callable[[type[BaseException]], bool]
) -> Iterator[None]:
    state.handlers.append(stops)
    try:
        yield
    finally:
        state.handlers.pop()


def _is_catchable(error: Exception | GeneratorExit) -> bool:
    return isinstance(error, GeneratorExit) or not (
        is_refusal(error) or isinstance(error, RecursionError) or is_failed_invariant(error)
    )


def enter(state: EvaluatorState, op: py.With, manager: Any) -> Any:
    """Begin a `with`, and return the manager's `__exit__`."""
    for name in ("__enter__", "__exit__"):
        if not hasattr(type(manager), name):
            raise TypeError(f"'{type(manager).__name__}' is no context manager: it lacks {name}")
    leave = attributes.read(state, manager, "__exit__")
    state.bind(op.label, state.call(attributes.read(state, manager, "__enter__")))
    return leave


def run_managed(state: EvaluatorState, leave: Any, body: Callable[[], Any]) -> None:
    """Evaluate the body of a `with`, and then call `leave`."""

    def would_stop(kind: type[BaseException]) -> bool:
        arm, _ = control.rolled_back(
            state, lambda: state.call(leave, kind, kind.__new__(kind), None)
        )
        return not arm.raised and arm.value is not None and arm.value is not False

    try:
        with _stopping(state, would_stop):
            body()
    except CATCHABLE as error:
        if not _is_catchable(error):
            raise
        if not operators.truth(state, state.call(leave, type(error), error, None)):
            raise
    else:
        state.call(leave, None, None, None)


def run_try(state: EvaluatorState, op: py.Try, run: Run) -> None:
    frame, cleanup = state.frames[-1], op.blocks[2]
    has_cleanup = cleanup.first_op is not None
    frame.cleanups += has_cleanup
    try:
        _handle(state, op, run)
    except CATCHABLE as error:
        if _is_catchable(error):
            run(state, cleanup)
        raise
    finally:
        frame.cleanups -= has_cleanup
    run(state, cleanup)


class _Clause(NamedTuple):
    """One handler, written `except kinds as name: body`."""

    kinds: Any
    name: str
    body: Block


def _handle(state: EvaluatorState, op: py.Try, run: Run) -> None:
    body, otherwise, _, *blocks = op.blocks
    clauses = [
        _Clause(BaseException if (caught := run(state, kinds)) is None else caught, name, block)
        for name, kinds, block in zip(op.option("names"), blocks[::2], blocks[1::2])
    ]

    def clause_for(kind: type[BaseException]) -> _Clause | None:
        return next((clause for clause in clauses if issubclass(kind, clause.kinds)), None)

    try:
        with _stopping(state, lambda kind: clause_for(kind) is not None):
            run(state, body)
    except CATCHABLE as error:
        clause = clause_for(type(error))
        if clause is None or not _is_catchable(error):
            raise
        _run_clause(state, clause, error, run)
    else:
        run(state, otherwise)


def _run_clause(state: EvaluatorState, clause: _Clause, error: BaseException, run: Run) -> None:
    frame = state.frames[-1]
    state.register(error)
    frame.handling.append(error)
    try:
        if clause.name:
            state.bind(clause.name, error)
        run(state, clause.body)
    finally:
        frame.handling.pop()
        if clause.name:
            state.bind(clause.name, UNBOUND)
