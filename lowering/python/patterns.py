"""Evaluation of the patterns of a `match` statement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msir.dialects.diagnostics import is_refusal
from msir.lowering.python import attributes, control, iterators, operators
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import DEAD, UNBOUND, Choice, python_type

_SELF_MATCHING = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
"""The classes whose one positional pattern matches the subject itself."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """The value of a `pyfront.pattern`, whose documentation says what each kind holds."""

    kind: str
    parts: Sequence[Any]
    names: Sequence[str]


Pairs = list[tuple[Pattern, Any]]
"""Patterns that must all match, each with its subject."""
Captures = dict[str, Any]
Outcome = tuple[Any, ...]
"""Whether the subject matches, and then the value of each name. They are dead if it does not."""


def match(state: EvaluatorState, subject: Any, pattern: Pattern, names: Sequence[str]) -> Outcome:
    return _all_of(state, [(pattern, subject)], {}, names)


def _all_of(state: EvaluatorState, pairs: Pairs, found: Captures, names: Sequence[str]) -> Outcome:
    failure = (False, *[DEAD] * len(names))
    if not pairs:
        return (True, *(found.get(name, DEAD) for name in names))
    (pattern, subject), rest = pairs[0], pairs[1:]

    def proceed(inner: Pairs, captures: Captures | None = None) -> Outcome:
        return _all_of(state, [*inner, *rest], found | (captures or {}), names)

    def provided(condition: Any, then: Callable[[], Outcome]) -> Outcome:
        outcome: Outcome = control.branch(state, condition, then, lambda: failure)
        return outcome

    if pattern.kind in ("as", "star"):
        inner = [(part, subject) for part in pattern.parts]
        return proceed(inner, dict.fromkeys(pattern.names, subject))
    if pattern.kind == "or":
        matches, *values = _any_of(state, pattern.parts, subject, names)
        captures = {name: value for name, value in zip(names, values) if value is not DEAD}
        return provided(matches, partial(proceed, [], captures))
    if pattern.kind in ("==", "is"):
        is_equal = operators.binary(state, pattern.kind, subject, pattern.parts[0])
        return provided(operators.truth(state, is_equal), partial(proceed, []))
    if isinstance(subject, Choice):
        outcome: Outcome = control.distribute(
            state, subject, lambda option: proceed([(pattern, option)])
        )
        return outcome
    parts = _DESTRUCTURERS[pattern.kind](state, pattern, state.require_valid(subject))
    return failure if parts is None else proceed(parts)


def _any_of(
    state: EvaluatorState, alternatives: Sequence[Pattern], subject: Any, names: Sequence[str]
) -> Outcome:
    outcome = match(state, subject, alternatives[0], names)
    for alternative in alternatives[1:]:
        matched = partial(tuple, (True, *outcome[1:]))
        outcome = control.branch(
            state, outcome[0], matched, partial(match, state, subject, alternative, names)
        )
    return outcome


def _sequence(state: EvaluatorState, pattern: Pattern, subject: Any) -> Pairs | None:
    kind = python_type(subject)
    if not issubclass(kind, Sequence) or issubclass(kind, str | bytes | bytearray):
        return None
    parts = pattern.parts
    star = next((at for at, part in enumerate(parts) if part.kind == "star"), None)
    spare = state.call(len, subject) - len(parts)
    if spare != 0 if star is None else spare < -1:
        return None
    found = iterators.items(state, subject)
    if star is not None:
        found[star : star + spare + 1] = [found[star : star + spare + 1]]
        state.register(found[star])
    return list(zip(parts, found))


def _mapping(state: EvaluatorState, pattern: Pattern, subject: Any) -> Pairs | None:
    keys, parts = pattern.parts[::2], pattern.parts[1::2]
    if not issubclass(python_type(subject), Mapping) or state.call(len, subject) < len(keys):
        return None
    pairs = []
    for at, (key, part) in enumerate(zip(keys, parts)):
        if key in keys[:at]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        if not operators.contains(state, subject, key):
            return None
        pairs.append((part, operators.getitem(state, subject, key)))
    if pattern.names:
        others = (key for key in iterators.items(state, subject) if key not in keys)
        rest = {key: operators.getitem(state, subject, key) for key in others}
        state.register(rest)
        pairs.append((Pattern("as", (), pattern.names), rest))
    return pairs


def _instance(state: EvaluatorState, pattern: Pattern, subject: Any) -> Pairs | None:
    kind, *parts = pattern.parts
    if not isinstance(kind, type):
        raise TypeError("called match pattern must be a class")
    if not state.call(isinstance, subject, kind):
        return None
    count = len(parts) - len(pattern.names)
    positional = _attribute(state, kind, "__match_args__") if count else ()
    if positional is UNBOUND:
        positional = [None] * issubclass(kind, _SELF_MATCHING)
    if count > len(positional):
        raise TypeError(
            f"{kind.__name__}() accepts {len(positional)} positional sub-patterns ({count} given)"
        )
    names, pairs = [*positional[:count], *pattern.names], []
    for at, (name, part) in enumerate(zip(names, parts)):
        if name in names[:at]:
            raise TypeError(f"{kind.__name__}() got multiple sub-patterns for attribute {name!r}")
        value = subject if name is None else _attribute(state, subject, name)
        if value is UNBOUND:
            return None
        pairs.append((part, value))
    return pairs


def _attribute(state: EvaluatorState, owner: Any, name: str) -> Any:
    try:
        return attributes.read(state, owner, name)
    except AttributeError as error:
        if is_refusal(error):
            raise
    return UNBOUND


_DESTRUCTURERS = {"sequence": _sequence, "mapping": _mapping, "class": _instance}
