"""The warning for a write to what MindSpore would make a view, and `compat="msir"` makes a copy.

Such a write is surely lost if the copy is dropped before anything has read it.
"""

import sys
import warnings
import weakref

from msir.runtime import compat
from msir.runtime.tensor.storage import Storage

_MESSAGE = (
    "this write changed a copy that was never read, and not the Tensor that it was taken from; "
    'write to that Tensor by index, or get views with set_context(compat="mindspore")'
)
_warned: set[tuple[str, int]] = set()


def watch(copy: object, storage: Storage) -> None:
    """Warn at the program's present line if `copy` is dropped with its last write unread."""
    frame = sys._getframe(1)
    while frame.f_back and not compat.is_program(frame):
        frame = frame.f_back
    line = frame.f_code.co_filename, frame.f_lineno
    if line not in _warned:
        weakref.finalize(copy, _dropped, storage, line)


def _dropped(storage: Storage, line: tuple[str, int]) -> None:
    if not storage.was_read and line not in _warned:
        _warned.add(line)
        warnings.warn_explicit(_MESSAGE, RuntimeWarning, *line)
