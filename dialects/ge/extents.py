"""Shape inference with unknown extents.

Inference rules take static shapes only. So concrete numbers are substituted for the unknown
extents, and tainted, so that an extent computed from a guess can be told from a known one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, product
from math import prod
from typing import Any

import numpy as np

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, tensor_type
from msir.dialects.ge.node import AnyNode

UNKNOWN_RANK = (-2,)
"""The shape of an unranked value. It occurs only during checking, never in IR."""

_LARGE = 6720
"""Larger than any usual window, and with many divisors."""
_MOST_TRIES = 2000

Guess = tuple[int, ...]


class Undecided(ValueError):
    """The operator may be valid, but the ranks of its results cannot be inferred yet."""


class _Guessed(int):
    """A number that stands for an unknown extent, or is computed from one."""

    def __repr__(self) -> str:
        return "?"

    def __format__(self, spec: str) -> str:
        return "?"


def _marking(method: Callable[..., Any]) -> Callable[..., Any]:
    def marked(*operands: Any) -> Any:
        result = method(*operands)
        return _Guessed(result) if isinstance(result, int) else result

    return marked


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(_Guessed, _method, _marking(getattr(int, _method)))
_Guessed.__neg__ = _marking(int.__neg__)  # type: ignore[method-assign]


def is_known(spec: Spec) -> bool:
    return UNKNOWN_EXTENT not in spec.shape and spec.shape != UNKNOWN_RANK


def is_ranked(spec: Spec) -> bool:
    return spec.shape != UNKNOWN_RANK


def listed(specs: Iterable[Spec]) -> str:
    """Types for a message, as MLIR spells them."""
    types = (tensor_type(s) if is_ranked(s) else f"tensor<*x{s.dtype.mlir}>" for s in specs)
    return f"({', '.join(map(str, types))})"


def unknown_statics(node: AnyNode) -> dict[str, Spec]:
    """The static inputs whose values are unknown. A node holds the Spec of each in place of its
    value.
    """
    return {
        port.name: value
        for port in node.operator.inputs
        if port.static and isinstance(value := node.inputs[port.name], Spec)
    }


def infer(node: AnyNode) -> tuple[Spec, ...]:
    """`node.infer()`, for a node that may have unknown extents and unknown static inputs."""
    outcomes = list(possible_results(node))
    if len({tuple(spec.ndim for spec in specs) for specs in outcomes}) > 1:
        raise _undecided(node)
    if unknown_statics(node):
        return tuple(spec.reshaped([UNKNOWN_EXTENT] * spec.ndim) for spec in outcomes[0])
    return tuple(
        specs[0].reshaped([_settled(column) for column in zip(*(spec.shape for spec in specs))])
        for specs in zip(*outcomes)
    )


def _settled(extents: Sequence[int]) -> int:
    """An extent is known if all guesses give the same value, and at least one gives it untainted."""
    unmarked = [extent for extent in extents if not isinstance(extent, _Guessed)]
    return unmarked[0] if unmarked and len(set(extents)) == 1 else UNKNOWN_EXTENT


def _undecided(node: AnyNode) -> Undecided:
    message = "needs more of its extents known before the types of its results can be given"
    return Undecided(f"{node.operator.__name__} {message}")


def joined(specs: Sequence[Spec]) -> Spec:
    """The join of the types: it keeps the extents on which all agree."""
    if not all(map(is_ranked, specs)):
        return specs[0].reshaped(UNKNOWN_RANK)
    columns = zip(*(spec.shape for spec in specs))
    return specs[0].reshaped([c[0] if len(set(c)) == 1 else UNKNOWN_EXTENT for c in columns])


def compatible(a: Spec, b: Spec) -> bool:
    """Whether the two types can be equal once their unknown extents are known."""
    if a.dtype is not b.dtype:
        return False
    if UNKNOWN_RANK in (a.shape, b.shape):
        return True
    pairs = zip(a.shape, b.shape)
    return a.ndim == b.ndim and all(m == n or UNKNOWN_EXTENT in (m, n) for m, n in pairs)


def possible_results(node: AnyNode) -> Iterator[tuple[Spec, ...]]:
    """The result types for each guess that passes inference.

    If none does, this raises an error that is independent of the guesses, or else `Undecided`.
    """
    statics = unknown_statics(node)
    if not statics and all(map(is_known, node.operands)):
        yield node.infer()
        return
    try:
        node.check_dtypes()
    except TypeError as error:
        raise TypeError(f"{node.operator.__name__} {error}") from None
    if not all(map(is_known, statics.values())) or not all(map(is_ranked, node.operands)):
        raise _undecided(node)
    extents = sum(spec.shape.count(UNKNOWN_EXTENT) for spec in node.operands)
    count = extents + sum(spec.size for spec in statics.values())
    hints = [*_numbers_in(node), 0, *([-1] if statics else [])]
    errors: dict[str, Exception] = {}

    def fitting(guesses: Iterable[Guess]) -> Iterator[tuple[Guess, tuple[Spec, ...]]]:
        for guess in guesses:
            if min(guess[:extents], default=0) >= 0:
                try:
                    yield guess, _filled(node, statics, guess).infer()
                except (TypeError, ValueError, IndexError) as error:
                    errors.setdefault(str(error), error)

    for guesses in (_likely_guesses(count, hints), _further_guesses(count, hints)):
        fits = fitting(guesses)
        for guess, results in islice(fits, 1):
            yield results
            yield from (others for _, others in chain(fitting(_neighbours(guess)), fits))
            return
    certain = [error for text, error in errors.items() if len(errors) == 1 or "?" not in text]
    raise certain[0] if certain and not statics else _undecided(node)


def with_ones(node: AnyNode, rank: int) -> AnyNode:
    """The node with `rank` for each unknown rank, and a tainted 1 for each unknown extent."""

    def filled(spec: Spec) -> Spec:
        shape = spec.shape if is_ranked(spec) else (UNKNOWN_EXTENT,) * rank
        return spec.reshaped([_Guessed(1) if n == UNKNOWN_EXTENT else n for n in shape])

    return node.map(filled)


def _numbers_in(node: AnyNode) -> list[int]:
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
    """Variations of a valid guess, which scale one number, all equal numbers, or all numbers."""
    places = range(len(guess))
    alike = [{at for at in places if guess[at] == size} for size in dict.fromkeys(guess)]
    for changed in (*({at} for at in places), *alike, set(places)):
        for factor in (2, 8):
            yield tuple(size * factor if at in changed else size for at, size in enumerate(guess))


def _all_but_one(count: int, rest: int, at: int, size: int) -> Guess:
    return tuple(size if position == at else rest for position in range(count))


def _filled(node: AnyNode, statics: dict[str, Spec], guess: Guess) -> AnyNode:
    supply = iter(guess)
    filled = node.map(
        lambda spec: spec.reshaped(
            [_Guessed(next(supply)) if n == UNKNOWN_EXTENT else n for n in spec.shape]
        )
    )
    for name, spec in statics.items():
        numbers = np.array(list(islice(supply, spec.size))).astype(spec.dtype.numpy)
        filled.inputs[name] = node.operator.static_value(numbers.reshape(spec.shape))
    return filled
