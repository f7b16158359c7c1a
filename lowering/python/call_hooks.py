"""Hooks that report each Python frame as it starts, without disturbing a debugger or coverage.

Neither hook uses `sys.settrace`, which belongs to those tools.
"""

import cProfile
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any, Protocol

FrameCallback = Callable[[FrameType], None]
FrameFilter = Callable[[FrameType], bool]

_UNRESERVED_TOOL_IDS = (4, 3)
"""The other ids of `sys.monitoring` are for debuggers, coverage, profilers and optimisers."""


class CallHook(Protocol):
    def switch(self, is_on: bool) -> None:
        """Start or stop reporting the frames of this thread."""


@contextmanager
def call_hook(is_wanted: FrameFilter, callback: FrameCallback) -> Iterator[CallHook]:
    """Provide a hook, initially off, that calls `callback` when a wanted frame starts or resumes.

    `is_wanted` must give the same answer for every frame of one code object.
    """
    tool = _tool_id()
    if tool is None:
        yield ProfileHook(is_wanted, callback)
    else:
        hook = _MonitoringHook(is_wanted, callback)
        with hook.registered(tool):
            yield hook


@cache
def _tool_id() -> int | None:
    """Claim an id of `sys.monitoring` (Python 3.12 and later), if one is free.

    The id is never released, because its next owner could inherit the events that we disabled.
    """
    monitoring = getattr(sys, "monitoring", None)
    for tool in _UNRESERVED_TOOL_IDS:
        if monitoring is not None and monitoring.get_tool(tool) is None:
            monitoring.use_tool_id(tool, "msir")
            return tool
    return None


class _MonitoringHook:
    """Uses `sys.monitoring`, in which each tool has its own events."""

    def __init__(self, is_wanted: FrameFilter, callback: FrameCallback) -> None:
        self._is_wanted, self._callback = is_wanted, callback
        self._monitoring: Any = vars(sys)["monitoring"]
        self._thread = threading.get_ident()
        self._is_on = False

    def switch(self, is_on: bool) -> None:
        # Changing the events would instrument all running code again, so only a flag changes.
        self._is_on = is_on

    @contextmanager
    def registered(self, tool: int) -> Iterator[None]:
        """Register the callbacks, and afterwards restore those of any enclosing compilation."""
        monitoring, events = self._monitoring, self._monitoring.events
        outer_events = monitoring.get_events(tool)
        outer_callbacks = {
            event: monitoring.register_callback(tool, event, self._on_event)
            for event in (events.PY_START, events.PY_RESUME, events.PY_THROW)
        }
        monitoring.set_events(tool, sum(outer_callbacks))
        try:
            yield
        finally:
            monitoring.set_events(tool, outer_events)
            for event, callback in outer_callbacks.items():
                monitoring.register_callback(tool, event, callback)

    def _on_event(self, code: CodeType, offset: int, thrown: BaseException | None = None) -> Any:
        here = inspect.currentframe()
        assert here is not None and here.f_back is not None
        frame = here.f_back
        # A frame that refers to itself would wait for the garbage collector.
        del here
        if not self._is_wanted(frame):
            # PY_THROW is the one event of the three that cannot be disabled.
            return self._monitoring.DISABLE if thrown is None else None
        if self._is_on and threading.get_ident() == self._thread:
            self._callback(frame)
        return None


class ProfileHook:
    """Uses `sys.setprofile`, and forwards every event to the profile function that it displaces.

    It can also report each call of a C function, with the frame that makes it.
    """

    def __init__(
        self,
        is_wanted: FrameFilter,
        callback: FrameCallback,
        on_c_call: Callable[[FrameType, Any], None] | None = None,
    ) -> None:
        self._is_wanted, self._callback, self._on_c_call = is_wanted, callback, on_c_call
        self._displaced: Any = None

    def switch(self, is_on: bool) -> None:
        if is_on:
            self._displaced = sys.getprofile()
            sys.setprofile(self._on_event)
        elif isinstance(self._displaced, cProfile.Profile):
            # Its hook is written in C, so it can be neither called nor passed to `setprofile`.
            self._displaced.enable()
        else:
            sys.setprofile(self._displaced if callable(self._displaced) else None)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if callable(self._displaced):
            self._displaced(frame, event, argument)
        if event == "call" and self._is_wanted(frame):
            self._callback(frame)
        elif event == "c_call" and self._on_c_call:
            self._on_c_call(frame, argument)
