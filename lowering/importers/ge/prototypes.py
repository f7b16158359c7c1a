"""The operators that a graph may name."""

from collections import ChainMap
from collections.abc import Mapping

from msir.dialects import ge as dialect
from msir.dialects.ge import variants  # noqa: F401
from msir.dialects.ge.operator import BUILDER_ONLY, WITH_SUBGRAPHS

Operators = Mapping[str, type[dialect.Operator]]

DECLARED: Operators = ChainMap(WITH_SUBGRAPHS, dialect.OPERATORS)
"""The operators that a header can clash with, or add to."""


def every_operator() -> Operators:
    """A loaded operator takes the place of a builder-only one once the user has defined it."""
    defined = {
        name: DECLARED[name]
        for name in BUILDER_ONLY
        if name in dialect.OPERATORS and DECLARED[name].has_meaning()
    }
    return ChainMap(defined, BUILDER_ONLY, WITH_SUBGRAPHS, dialect.OPERATORS)
