"""Mistakes in a graph, and where the program made them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from msir.dialects.diagnostics import Position, annotated, diagnostic_of, hint
from msir.dialects.ge.extents import Undecided
from msir.dialects.locations import locate


class GraphError(ValueError):
    """A mistake in building or in running a graph."""


class NotInferred(GraphError):
    """A graph that may be right, but whose types only the shapes of a run can settle."""


class UnknownName(GraphError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def caller() -> Position:
    """The line outside msir that is running now."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("msir."):
        frame = frame.f_back
    return Position(frame.f_code.co_filename, frame.f_lineno or 1, 1)


@contextmanager
def blaming(node: str, position: Position) -> Iterator[None]:
    """Turn a broken rule into a GraphError that names the node, and the line that made it."""
    with annotated():
        try:
            yield
        except GraphError as error:
            locate(error, [position])
            raise
        except (TypeError, ValueError, IndexError, NotImplementedError) as error:
            kind = NotInferred if isinstance(error, Undecided) else GraphError
            blamed = hint(kind(f"{error} (node '{node}')"), *diagnostic_of(error).hints)
            raise locate(blamed, [position]) from None
