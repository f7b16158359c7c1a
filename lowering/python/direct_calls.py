"""Calls that run as plain Python at compile time, and what makes each of them valid on every run.

A *pure* call needs only guards on its arguments. Any other call is observed as it runs: the objects
that it can reach are guarded, and its *effects* on them are journalled. A *read* of state that only
C code can see is repeated by the guard. A call that would reach a C function of Python's with
unknown effects is refused before that function runs.
"""

import atexit
import copy
import io
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.python import exposure, origins, purity
from msir.lowering.python.edits import edit_between
from msir.lowering.python.guards import has_elements
from msir.lowering.python.journal import is_unchanged
from msir.lowering.python.objects import (
    CONTAINERS,
    class_attribute,
    fields_of,
    has_instance_state,
    parts_of,
    receiver_of,
    slots_of,
    state_of,
    store,
    stored,
)
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import ATOMS, UNBOUND, Closure, reachable, same, varies
from msir.runtime.tensor import Tensor, birth_of, storage_of
from msir.runtime.tensor.birth import Timestamped, backdate
from msir.runtime.tensor.graph import building

Arguments = Sequence[Any]
Keywords = dict[str, Any]


def _name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))


def runs_once(function: Any) -> Exception:
    return refusal(
        TypeError(
            f"{_name_of(function)}() would run once, at compile time, instead of on every call"
        ),
        "call it outside the compiled function and pass the result in, or use an operator such as ops.rand",
    )


class _Observation:
    """Snapshots of the objects that a call can reach, through its arguments or through globals."""

    def __init__(self, state: EvaluatorState, function: Any, follows_globals: bool) -> None:
        self._state, self._function, self._follows_globals = state, function, follows_globals
        self.roots: list[Any] = []
        self.reached: dict[int, Any] = {}
        self.uses_a_reader = False
        self._containers: list[tuple[Any, Any]] = []
        self._attributes: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._codes: set[int] = set()

    def watch(self, roots: Iterable[Any]) -> None:
        self.roots += (roots := list(roots))
        for value in state_of(roots, self.reached):
            if isinstance(value, (*CONTAINERS, np.ndarray)):
                self._containers.append((value, self._state.journal.snapshot(value)))
            if has_instance_state(value):
                for name in slots_of(type(value)):
                    self._attributes[id(value), name] = value, name, stored(value, name)

    def is_wanted(self, frame: FrameType) -> bool:
        if not self._follows_globals or id(frame.f_code) in self._codes:
            return False
        self._codes.add(id(frame.f_code))
        return frame.f_code is getattr(self._function, "__code__", None) or not _is_trusted(frame)

    def on_call(self, frame: FrameType) -> None:
        """Watch the globals that the frame names, and what it names in modules and classes."""
        code = frame.f_code
        self.watch(frame.f_locals.get(name) for name in code.co_freevars)
        module = sys.modules.get(str(frame.f_globals.get("__name__")))
        if module is None or vars(module) is not frame.f_globals:
            self.watch(frame.f_globals.get(name) for name in code.co_names)
            return
        pending: list[Any] = [module]
        while pending:
            holder = pending.pop()
            for name in code.co_names:
                value = stored(holder, name)
                if (
                    (id(holder), name) in self._attributes
                    or value is UNBOUND
                    or name.startswith("__")
                ):
                    continue
                self._attributes[id(holder), name] = holder, name, value
                if isinstance(value, type | ModuleType) and _may_hold_state(value):
                    pending.append(value)
                self.watch([value])

    def on_c_call(self, frame: FrameType, function: Any) -> Exception | None:
        if purity.is_reader(function):
            self.uses_a_reader |= not _is_trusted(frame)
            return None
        stream = receiver_of(function)
        if isinstance(stream, io.StringIO | io.BytesIO) and not (
            id(stream) in self.reached or stream in (sys.stdout, sys.stderr)
        ):
            # The library has made this buffer for itself.
            return None
        if function is atexit.register and frame.f_globals is vars(weakref):
            # The first `weakref.finalize` of a process does this, whoever calls it.
            return None
        # A guard repeats the call, which covers the C functions of other packages.
        is_standard = origins.is_library(origins.module_of(function))
        if is_standard and not purity.is_harmless_inside_a_library(function):
            return runs_once(self._function)
        return None

    def undo(self) -> list[Callable[[], None]]:
        """Undo the call's writes, and return functions that make them again, in the journal."""
        state = self._state
        redo: list[Callable[[], None]] = []
        changed = [
            (container, old, new)
            for container, old in self._containers
            if not is_unchanged(container, old, new := state.journal.snapshot(container))
        ]
        for container, old, new in changed:
            edit = edit_between(container, new, old)
            edit.apply(container, edit.items)
            redo.append(partial(self._write_container, container, new))
        for owner, name, old in self._attributes.values():
            if (new := stored(owner, name)) is not old:
                store(owner, name, old)
                redo.append(partial(self._write_attribute, owner, name, new))
        return redo

    def _write_container(self, container: Any, snapshot: Any) -> None:
        self._state.before_write(container)
        self._state.invalidate_aliases(container)
        self._state.journal.put(container, snapshot)
        self._state.register(container, snapshot)

    def _write_attribute(self, owner: Any, name: str, value: Any) -> None:
        self._state.register(value)
        self._state.journal.write(self._state.attribute(owner, name, is_shared=True), value)

    def guard_all(self) -> None:
        captured = self._state.captured
        referents = (value() for value in self.reached.values() if isinstance(value, weakref.ref))
        captured.guards.weakly_held.update(id(value) for value in referents if value is not None)
        for owner, name, _ in self._attributes.values():
            if isinstance(owner, type | ModuleType):
                captured.expose([captured.capture(owner, owner.__name__)])
                captured.read_attribute(owner, name)
        for root in self.roots:
            if not isinstance(root, type | ModuleType) and self._state.is_captured(root):
                exposure.guard_state(captured, root)


