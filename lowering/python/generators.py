"""Generator functions and generator expressions.

A suspended generator is a value in the journal: the `yield` that it stopped at, and what is live
there. To resume is to enter the enclosing statements again, down to that `yield`. So a generator
can be rolled back, and a variable loop can carry one that always stops at the same `yield`.

A consumer that has the generator to itself runs the body in one go instead, and is called at each
`yield` (internal iteration). Only then can a `yield` stand under a variable condition.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from types import GeneratorType
from typing import Any

from xdsl.ir import Block, Operation

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import refusal
from msir.dialects.locations import locate
from msir.lowering.python import exceptions, iterators, operators
from msir.lowering.python.abstract import is_record
from msir.lowering.python.jumps import ABANDONED
from msir.lowering.python.origins import is_user_function
from msir.lowering.python.state import MAX_CALL_DEPTH, EvaluatorState, Frame
from msir.lowering.python.values import (
    MAX_UNROLLED_ITERATIONS,
    RESUME_POINT,
    UNBOUND,
    Conflict,
    IteratorVariable,
    LocalVariable,
    ReplayableIterator,
    Span,
    known_length,
    reachable,
)

PUSHING_CONSUMERS = "hand it straight to `for`, sum(), any(), all(), min(), max() or next()"

RunOp = Callable[[EvaluatorState, Operation], Any]


_CREATED, _FINISHED = object(), object()
"""The points of a generator that is not suspended."""


class _Suspended(BaseException):
    """Unwinds the evaluator from a `yield` to the consumer."""

    def __init__(self, op: Operation, item: Any) -> None:
        self.op, self.item = op, item


def _enclosing(op: Operation, body: Block) -> Iterator[Operation]:
    """Yield `op` and the statements around it in `body`, from the innermost."""
    yield op
    while op.parent is not body:
        parent = op.parent_op()
        assert parent is not None
        yield (op := parent)


def _yields_in(block: Block) -> Iterator[Operation]:
    for op in block.ops:
        if isinstance(op, py.Suspend):
            yield op
        elif isinstance(op, py.PyOp) and not isinstance(op, py.Function | py.Generator):
            for inner in op.blocks:
                yield from _yields_in(inner)


class _Site:
    """A `yield`, with the way to it and the keys of `Frame.values` that are live at it.

    A statement keeps its own state, such as a loop's iterator, under the op itself.
    """

    def __init__(self, op: Operation, body: Block) -> None:
        around = list(_enclosing(op, body))
        self.op = op
        self.path = {level.parent: level for level in around}
        self.live: list[Any] = list(around)
        for level in around:
            assert level.parent is not None
            siblings = list(level.parent.ops)
            at = siblings.index(level)
            later = (inner for rest in siblings[at:] for inner in rest.walk() if inner is not level)
            used = {operand for inner in later for operand in inner.operands}
            self.live += [
                value for done in siblings[:at] for value in done.results if value in used
            ]
        self.has_cleanup = any(map(_may_handle_exit, around))


def _may_handle_exit(op: Operation) -> bool:
    """Whether closing a generator within `op` may run some of its code."""
    if not isinstance(op, py.Try):
        return isinstance(op, py.With)
    kinds = (inner for block in op.blocks[3::2] for inner in block.ops)
    return op.blocks[2].first_op is not None or any(
        isinstance(inner, py.Constant | py.Load)
        and inner.label in ("None", "BaseException", "GeneratorExit")
        for inner in kinds
    )


def _gives_value(op: Operation) -> bool:
    """Whether code that a stop does not skip needs the value of `op`, which may suspend."""
    loop = op.parent_op()
    is_in_test = isinstance(loop, py.While) and op.parent is loop.blocks[0]
    is_delegated = isinstance(op, py.Suspend) and op.option("from") and op.result.first_use
    return bool(is_in_test or is_delegated or isinstance(op, py.Choose))


class Generator(iterators.LazyIterator):
    longest = MAX_UNROLLED_ITERATIONS

    def __init__(
        self, state: EvaluatorState, frame: Frame, op: py.PyOp, run: exceptions.Run, run_op: RunOp
    ) -> None:
        """`op` is the function or the expression, and `frame` holds its variables."""
        super().__init__(state, GeneratorType)
        self.op, self._frame, self._body, self._run_op = op, frame, op.blocks[0], run_op
        self._run = run
        self._point = IteratorVariable(RESUME_POINT, _CREATED)
        self._sites: dict[Operation, _Site] = {}
        self._is_running = False
        self.origin = state.frames[-1].op if state.frames else None
        """The op whose value it was first, apart from `return` statements."""
        self.is_temporary = False
        """Whether nothing but its one consumer is known to refer to it."""

    @cached_property
    def suspending(self) -> set[Operation]:
        """The ops that are a `yield` or hold one."""
        return {level for op in _yields_in(self._body) for level in _enclosing(op, self._body)}

    def remaining(self) -> float:
        if not isinstance(self.op, py.Generator) or self._point.value is not _CREATED:
            return 0
        return known_length(self._frame.values[self.op.operands[0]])

    def _draw(self) -> Any:
        return self._resume(None, None)

    def send(self, value: Any) -> Any:
        if value is not None and self._point.value is _CREATED:
            raise TypeError("can't send non-None value to a just-started generator")
        return self._resume(value, None)

    def throw(self, error: Any) -> Any:
        return self._resume(None, self._state.call(error) if isinstance(error, type) else error)

    def close(self) -> None:
        with contextlib.suppress(GeneratorExit, StopIteration):
            self._resume(None, GeneratorExit())
            raise RuntimeError("generator ignored GeneratorExit")

    @contextlib.contextmanager
    def _running(self, frame: Frame) -> Iterator[None]:
        state = self._state
        if self._is_running:
            raise refusal(ValueError("this generator is already running"))
        if len(state.frames) >= MAX_CALL_DEPTH:
            raise refusal(RecursionError(f"generators are nested more than {MAX_CALL_DEPTH} deep"))
        state.journal.write(self._point, _FINISHED)
        self._is_running = True
        state.frames.append(frame)
        try:
            with state.monitor.off():
                yield
        finally:
            state.frames.pop()
            self._is_running = False

    def _new_frame(self, **fields: Any) -> Frame:
        return replace(
            self._frame,
            conditions=self._state.conditions,
            handling=[],
            values=dict(self._frame.values),
            **fields,
        )

    def _resume(self, sent: Any, thrown: BaseException | None) -> Any:
        state, frame = self._state, self._new_frame()
        point = state.require_valid(self._point.value)
        if not self._is_running and (point is _FINISHED or point is _CREATED and thrown):
            state.journal.write(self._point, _FINISHED)
            raise thrown or StopIteration
        path = {}
        if isinstance(point, tuple):
            site, saved = point
            path = dict(site.path)
            frame.values.update(zip(site.live, saved))
        resumption = _Resumption(state, self.suspending, self._run_op, path, sent, thrown)
        try:
            with self._running(frame):
                result = resumption.run(self._body)
        except _Suspended as suspended:
            self._suspend(suspended.op, frame)
            return suspended.item
        except StopIteration as error:
            raise RuntimeError("generator raised StopIteration") from error
        raise StopIteration(result) if result is not None else StopIteration

    def _suspend(self, op: Operation, frame: Frame) -> None:
        if op not in self._sites:
            self._sites[op] = _Site(op, self._body)
        site = self._sites[op]
        if site.has_cleanup:
            self._state.open_generators[self] = op
        self._state.journal.write(self._point, (site, tuple(map(frame.values.get, site.live))))

    @property
    def needs_closing(self) -> bool:
        point = self._point.value
        return isinstance(point, Conflict) or isinstance(point, tuple) and point[0].has_cleanup

    def drop(self) -> None:
        """Close a temporary whose consumer has ended, as CPython does at once."""
        if self.is_temporary and not isinstance(self._point.value, Conflict) and self.needs_closing:
            self.close()

    @property
    def may_return_value(self) -> bool:
        end = self._body.last_op
        source = end.operands[0].owner if isinstance(end, py.Yield) else None
        return source is not None and not (isinstance(source, py.Constant) and source.value is None)

    @property
    def can_push(self) -> bool:
        """Whether the consumer can run at each `yield`, where no handler would see its errors."""
        return self._point.value is _CREATED and not any(
            isinstance(op, py.Try | py.With) for op in self.suspending
        )

    def push_until(self, stop: LocalVariable, visit: Callable[[Any], Any]) -> bool:
        if not (self.is_temporary and self.can_push) or any(map(_gives_value, self.suspending)):
            return False
        self.push(visit, stop)
        if stop.value is not False:
            error = TypeError("an earlier loop may have left this generator before its end")
            conflict = Conflict(refusal(error, "give the generator a name before that loop"))
            self._state.journal.write(self._point, conflict)
        return True

    def push(self, visit: Callable[[Any], Any], stop: LocalVariable | None = None) -> Any:
        """Run to the end, call `visit` in the consumer's frame with each item, and give the result."""
        state, consumer = self._state, self._state.frames[-1:]
        # A built-in function may run the user's special methods, as `max` does on tuples.
        is_built_in = any(isinstance(frame.op, py.Call) for frame in consumer)
        consumers_errors: list[StopIteration] = []

        def on_yield(item: Any) -> None:
            depth = len(state.frames)
            state.frames += consumer
            try:
                with state.monitor.on() if is_built_in else contextlib.nullcontext():
                    visit(item)
            except StopIteration as error:
                consumers_errors.append(error)
                raise
            finally:
                del state.frames[depth:]

        frame = self._new_frame(on_yield=on_yield)
        if stop is not None:
            # An expression shares the variables of its function, which must stay live.
            flag = ABANDONED if isinstance(self.op, py.Function) else "$stopped"
            frame.variables = frame.variables | {flag: stop}
            frame.stop_flag, frame.suspending = flag, self.suspending
        try:
            with self._running(frame):
                return self._run(state, self._body)
        except StopIteration as error:
            if error in consumers_errors:
                raise
            raise RuntimeError("generator raised StopIteration") from error


