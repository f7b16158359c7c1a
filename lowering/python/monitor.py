"""Detection of calls into the user's code that bypass the evaluator.

Python calls special methods implicitly, and a library can reach a function through any object
that it is given. No wrapper can intercept those calls, so a hook reports them as they start.
"""

import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Protocol

from msir.dialects.diagnostics import refusal
from msir.lowering.python import origins
from msir.lowering.python.call_hooks import CallHook, ProfileHook, call_hook
from msir.lowering.python.guards import cell_value
from msir.lowering.python.values import ATOMS, UNBOUND, members
from msir.runtime.cell import CellBase
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor

_EVALUATOR = "msir.lowering.python.evaluator"
_EXEMPT_CALLERS = ("importlib._bootstrap", "xdsl.", "msir.lowering.python.call_hooks")
_BUILT_IN_TYPES = (Tensor, Number, CellBase, ModuleType, *ATOMS)
_SHORT_TUPLE = 8

Listener = Callable[[FunctionType, list[Any], dict[str, Any]], None]


class Observer(Protocol):
    def is_wanted(self, frame: FrameType) -> bool: ...

    def on_call(self, frame: FrameType) -> None: ...

    def on_c_call(self, frame: FrameType, function: Any) -> Exception | None:
        """Return a refusal if `function` must not run."""


def lacks_user_methods(value: Any) -> bool:
    """A quick, conservative test that no operation on `value` can run the user's code."""
    if type(value) is slice or (type(value) is tuple and len(value) <= _SHORT_TUPLE):
        return all(map(lacks_user_methods, members(value)))
    return isinstance(value, _BUILT_IN_TYPES)


class CallMonitor:
    """Reports each such call to a listener just before it runs. The listener may refuse it."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._active: CallHook | None = None
        self.callbacks = 0
        """How many calls have been reported to the listener."""
        self._hook: CallHook
        self._accepted: FrameType | None = None
        self._refused: Exception | None = None
        self._is_user_code: dict[int, tuple[CodeType, bool]] = {}
        self._functions: dict[int, list[FunctionType]] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Make the monitor available, switched off, for the length of one evaluation."""
        with call_hook(self._is_user_frame, self._on_call) as self._hook:
            yield

    def on(self) -> AbstractContextManager[None]:
        """Monitor the block, and raise any refusal of the listener's when it ends."""
        return self._reporting(self._hook)

    def off(self) -> AbstractContextManager[None]:
        """Suspend monitoring, for the evaluator's own work and for trusted code."""
        return self._switched(None)

    def observing(self, observer: Observer, finds_callbacks: bool) -> AbstractContextManager[None]:
        """Also report the library's own Python and C calls in the block to `observer`."""

        def on_call(frame: FrameType) -> None:
            if finds_callbacks and self._is_user_frame(frame):
                self._on_call(frame)
            elif observer.is_wanted(frame) and not self._is_exempt(frame):
                observer.on_call(frame)

        def on_c_call(frame: FrameType, function: Any) -> None:
            error = observer.on_c_call(frame, function)
            if error is not None and not self._is_exempt(frame):
                self._refused = error
                raise error

        return self._reporting(ProfileHook(lambda _: True, on_call, on_c_call))

    @contextmanager
    def _reporting(self, hook: CallHook) -> Iterator[None]:
        try:
            with self._switched(hook):
                yield
        finally:
            # The library may have caught the refusal, or raised another error in its place.
            refused, self._refused = self._refused, None
            if refused is not None:
                raise refused

    @contextmanager
    def _switched(self, hook: CallHook | None) -> Iterator[None]:
        outer = self._active
        self._activate(hook)
        try:
            yield
        finally:
            self._activate(outer)

    def _activate(self, hook: CallHook | None) -> None:
        if hook is not self._active:
            if self._active is not None:
                self._active.switch(False)
            self._active = hook
            if hook is not None:
                hook.switch(True)

    def _is_user_frame(self, frame: FrameType) -> bool:
        code = frame.f_code
        if id(code) not in self._is_user_code:
            self._is_user_code[id(code)] = code, origins.is_user_frame(frame)
        return self._is_user_code[id(code)][1]

    def _on_call(self, frame: FrameType) -> None:
        if _is_probe(frame) or self._is_exempt(frame):
            return
        try:
            # Python suspends all hooks inside a hook, but the listener's dry run needs monitoring.
            sys.call_tracing(self._notify, (frame,))
        except Exception as error:
            self._refused = error
            raise
        self._accepted = frame

    def _is_exempt(self, frame: FrameType) -> bool:
        """Whether the call is nested in an import, in xDSL, or in a call that the listener accepted."""
        caller: FrameType | None = frame
        while caller is not None and caller.f_globals.get("__name__") != _EVALUATOR:
            module = str(caller.f_globals.get("__name__"))
            if caller is self._accepted or module.startswith(_EXEMPT_CALLERS):
                return True
            caller = caller.f_back
        return False

    def _notify(self, frame: FrameType) -> None:
        self.callbacks += 1
        with self.off():
            self._listener(self._function_of(frame), *_arguments_of(frame))

    def _function_of(self, frame: FrameType) -> FunctionType:
        """Find the function that `frame` runs, because the guards need its cells and defaults.

        Python has no link from a frame to its function, so this searches the referrers of the code.
        """
        code = frame.f_code
        if function := _running(self._functions.get(id(code), []), frame):
            return function
        self._functions[id(code)] = [
            found for found in gc.get_referrers(code) if isinstance(found, FunctionType)
        ]
        if function := _running(self._functions[id(code)], frame):
            return function
        raise refusal(TypeError(f"a library runs '{code.co_qualname}', which cannot be compiled"))


def _is_probe(frame: FrameType) -> bool:
    """Whether the frame is an attribute lookup by which the compiler classifies an object."""
    caller = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
    is_lookup = frame.f_code.co_name in ("__getattr__", "__getattribute__")
    return is_lookup and caller.startswith("msir.")


def _running(candidates: list[FunctionType], frame: FrameType) -> FunctionType | None:
    enclosing = [frame.f_locals.get(name, UNBOUND) for name in frame.f_code.co_freevars]
    for function in candidates:
        cells = zip(function.__closure__ or (), enclosing)
        if function.__globals__ is frame.f_globals and all(
            cell_value(cell) is value for cell, value in cells
        ):
            return function
    return None


def _arguments_of(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    names, extra, extra_keywords = inspect.getargs(frame.f_code)
    values, positional = frame.f_locals, frame.f_code.co_argcount
    args = [values[name] for name in names[:positional]]
    kwargs = {name: values[name] for name in names[positional:]}
    return [*args, *values.get(extra or "", ())], kwargs | values.get(extra_keywords or "", {})