def _is_trusted(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return purity.is_pure_module(module) or purity.is_operator_module(module)


def _may_hold_state(namespace: type | ModuleType) -> bool:
    module = namespace.__module__ if isinstance(namespace, type) else namespace.__name__
    return not (purity.is_pure_module(module) or namespace is sys)


def call_pure(state: EvaluatorState, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function that touches only its arguments, which the caller has guarded."""
    if isinstance(function, BuiltinFunctionType):
        observed = state.monitor.on()
    else:
        observed = state.monitor.observing(_Observation(state, function, False), True)
    with state.monitor.off():
        outside = _Observation(state, function, False)
        given = reachable([receiver_of(function), args, kwargs])
        outside.watch(filter(state.is_shared, given))
        try:
            with observed:
                return function(*args, **kwargs)
        finally:
            for write in outside.undo():
                write()


def _is_written_in_python(function: Any) -> bool:
    if isinstance(function, type):
        steps = [function.__new__, class_attribute(function, "__init__")]
    else:
        steps = [function, class_attribute(type(function), "__call__")]
    return any(isinstance(step, FunctionType) for step in steps)


def call_unknown(state: EvaluatorState, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function of which nothing is known, as a read or as an effect, or refuse it."""
    is_python = _is_written_in_python(function)
    is_opaque = not (is_python or purity.is_reader(function) or purity.is_pure(function))
    if is_opaque and origins.is_library(origins.module_of(function)):
        raise runs_once(function)
    with state.monitor.off():
        return _Call(state, function, args, kwargs).run(is_python)


class _Call:
    def __init__(
        self, state: EvaluatorState, function: Any, args: Arguments, kwargs: Keywords
    ) -> None:
        self._state, self._function, self._args, self._kwargs = state, function, args, kwargs
        self._seen = _Observation(state, function, True)
        self._seen.uses_a_reader = purity.is_reader(function)
        self._seen.watch([function, *args, *kwargs.values()])
        for value in reachable([receiver_of(function), args, kwargs]):
            state.captured.refuse_iterator(state.require_valid(value))

    def _observed(self, action: Callable[[], Any]) -> Any:
        finds_callbacks = not origins.is_user_function(self._function)
        with self._state.monitor.observing(self._seen, finds_callbacks):
            return action()

    def run(self, is_python: bool) -> Any:
        state, seen, function = self._state, self._seen, self._function
        callbacks, error, result = state.monitor.callbacks, None, None
        try:
            result = self._observed(lambda: function(*self._args, **self._kwargs))
        except Exception as raised:
            error = raised
        has_called_back = callbacks != state.monitor.callbacks
        writes = seen.undo()
        if error is not None and is_refusal(error):
            raise error
        # These guards come first, so that the guard repeats a call only where it changes nothing.
        seen.guard_all()
        is_standard = origins.is_library(origins.module_of(function))
        if seen.uses_a_reader or not is_standard:
            if not (writes or has_called_back) and self._is_repeatable():
                if result is error is None and not (is_python or seen.uses_a_reader):
                    # It can only have been called for an effect that nothing here can see.
                    raise runs_once(function)
                if not isinstance(result, Iterator):
                    return self._read(result, error)
            elif seen.uses_a_reader and not state.changed_context():
                raise runs_once(function)
        for write in writes:
            write()
        if error is not None:
            raise error
        return self._stepped(result) if isinstance(result, GeneratorType) else result

    def _stepped(self, generator: Iterator[Any]) -> Iterator[Any]:
        """Observe each step of a generator as a part of the call that made it."""
        while True:
            with self._state.monitor.off():
                self._seen = _Observation(self._state, self._function, True)
                self._seen.watch([*self._args, *self._kwargs.values()])
                item = self._observed(lambda: next(generator, UNBOUND))
                writes = self._seen.undo()
                self._seen.guard_all()
                for write in writes:
                    write()
            if item is UNBOUND:
                return
            yield item

    def _is_repeatable(self) -> bool:
        """Whether the guard, which runs before the graph's effects, can make the same call."""
        state = self._state
        if varies(self._args, self._kwargs) or state.changed_context():
            return False
        if any(isinstance(value, Closure) for value in reachable([self._args, self._kwargs])):
            return False
        return not any(key in state.touched for key in self._seen.reached)

    def _read(self, result: Any, error: Exception | None) -> Any:
        """Guard the call by repeating it. A result that differs at once cannot be guarded."""
        captured, function = self._state.captured, self._function
        # The graph may change its own objects later, so the guard gets copies of them.
        outside = {
            key: value
            for key, value in self._seen.reached.items()
            if not has_instance_state(value)
            or (self._state.is_captured(value) and captured.original(value) is value)
        }
        args, kwargs = self._args, self._kwargs
        # Some objects of C extensions cannot be copied.
        with suppress(TypeError):
            args, kwargs = copy.deepcopy((args, kwargs), outside)
        repeat = partial(function, *args, **kwargs)
        subject = f"the result of {_name_of(function)}()"

        def outcome() -> Any:
            with building(None):
                try:
                    return repeat()
                except Exception as raised:
                    return type(raised), raised.args

        expected = outcome()
        shared: list[Any] = []
        if not _alike(result if error is None else (type(error), error.args), expected, shared):
            raise runs_once(function)
        if id(expected) in captured.guards.weakly_held:
            captured.guards.require(subject, "{}() is {}", outcome, expected)
        else:
            captured.guards.check(subject, lambda: _alike(outcome(), expected, [], shared))
        if error is not None:
            raise error
        for value in shared:
            adopt(self._state, value, f"{_name_of(function)}()")
        return result


def _alike(a: Any, b: Any, shared: list[Any], kept: Sequence[Any] = ()) -> bool:
    """Whether two results are interchangeable. Objects that both hold are added to `shared`.

    An object in `kept` is state that the graph refers to, and is like nothing but itself.
    """
    pending, seen, identities = [(a, b)], set(), set(map(id, kept))
    while pending:
        a, b = pending.pop()
        if isinstance(a, ATOMS) or type(a) is not type(b):
            if not same(a, b):
                return False
        elif a is b:
            shared.append(a)
        elif id(b) in identities:
            return False
        elif (id(a), id(b)) not in seen:
            seen.add((id(a), id(b)))
            if isinstance(a, Tensor):
                a, b = (storage_of(tensor).contents for tensor in (a, b))
            first, second = parts_of(a), parts_of(b)
            if len(first) != len(second) or not _has_alike_contents(a, b):
                return False
            pending += zip(first, second)
    return True


def _has_alike_contents(a: Any, b: Any) -> bool:
    """Compare what `parts_of` leaves out."""
    if isinstance(a, np.ndarray):
        return a.shape == b.shape if a.dtype == object else has_elements(a, b)
    if isinstance(a, MethodType):
        return a.__func__ is b.__func__
    if isinstance(a, FunctionType):
        return a.__code__ is b.__code__
    equality = class_attribute(type(a), "__eq__")
    is_c_value = not isinstance(equality, FunctionType) and equality is not vars(object)["__eq__"]
    is_transparent = isinstance(a, (*CONTAINERS, tuple, slice)) or fields_of(a) is not None
    return is_transparent or not is_c_value or bool(a == b)


def adopt(state: EvaluatorState, value: Any, name: str) -> Any:
    """Capture an object that a library keeps, even if it was made during this compilation."""
    if state.journal.created_at(value) >= state.started and not isinstance(value, Tensor):
        return value
    for part in state_of([value], {}):
        if isinstance(part, Timestamped) and birth_of(part) > state.started:
            backdate(part)
    return state.captured.capture(value, name)


def call_memoised(state: EvaluatorState, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a `functools.cache`, whose body may do anything, once. Its result is captured state."""
    with building(None), state.monitor.off():
        result = function(*args, **kwargs)
    if function.cache_info().maxsize == 0:
        raise runs_once(function)
    name, repeat = f"{_name_of(function)}()", partial(function, *args, **kwargs)
    state.captured.guards.check(f"the result of {name}", lambda: same(repeat(), result))
    return adopt(state, result, name)
