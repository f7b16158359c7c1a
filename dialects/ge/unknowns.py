"""Inference for operands with a bare `?`, and for static inputs whose values are unknown.

Each unknown becomes a symbol without a hint. The rule then runs once for each way of answering
the questions that it asks about them, and the result keeps what holds on every path that succeeds.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, tensor_type
from msir.dialects.ge.node import AnyNode
from msir.dialects.symbolic import (
    Dim,
    Origin,
    ShapeEnv,
    Symbol,
    guarding,
    identical,
    is_static,
    resolved,
)
from msir.dialects.symbolic.facts import primitive
from msir.dialects.symbolic.polynomials import Polynomial

UNKNOWN_RANK = (-2,)
"""The shape of an unranked value. It occurs only during checking, never in IR."""

_MOST_PATHS = 2000
_MOST_CASES = 32
"""An unknown whose value is needed, such as an axis, is tried in each of up to this many cases."""
_LEAST_INTEGER = -(2**63)


class NotInferable(ValueError):
    """The operator may be valid, but the ranks of its results cannot be inferred yet."""


class _TooManyCases(Exception):
    pass


class _Path(ShapeEnv):
    """Answers the first questions as `script` says, and each further one with True."""

    def __init__(self, script: Sequence[bool]) -> None:
        super().__init__()
        self._script, self.answers = script, list[bool]()

    def _choose(self, p: Polynomial, relation: str) -> bool:
        at = len(self.answers)
        self.answers.append(at >= len(self._script) or self._script[at])
        return self.answers[-1]

    def is_zero(self, p: Polynomial) -> bool:
        return super().is_zero(self._by_cases(p))

    def is_nonnegative(self, p: Polynomial) -> bool:
        return super().is_nonnegative(self._by_cases(p))

    def _by_cases(self, p: Polynomial) -> Polynomial:
        """`p` with a value for each unknown under a division, such as `axis % rank`, that has few.

        The prover cannot relate answers about a quotient, and would follow impossible paths.
        """
        for atom in (atom for atom in p.atoms() if atom.name == "floordiv" and atom.operands):
            with suppress(_TooManyCases):
                self.value(self.resolved(atom.operands[0]))
        return self.resolved(p)

    def expects_zero(self, p: Polynomial) -> bool:
        return self.is_zero(p)

    def spelling(self, p: Polynomial) -> str:
        return str(p.constant) if p.is_constant else "?"

    def unify(self, p: Polynomial) -> bool:
        if self.facts.proves_nonzero(p):
            return False
        if not self._solve(primitive(p)):
            self.facts.assume(p)
            self.facts.assume(-p)
        return True

    def value(self, p: Polynomial) -> int:
        p = self._by_cases(p)
        least, greatest = (self.facts.bound(p, upper, tuple(Origin)) for upper in (False, True))
        if least is None or greatest is None or (greatest - least).constant > _MOST_CASES:
            raise _TooManyCases
        cases = range(least.constant, greatest.constant + 1)
        found = next((case for case in cases if self.is_zero(self.resolved(p - case))), None)
        if found is None:
            raise ValueError("has no value that fits")
        return found


def is_known(spec: Spec) -> bool:
    """Whether the rank is known, and each extent is a number or a Dim."""
    return not any(type(extent) is int and extent < 0 for extent in spec.shape)


def is_fixed(spec: Spec) -> bool:
    """Whether each extent is a number."""
    return is_static(spec.shape) and is_known(spec)


def is_ranked(spec: Spec) -> bool:
    return len(spec.shape) != 1 or not identical(spec.shape[0], UNKNOWN_RANK[0])


def without_symbols(spec: Spec) -> Spec:
    return spec.reshaped([UNKNOWN_EXTENT if type(resolved(n)) is Dim else n for n in spec.shape])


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
        raise _not_inferable(node)
    return outcomes[0] if len(outcomes) == 1 else tuple(map(joined, zip(*outcomes)))


def _not_inferable(node: AnyNode) -> NotInferable:
    message = "needs more of its extents known before the types of its results can be given"
    return NotInferable(f"{node.operator.__name__} {message}")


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
    if not (is_ranked(a) and is_ranked(b)):
        return True
    pairs = zip(a.shape, b.shape)
    return a.ndim == b.ndim and all(UNKNOWN_EXTENT in (m, n) or m == n for m, n in pairs)


def possible_results(node: AnyNode) -> Iterator[tuple[Spec, ...]]:
    """The result types on each path through the rule that succeeds. If none does, it raises."""
    statics = unknown_statics(node)
    if not statics and all(map(is_known, node.operands)):
        yield node.infer()
        return
    try:
        node.check_dtypes()
    except TypeError as error:
        raise TypeError(f"{node.operator.__name__} {error}") from None
    if not all(map(is_known, statics.values())) or not all(map(is_ranked, node.operands)):
        raise _not_inferable(node)
    if (shortcut := _without_search(node, statics)) is not None:
        yield (shortcut,)
        return
    errors: list[Exception] = []
    scripts: list[list[bool]] = [[]]
    for count in range(1, _MOST_PATHS):
        path = _Path(script := scripts.pop())
        try:
            with guarding(lambda: None):
                results = _with_symbols(node, statics, path).infer()
        except _TooManyCases:
            break
        except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
            errors.append(error)
        else:
            yield tuple(
                spec.reshaped([*map(resolved, without_symbols(spec).shape)]) for spec in results
            )
        scripts += [[*path.answers[:at], False] for at in range(len(script), len(path.answers))]
        if not scripts:
            if len(errors) == count:
                raise min(errors, key=lambda error: "?" in str(error))
            return
    raise _not_inferable(node)


def _without_search(node: AnyNode, statics: dict[str, Spec]) -> Spec | None:
    """The result of an operator that sizes of unknown value leave with a rank and no extents.

    Its rule asks about each size, so the number of paths would be exponential in the rank.
    """
    name = node.operator.__name__
    if name in ("Reshape", "BroadcastTo") and "shape" in statics:
        is_whole = (node.attrs.get("axis", 0), node.attrs.get("num_axes", -1)) == (0, -1)
        rank = statics["shape"].size if is_whole and statics["shape"].ndim == 1 else 0
    elif name in ("Pad", "PadV3") and "paddings" in statics:
        rank = node.inputs["x"].ndim if statics["paddings"].size == 2 * node.inputs["x"].ndim else 0
    else:
        return None
    x: Spec = node.inputs["x"]
    return x.reshaped([UNKNOWN_EXTENT] * rank) if rank > 1 else None


def _with_symbols(node: AnyNode, statics: dict[str, Spec], path: _Path) -> AnyNode:
    def fresh(least: int) -> int:
        return Dim(path.declare(Symbol(least)), path)

    def symbolic(spec: Spec) -> Spec:
        shape = without_symbols(spec).shape
        return spec.reshaped([fresh(0) if n == UNKNOWN_EXTENT else n for n in shape])

    filled = node.map(symbolic)
    for name, spec in statics.items():
        numbers = np.fromiter((fresh(_LEAST_INTEGER) for _ in range(spec.size)), object)
        filled.inputs[name] = node.operator.static_value(numbers.reshape(spec.shape), spec.dtype)
    return filled
