"""The errors of GE graphs, located at the line that made the node."""

from collections.abc import Iterator
from contextlib import contextmanager

from msir.dialects.diagnostics import Position, annotated, diagnostic_of, hint
from msir.dialects.ge.unknowns import NotInferable
from msir.dialects.locations import locate


class GraphError(ValueError):
    """A mistake in building or in running a graph."""


class NotInferred(GraphError):
    """A graph that may be valid, but whose types cannot be inferred without the shapes of a run."""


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
            kind = NotInferred if isinstance(error, NotInferable) else GraphError
            blamed = hint(kind(f"{error} (node '{node}')"), *diagnostic_of(error).hints)
            raise locate(blamed, [position]) from None