def for_each(state: EvaluatorState, values: Any, visit: Callable[[Any], Any]) -> Any:
    """Call `visit` with every item of `values`, and return what a generator returns."""
    if isinstance(values, Generator) and values.can_push:
        return values.push(visit)
    if isinstance(values, iterators.LazyIterator) and values.push_all(visit):
        return None
    iterator = iter(iterators.iterate(state, values))
    while True:
        try:
            item = next(iterator)
        except StopIteration as end:
            return end.value
        visit(item)


class _Resumption:
    """One run of a generator's body, from where it stopped to its next `yield`."""

    def __init__(
        self,
        state: EvaluatorState,
        suspending: set[Operation],
        run_op: RunOp,
        path: dict[Any, Operation],
        sent: Any,
        thrown: BaseException | None,
    ) -> None:
        self._state, self._suspending, self._run_op = state, suspending, run_op
        self._path = path
        """For each block that is still to be entered again, the op to continue at."""
        self._sent, self._thrown = sent, thrown

    def run(self, block: Block) -> Any:
        state, frame = self._state, self._state.frames[-1]
        is_resumed, value = block in self._path, None
        op: Any = self._path.pop(block, block.first_op)
        while op is not None:
            if op in self._suspending:
                with state.evaluating(op):
                    value = self._statement(op, frame.values, is_resumed)
                frame.values.update(dict.fromkeys(op.results, value))
            else:
                value = self._run_op(state, op)
            op, is_resumed = op.next_op, False
        return value if isinstance(block.last_op, py.Yield) else None

    def _statement(self, op: py.PyOp, values: dict[Any, Any], is_resumed: bool) -> Any:
        state = self._state
        operand = values[op.operands[0]] if op.operands and not is_resumed else None
        match op:
            case py.Suspend() if op.option("from"):
                if is_resumed:
                    return self._delegate(op, values[op], self._sent, self._thrown)
                values[op] = iterators.iterator_of(state, operand)
                return self._delegate(op, values[op], None, None)
            case py.Suspend():
                if not is_resumed:
                    raise _Suspended(op, operand)
                if self._thrown is not None:
                    raise self._thrown
                return self._sent
            case py.If() | py.Choose():
                then, otherwise = op.blocks
                is_taken = then in self._path if is_resumed else self._holds(operand)
                return self.run(then if is_taken else otherwise)
            case py.Unless():
                if is_resumed or not self._is_set(op.label):
                    self.run(op.blocks[0])
            case py.While():
                test, body, _ = op.blocks
                while body in self._path or self._goes_on(op) and self._holds(self.run(test)):
                    self.run(body)
            case py.For():
                if is_resumed:
                    self.run(op.blocks[0])
                elif isinstance(operand, Span):
                    raise _variable_yield()
                else:
                    values[op] = iterators.iterator_of(state, operand)
                while self._goes_on(op) and (item := next(values[op], UNBOUND)) is not UNBOUND:
                    state.bind(op.label, item)
                    self.run(op.blocks[0])
            case py.With():
                if not is_resumed:
                    values[op] = exceptions.enter(state, op, operand)
                exceptions.run_managed(state, values[op], lambda: self.run(op.blocks[0]))
            case py.Try():
                self._try(op, values, is_resumed)
            case _:
                raise refusal(TypeError(f"a yield in {op.name} cannot be compiled"))
        return None

    def _holds(self, condition: Any) -> bool:
        found = operators.truth(self._state, condition)
        if not isinstance(found, bool):
            raise _variable_yield()
        return found

    def _is_set(self, flag: str) -> bool:
        return self._holds(self._state.frames[-1].variables[flag].value)

    def _goes_on(self, loop: py.PyOp) -> bool:
        self._state.count_steps(1)
        return not any(map(self._is_set, loop.option("until")))

    def _try(self, op: py.Try, values: dict[Any, Any], is_resumed: bool) -> None:
        """Evaluate a `try`. Its clauses that ended before the `yield` repeat only their outcome."""
        if not is_resumed:
            values[op] = ()
        outcomes = iter(values[op])

        def run_clause(state: EvaluatorState, block: Block) -> Any:
            if self._path and block not in self._path:
                value, error = next(outcomes)
            else:
                try:
                    value, error = self.run(block), None
                except exceptions.CATCHABLE as raised:
                    value, error = None, raised
                values[op] += ((value, error),)
            if error is not None:
                raise error
            return value

        exceptions.run_try(self._state, op, run_clause)

    def _delegate(self, op: Operation, inner: Any, sent: Any, thrown: BaseException | None) -> Any:
        """Pass one request on to the iterator of a `yield from`."""
        if isinstance(inner, iterators.UserIterator) and (sent is not None or thrown is not None):
            raise refusal(TypeError("`yield from` can send and throw only into a generator"))
        if isinstance(thrown, GeneratorExit) and isinstance(inner, Generator):
            inner.close()
        if thrown and (isinstance(thrown, GeneratorExit) or not isinstance(inner, Generator)):
            raise thrown
        try:
            if thrown is not None:
                item = inner.throw(thrown)
            else:
                item = next(inner) if sent is None else inner.send(sent)
        except StopIteration as end:
            return end.value
        raise _Suspended(op, item)


