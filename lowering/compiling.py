"""The conditions under which every compilation runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from msir.runtime.locking import compiler_running

_PYTHON_FRAMES = 30_000


@contextmanager
def compiling() -> Iterator[None]:
    """Evaluation changes the program's objects for a while, and nests deeper than the program.

    The garbage collector waits, or it would walk the growing IR again and again.
    """
    with compiler_running():
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        gc.disable()
        sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()
