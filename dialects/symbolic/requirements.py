"""What an operator demands of its extents, as opposed to what it merely asks about them."""

from collections.abc import Sequence

from msir.dialects.diagnostics import refusal
from msir.dialects.symbolic.dims import Dim, known_at_most, maximum, minimum, polynomial_of
from msir.dialects.symbolic.environment import Undecided


class Unproved(Undecided):
    """`extent`, which depends on data, must equal `wanted`, or be at least that.

    Whoever stages the operator can check this at run time.
    """

    broadcast_shapes: Sequence[tuple[int, ...]] = ()
    """If the two meet in a broadcast, its shapes."""
    broadcast_axis = 0
    """The axis on which they meet there, counted from the end."""

    def __init__(self, extent: int, wanted: int, is_equality: bool) -> None:
        relation = "equal to" if is_equality else "at least"
        super().__init__(
            f"the extent {_text(extent)} depends on data, and is not known to be {relation} {_text(wanted)}"
        )
        self.extent, self.wanted, self.is_equality = extent, wanted, is_equality
        refusal(self)


def _text(value: int) -> str:
    return polynomial_of(value).text()


def require_equal(a: int, b: int) -> bool:
    """Unify two extents, and say whether that was possible."""
    gap = a - b
    if type(gap) is not Dim:
        return not gap
    env, p = gap.env, gap.polynomial
    if env.facts.proves_nonzero(p):
        return False
    if not env.can_decide(p):
        is_fixed = type(b) is not Dim or env.can_decide(b.polynomial)
        raise Unproved(a, b, True) if is_fixed else Unproved(b, a, True)
    lacks_hints = any(env.facts.symbols[name].hint is None for name in p.symbols())
    return env.unify(p) if lacks_hints else env.is_zero(p)


def require_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return (
        a == b
        if Dim not in map(type, a + b)
        else len(a) == len(b) and all(map(require_equal, a, b))
    )


def require_at_least(extent: int, least: int) -> bool:
    gap = extent - least
    if type(gap) is not Dim or known_at_most(0, gap) or known_at_most(gap, -1):
        return gap >= 0
    if not gap.env.can_decide(gap.polynomial):
        raise Unproved(extent, least, False)
    return extent >= least


def clamped(value: int, least: int, greatest: int) -> int:
    """`value`, moved into the range. Where there are hints, a guard keeps the form simple."""
    gaps = value - least, greatest - value
    if any(type(gap) is Dim and not gap.env.can_decide(gap.polynomial) for gap in gaps):
        return minimum(maximum(value, least), greatest)
    if known_at_most(value, least) or value < least:
        return least
    return greatest if known_at_most(greatest, value) or value > greatest else value
