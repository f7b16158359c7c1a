"""A line on the terminal that shows the stage of a long compilation."""

import shutil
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


class _StatusLine(threading.Thread):
    """A thread draws it, since a single stage may take long."""

    def __init__(self, subject: str, stream: TextIO) -> None:
        super().__init__(name="msir progress", daemon=True)
        self.stage, self.finished = "starting", threading.Event()
        self._subject, self._stream, self._start = subject, stream, time.monotonic()

    def run(self) -> None:
        width, delay = 0, PATIENCE
        while not self.finished.wait(delay):
            seconds = time.monotonic() - self._start
            text = f"Compiling {self._subject}, {seconds:.0f} s: {self.stage}"
            # A line that wraps could not be overwritten.
            text = text[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text:{width}}", end="", file=self._stream, flush=True)
            width, delay = len(text), _REFRESH
        if width:
            print(f"\r{'':{width}}\r", end="", file=self._stream, flush=True)


_shown: ContextVar[_StatusLine | None] = ContextVar("status line", default=None)


@contextmanager
def shown(subject: str) -> Iterator[None]:
    """Show the progress of the block, unless it is part of one that does so already."""
    if _shown.get() or sys.stderr is None or not sys.stderr.isatty():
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
