"""Finding the values of symbols from the shapes of a call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msir.dialects.symbolic.dims import Dim, evaluate, polynomial_of
from msir.dialects.symbolic.environment import ShapeEnv
from msir.dialects.symbolic.facts import Origin
from msir.dialects.symbolic.polynomials import Polynomial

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


def binder(env: ShapeEnv, patterns: Shapes) -> Callable[[Shapes], dict[str, int] | None]:
    """`bind` as one Python function, which gives None for a mismatch. `env` must be final.

    A cache that grows has new shapes in every call, so remembering results is not enough.
    """
    variables = {name: f"v{at}" for at, name in enumerate(env.facts.symbols)}
    bound: dict[str, str] = {}
    for name, factor, offset, position, axis in binding_axes(patterns):
        bound.setdefault(name, f"(shapes[{position}][{axis}] - {offset}) // {factor}")

    def text(p: Polynomial) -> str:
        return p.text(name=variables.__getitem__)

    wanted = "".join(f"({''.join(f'{text(polynomial_of(n))}, ' for n in p)}), " for p in patterns)
    guards = (f"{text(p)} {relation} 0" for p, relation in env.guards())
    values = ", ".join(f"{name!r}: {variables[name]}" for name in bound)
    lines = [
        *(f"{variables[name]} = {value}" for name, value in bound.items()),
        f"return {{{values}}} if {' and '.join([f'({wanted}) == (*shapes,)', *guards])} else None",
    ]
    defined: dict[str, Callable[[Shapes], dict[str, int] | None]] = {}
    exec("def values(shapes):\n    " + "\n    ".join(lines), {}, defined)
    is_complete = bound.keys() >= {*env.named(Origin.ARGUMENT)}

    def values_of(shapes: Shapes) -> dict[str, int] | None:
        try:
            return defined["values"](shapes) if is_complete else None
        except IndexError:
            return None
        except ZeroDivisionError:
            # A quotient by 0 has a value of its own in a Polynomial.
            with suppress(ShapeMismatch):
                return bind(env, patterns, shapes)
            return None

    return values_of
