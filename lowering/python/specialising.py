"""Specialising only those axes whose symbols keep a program from compiling.

Evaluation notes each place where it lets an extent become a run-time value, as in `range(n)` or
`1 / n`. If the program is then refused, it is evaluated again with one of those axes static.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import LocationAttr

from msir.dialects.diagnostics import is_refusal, where_raised
from msir.dialects.symbolic import polynomial_of

_MOST_RETRIES = 8

Result = TypeVar("Result")
Pinned = Mapping[int, LocationAttr]
"""The axes to specialise, by their order of declaration, each with the line that needs it."""


class Use(NamedTuple):
    extent: int
    location: LocationAttr


class Uses:
    """The symbolic axes of one evaluation's inputs, and where it made run-time values of them."""

    def __init__(self) -> None:
        self.axes: list[int] = []
        self.noted: list[Use] = []

    def suspects(self) -> list[Pinned]:
        """The axes behind each use, from the latest, and then all of them together.

        An axis that a guard has fixed is among all, since its extent is still no plain int.
        """
        symbols = [{*polynomial_of(extent).symbols()} for extent in self.axes]
        found: dict[frozenset[int], Pinned] = {}
        for extent, location in reversed(self.noted):
            used = {*polynomial_of(extent).symbols()}
            axes = [at for at, own in enumerate(symbols) if own & used or not (own or used)]
            found.setdefault(frozenset(axes), dict.fromkeys(axes, location))
        everything = {at: where for pinned in found.values() for at, where in pinned.items()}
        found.setdefault(frozenset(everything), everything)
        return [pinned for pinned in found.values() if pinned]


def with_fewest_pinned(evaluate: Callable[[Pinned], Result], latest: Callable[[], Uses]) -> Result:
    """Call `evaluate` until it is not refused. `latest` gives the Uses of its last evaluation."""
    kept: Pinned = {}
    trial, untried, stuck_at = kept, list[Pinned](), None
    for retries_left in range(_MOST_RETRIES, -1, -1):
        try:
            return evaluate(trial)
        except Exception as error:
            if not is_refusal(error):
                raise
            if (place := _place(error)) != stuck_at:
                # The last refusal is out of the way, so the axes that removed it stay static.
                kept, stuck_at = trial, place
                untried = [new for new in latest().suspects() if not new.keys() <= kept.keys()]
            if not (untried and retries_left):
                raise
            trial = {**untried.pop(0), **kept}
    raise AssertionError("the last retry returns or raises")


def _place(error: Exception) -> Sequence[Any]:
    return [type(error), *where_raised(error)]
