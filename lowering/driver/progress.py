"""A line on the terminal that shows the stage of a long compilation."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

PATIENCE = 2.0
"""A compilation shows nothing for this many seconds."""
_REFRESH = 0.2
_AFTER_THE_CURSOR = "\x1b7\x1b[?7l\x1b[K{}\x1b[?7h\x1b8"
"""Replaces the rest of the line without wrapping, and puts the cursor back.

So a line that the program has begun, such as a streamed answer, stays as it is.
"""


class _StatusLine(threading.Thread):
    """A thread draws it, since a single stage may take long."""

    def __init__(self, subject: str, stream: TextIO) -> None:
        super().__init__(name="msir progress", daemon=True)
        self.stage, self.finished = "starting", threading.Event()
        self._subject, self._stream, self._start = subject, stream, time.monotonic()

    def run(self) -> None:
        if self.finished.wait(PATIENCE):
            return
        while not self.finished.is_set():
            seconds = time.monotonic() - self._start
            self._draw(f"[compiling {self._subject}, {seconds:.0f} s: {self.stage}]")
            self.finished.wait(_REFRESH)
        self._draw("")

    def _draw(self, text: str) -> None:
        print(_AFTER_THE_CURSOR.format(text), end="", file=self._stream, flush=True)


_shown: ContextVar[_StatusLine | None] = ContextVar("status line", default=None)


@contextmanager
def shown(subject: str) -> Iterator[None]:
    """Show the progress of the block, unless it is part of one that does so already."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if _shown.get() or not is_terminal or os.environ.get("TERM") == "dumb":
        yield
        return
    line = _StatusLine(subject, sys.stderr)
    token = _shown.set(line)
    line.start()
    try:
        yield
    finally:
        _shown.reset(token)
        line.finished.set()
        line.join()


def enter(stage: str) -> None:
    if line := _shown.get():
        line.stage = stage