def _variable_yield() -> Exception:
    return refusal(
        TypeError(
            "a variable decides whether this yields an item, so items cannot be drawn singly"
        ),
        PUSHING_CONSUMERS,
    )


class Manager:
    """What a function under `contextlib.contextmanager` returns."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator

    def __enter__(self) -> Any:
        item = next(self._generator, UNBOUND)
        if item is UNBOUND:
            raise RuntimeError("generator didn't yield")
        return item

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        try:
            next(self._generator) if error is None else self._generator.throw(error)
        except StopIteration:
            return error is not None
        except exceptions.CATCHABLE as raised:
            if raised is error or isinstance(error, StopIteration) and raised.__cause__ is error:
                return False
            raise
        raise RuntimeError("generator didn't stop")

    def __call__(self, function: Any) -> Any:
        raise refusal(
            TypeError("a context manager cannot be a decorator in a graph"), "use it in a `with`"
        )


_MANAGER_FACTORY = contextlib.contextmanager(iter).__code__


def is_manager_factory(function: Any) -> bool:
    """Whether `function` is `contextlib.contextmanager` of a function of the user's."""
    return function.__code__ is _MANAGER_FACTORY and is_user_function(function.__wrapped__)


def finish(state: EvaluatorState, result: Any) -> None:
    """Draw the items of the iterators in the graph's result, and check the generators it drops."""
    pending, seen = [result], set()
    while pending:
        for value in reachable([pending.pop()]):
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, Generator) and isinstance(value.op, py.Function):
                error = TypeError(f"the generator '{value.op.label}' cannot leave a graph")
                raise locate(refusal(error, "return a list of its items"), value.op.location)
            if isinstance(value, ReplayableIterator):
                value.exported = tuple(iterators.items(state, value))
                pending.append(value.exported)
            elif is_record(value) and not state.is_captured(value):
                pending.append(vars(value))
    for generator, op in state.open_generators.items():
        if generator.needs_closing:
            # CPython runs the cleanup when the last reference goes, which we cannot know.
            error = TypeError("the generator is dropped at this yield, inside a `try` or a `with`")
            raise locate(refusal(error, "run it to its end, or call its close()"), op.location)
