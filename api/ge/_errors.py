"""The builder's errors, and the user's line that they point at."""

import inspect

from msir.dialects.diagnostics import Position
from msir.lowering.importers.ge.errors import GraphError


class UnknownName(GraphError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def caller() -> Position:
    """The position of the innermost frame outside msir."""
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("msir."):
        frame = frame.f_back
    return Position(frame.f_code.co_filename, frame.f_lineno or 1, 1)
