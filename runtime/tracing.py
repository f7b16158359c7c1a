"""The spans of time that a profiler collects. While there is none, `active` is all that is read."""

import threading
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any, ClassVar, NamedTuple

Line = tuple[str, int]
"""A file, and a line in it."""


class Span(NamedTuple):
    category: str
    name: str
    start: int
    end: int
    """Both are in nanoseconds."""
    thread: int
    lines: Sequence[Line]
    details: dict[str, Any]


class Trace:
    active: ClassVar["Trace | None"] = None

    def __init__(self, user_lines: Callable[[], Sequence[Line]]) -> None:
        self.spans: list[Span] = []
        self._user_lines = user_lines

    def add(
        self,
        category: str,
        name: str,
        start: int,
        end: int,
        lines: Sequence[Line] | None = None,
        **details: Any,
    ) -> None:
        """Without `lines`, the span belongs to the line of the program that is running."""
        lines = self._user_lines() if lines is None else lines
        self.spans.append(
            Span(category, name, start, end, threading.get_native_id(), lines, details)
        )


class _Probes(threading.local):
    """The probes that the compiled call on this thread has passed, each with its time."""

    def __init__(self) -> None:
        self.passed: list[tuple[int, int]] = []


probes = _Probes()


def pass_probe(number: int) -> None:
    probes.passed.append((number, perf_counter_ns()))
