"""Inference where extents are unknown.

Operators infer from known shapes only. So numbers are tried in place of the unknown ones: an
operator is wrong if none fit, and an extent of its result is known if all that fit agree on it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, product
from math import prod

import numpy as np

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec
from msir.dialects.ge.node import Node

_LARGE = 6720
"""Larger than any usual window, and with many divisors."""
_MOST_TRIES = 4000

Guess = tuple[int, ...]


def is_known(spec: Spec) -> bool:
    return UNKNOWN_EXTENT not in spec.shape


def unknown_statics(node: Node) -> dict[str, Spec]:
    """A static input whose value is unknown stands in a node as its Spec."""
    return {
        port.name: value
        for port in node.operator.inputs
        if port.static and isinstance(value := node.inputs[port.name], Spec)
    }


def infer(node: Node) -> tuple[Spec, ...]:
    """`node.infer()`, for a node that may have unknown extents and unknown static inputs."""
    outcomes = list(possible_results(node))
    if len(outcomes) == 1 and not unknown_statics(node) and all(map(is_known, node.operands)):
        return outcomes[0]
    ranks = [spec.ndim for spec in outcomes[0]]
    alike = [specs for specs in outcomes if [spec.ndim for spec in specs] == ranks]
    if unknown_statics(node):
        return tuple(spec.reshaped([UNKNOWN_EXTENT] * spec.ndim) for spec in alike[0])
    return tuple(map(joined, zip(*alike)))


def joined(specs: Sequence[Spec]) -> Spec:
    """The Spec with the extents on which all agree."""
    columns = zip(*(spec.shape for spec in specs))
    return specs[0].reshaped([c[0] if len(set(c)) == 1 else UNKNOWN_EXTENT for c in columns])


def compatible(a: Spec, b: Spec) -> bool:
    """Whether the two may turn out to be the same."""
    return (
        a.dtype is b.dtype
        and a.ndim == b.ndim
        and all(m == n or UNKNOWN_EXTENT in (m, n) for m, n in zip(a.shape, b.shape))
    )


def possible_results(node: Node) -> Iterator[tuple[Spec, ...]]:
    """The results for each guess that fits. If none does, the error of the first is raised."""
    statics = unknown_statics(node)
    extents = sum(spec.shape.count(UNKNOWN_EXTENT) for spec in node.operands)
    if not extents and not statics:
        yield node.infer()
        return
    for name, spec in statics.items():
        if not is_known(spec):
            raise ValueError(f"{node.operator.__name__} needs a known shape for '{name}'")
    count = extents + sum(spec.size for spec in statics.values())
    hints = [*_numbers_in(node), *((0, -1) if statics else ())]
    errors: list[Exception] = []

    def fitting(guesses: Iterable[Guess]) -> Iterator[tuple[Guess, tuple[Spec, ...]]]:
        for guess in guesses:
            if min(guess[:extents], default=0) >= 0:
                try:
                    yield guess, _filled(node, statics, guess).infer()
                except (TypeError, ValueError, IndexError) as error:
                    errors[:] = errors or [error]

    for guesses in (_likely_guesses(count, hints), _further_guesses(count, hints)):
        fits = fitting(guesses)
        for guess, results in islice(fits, 1):
            yield results
            yield from (others for _, others in chain(fitting(_neighbours(guess)), fits))
            return
    raise type(errors[0])(str(errors[0]).replace(str(_LARGE), "?"))


def _numbers_in(node: Node) -> list[int]:
    """Numbers that an unknown one may have to equal."""
    known = [[n for n in spec.shape if n > 0] for spec in node.operands]
    numbers = [n for shape in known for n in shape]
    for port in node.operator.inputs:
        value = node.inputs[port.name]
        if port.static and value is not None and not isinstance(value, Spec):
            given = [int(n) for n in np.ravel(value) if 0 < n < np.inf]
            numbers += [*given, sum(given), *(prod(given) // prod(shape) for shape in known)]
    return [n for n in numbers if n > 0]


def _likely_guesses(count: int, hints: Sequence[int]) -> Iterator[Guess]:
    sizes = list(dict.fromkeys([_LARGE, 3 * _LARGE, *hints, 1, 2, 3]))
    yield from ((size,) * count for size in sizes)
    if count > 1:
        for rest, at, size in product((_LARGE, 1), range(count), sizes):
            yield _all_but_one(count, rest, at, size)


def _further_guesses(count: int, hints: Sequence[int]) -> Iterator[Guess]:
    products = {a * b for a, b in combinations([*hints, *hints], 2)}
    sizes = sorted({*products, *range(4, 257)})
    singles = product(sizes, (_LARGE, 1), range(count))
    yield from islice((_all_but_one(count, r, at, s) for s, r, at in singles), _MOST_TRIES)
    mixed = dict.fromkeys([_LARGE, *hints, *range(1, count + 1)])
    yield from islice(product(mixed, repeat=count), _MOST_TRIES)


def _neighbours(guess: Guess) -> Iterator[Guess]:
    """Changes to a guess that fits: of one number, of all that are equal, and of all."""
    places = range(len(guess))
    alike = [{at for at in places if guess[at] == size} for size in dict.fromkeys(guess)]
    for changed in (*({at} for at in places), *alike, set(places)):
        for factor in (2, 8):
            yield tuple(size * factor if at in changed else size for at, size in enumerate(guess))


def _all_but_one(count: int, rest: int, at: int, size: int) -> Guess:
    return tuple(size if position == at else rest for position in range(count))


def _filled(node: Node, statics: dict[str, Spec], guess: Guess) -> Node:
    supply = iter(guess)

    filled = node.map(
        lambda spec: spec.reshaped([next(supply) if n == UNKNOWN_EXTENT else n for n in spec.shape])
    )
    for name, spec in statics.items():
        numbers = np.array(list(islice(supply, spec.size))).astype(spec.dtype.numpy)
        filled.inputs[name] = node.operator.static_value(numbers.reshape(spec.shape))
    return filled
