"""Finding the values of symbols from the shapes of a call."""

from collections.abc import Iterator, Sequence

from msir.dialects.symbolic.dims import Dim, evaluate
from msir.dialects.symbolic.environment import ShapeEnv
from msir.dialects.symbolic.facts import Origin

Shapes = Sequence[tuple[int, ...]]


class ShapeMismatch(ValueError):
    """The shapes of a call do not fit those that a graph was made for."""


def binding_axes(patterns: Shapes) -> Iterator[tuple[str, int, int, int, int]]:
    """Each axis of the form `factor * symbol + offset`: the symbol, the two numbers, and its place."""
    for position, pattern in enumerate(patterns):
        for axis, extent in enumerate(pattern):
            if type(extent) is Dim and len((p := extent.polynomial).symbols()) == 1:
                (monomial, factor), *others = (p - p.constant).terms
                if len(monomial) == 1 and not monomial[0].operands and not others:
                    yield monomial[0].name, factor, p.constant, position, axis


def bind(env: ShapeEnv, patterns: Shapes, shapes: Shapes) -> dict[str, int]:
    """The value of each symbol of the arguments, for which all guards hold."""
    values: dict[str, int] = {}
    if [*map(len, patterns)] == [*map(len, shapes)]:
        for name, factor, offset, position, axis in binding_axes(patterns):
            values.setdefault(name, (shapes[position][axis] - offset) // factor)
    is_bound = values.keys() >= {*env.named(Origin.ARGUMENT)}
    if not is_bound or [tuple(evaluate(n, values) for n in p) for p in patterns] != [*shapes]:
        wanted, found = (", ".join(str(list(s)) for s in group) for group in (patterns, shapes))
        raise ShapeMismatch(f"this graph takes the shapes {wanted}, got {found}")
    if (broken := env.violation(values)) is not None:
        sizes = ", ".join(f"{name} = {value}" for name, value in values.items())
        raise ShapeMismatch(f"this graph needs {broken}, got {sizes}")
    return values
