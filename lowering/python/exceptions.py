"""`raise`, `with` and `try`. They handle what fails at compile time, and refuse to catch the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from xdsl.ir import Block

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import attributes, control, operators
from msir.lowering.python.machine import Machine
from msir.lowering.python.values import UNBOUND

Run = Callable[[Machine, Block], Any]


def run_raise(machine: Machine, values: Sequence[Any]) -> None:
    """`values` are the exception and its cause, as far as the statement gives them."""

    def throw(*exceptions: Any) -> None:
        error, *cause = (
            machine.call(kind) if isinstance(kind, type) else kind for kind in exceptions
        )
        if not isinstance(error, BaseException):
            raise TypeError("exceptions must derive from BaseException")
        if not isinstance(error, Exception):
            raise refusal(TypeError(f"a graph cannot raise {type(error).__name__}"))
        if cause:
            raise error from cause[0]
        raise error

    if not values:
        values = [error for frame in machine.frames for error in frame.handling][-1:]
    if not values:
        raise RuntimeError("No active exception to reraise")
    control.resolving(machine, values, throw)


@contextmanager
def _stopping(machine: Machine, stops: Callable[[type[BaseException]], bool]) -> Iterator[None]:
    machine.handlers.append(stops)
    try:
        yield
    finally:
        machine.handlers.pop()


def _is_the_programs(error: Exception) -> bool:
    return not is_refusal(error) and not isinstance(error, RecursionError)


def run_with(machine: Machine, op: py.With, manager: Any, run: Run) -> None:
    for name in ("__enter__", "__exit__"):
        if not hasattr(type(manager), name):
            raise TypeError(f"'{type(manager).__name__}' is no context manager: it lacks {name}")
    leave = attributes.read(machine, manager, "__exit__")

    def would_stop(kind: type[BaseException]) -> bool:
        arm, _ = control.taken_back(
            machine, lambda: machine.call(leave, kind, kind.__new__(kind), None)
        )
        return not arm.raised and arm.value is not None and arm.value is not False

    machine.bind(op.label, machine.call(attributes.read(machine, manager, "__enter__")))
    try:
        with _stopping(machine, would_stop):
            run(machine, op.blocks[0])
    except Exception as error:
        if not _is_the_programs(error):
            raise
        if not operators.truth(machine, machine.call(leave, type(error), error, None)):
            raise
    else:
        machine.call(leave, None, None, None)


def run_try(machine: Machine, op: py.Try, run: Run) -> None:
    frame, cleanup = machine.frames[-1], op.blocks[2]
    has_cleanup = cleanup.first_op is not None
    frame.cleanups += has_cleanup
    try:
        _handle(machine, op, run)
    except Exception as error:
        if _is_the_programs(error):
            run(machine, cleanup)
        raise
    finally:
        frame.cleanups -= has_cleanup
    run(machine, cleanup)


class _Clause(NamedTuple):
    """`except kinds as name: body`"""

    kinds: Any
    name: str
    body: Block


def _handle(machine: Machine, op: py.Try, run: Run) -> None:
    body, otherwise, _, *blocks = op.blocks
    clauses = [
        _Clause(run(machine, kinds) or BaseException, name, block)
        for name, kinds, block in zip(op.option("names"), blocks[::2], blocks[1::2])
    ]

    def clause_for(kind: type[BaseException]) -> _Clause | None:
        return next((clause for clause in clauses if issubclass(kind, clause.kinds)), None)

    try:
        with _stopping(machine, lambda kind: clause_for(kind) is not None):
            run(machine, body)
    except Exception as error:
        clause = clause_for(type(error))
        if clause is None or not _is_the_programs(error):
            raise
        _run_clause(machine, clause, error, run)
    else:
        run(machine, otherwise)


def _run_clause(machine: Machine, clause: _Clause, error: Exception, run: Run) -> None:
    frame = machine.frames[-1]
    machine.own(error)
    frame.handling.append(error)
    try:
        if clause.name:
            machine.bind(clause.name, error)
        run(machine, clause.body)
    finally:
        frame.handling.pop()
        if clause.name:
            machine.bind(clause.name, UNBOUND)
