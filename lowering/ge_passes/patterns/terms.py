"""A canonical view of the op that gives a value, and the equivalence of two values."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.traits import Pure

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.dialects.symbolic import identical, same_shape
from msir.lowering.ge_passes.foreign import has_rules, node_of
from msir.lowering.ge_passes.peephole import POINTWISE, spec, uniform
from msir.lowering.rewriting import is_concrete

RESHAPES = (ge.Reshape, ge.ExpandDims, ge.Squeeze, ge.Unsqueeze, ge.Flatten)

_COMMUTATIVE = frozenset(
    {
        "Add", "AddN", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "LogicalAnd", "LogicalOr",
        "Maximum", "Minimum", "Mul", "NotEqual", "SquaredDifference",
    }
)  # fmt: skip
_MIRRORED: dict[type, type[ge.Operator]] = {ge.Greater: ge.Less, ge.GreaterEqual: ge.LessEqual}


class Term(NamedTuple):
    operator: type[ge.Operator]
    settings: dict[str, Any]
    """Its attributes and static inputs, the ports that are wired, and which result is meant."""
    operands: Sequence[SSAValue]

    def orders(self) -> Iterator[Sequence[SSAValue]]:
        """The operands, and for a commutative operator also the two of them swapped."""
        yield self.operands
        is_pair = len(self.operands) == 2 and self.operands[0] is not self.operands[1]
        if is_pair and self.operator.__name__ in _COMMUTATIVE:
            yield self.operands[::-1]


class Misses:
    """Why a match failed, by the attempt that got furthest."""

    COMPARED = 10**6
    """The progress of an attempt whose whole skeleton fits. Before that, it is a count of ops."""
    MATCHED = 10**9

    def __init__(self) -> None:
        self.progress, self.reason = -1, ""

    def add(self, progress: int, reason: str) -> None:
        if progress > self.progress:
            self.progress, self.reason = progress, reason


def described(value: SSAValue) -> str:
    if (number := uniform(value)) is not None:
        return f"the constant {number[()]!s}"
    return value.op.name if isinstance(value, OpResult) else "an argument"


def same_spec(a: SSAValue, b: SSAValue) -> bool:
    return spec(a).dtype is spec(b).dtype and same_shape(spec(a).shape, spec(b).shape)


def _source(value: SSAValue) -> SSAValue:
    """`value`, without the ops that change nothing."""
    idle = (*RESHAPES, ge.Identity, ge.Cast, ge.BroadcastTo)
    while isinstance(op := value.owner, idle) and same_spec(value, op.operands[0]):
        value = op.operands[0]
    return value


def written_term(value: SSAValue) -> Term | None:
    """The op that gives `value`, as it stands, if that is a pure function of its operands."""
    if not isinstance(value, OpResult) or not value.op.has_trait(Pure):
        return None
    op = value.op
    if not (is_concrete(op) if isinstance(op, ge.Operator) else has_rules(op)):
        return None
    node = node_of(op)
    statics = {port.name: node.inputs[port.name] for port in node.operator.inputs if port.static}
    settings = node.attrs | statics
    operands = node.operands
    # An operator that adds axes counts them in its result.
    if operands and spec(value).ndim <= (rank := spec(operands[0]).ndim):
        for name in settings.keys() & {"axis", "axes", "concat_dim"}:
            settings[name] = _from_the_front(settings[name], rank)
    if node.operator.__name__.startswith("Reduce") and isinstance(
        settings.get("axes"), int | tuple
    ):
        settings["axes"] = tuple(sorted(np.ravel(settings["axes"]).tolist()))
    wired = " ".join(port.name for port, _ in node.wired())
    settings |= {"inputs": wired, "formats": {**node.formats}, "result number": str(value.index)}
    return Term(node.operator, settings, operands)


def _from_the_front(axes: Any, rank: int) -> Any:
    if isinstance(axes, tuple):
        return tuple(_from_the_front(axis, rank) for axis in axes)
    return axes + rank if type(axes) is int and axes < 0 else axes


def term_of(value: SSAValue) -> Term | None:
    """As `written_term`, with one spelling for operators that compute the same."""
    if (term := written_term(value)) is None:
        return None
    operator, settings, operands = term
    if operator in RESHAPES:
        source = _source(operands[0])
        while isinstance(source.owner, RESHAPES):
            source = _source(source.owner.operands[0])
        return Term(ge.Reshape, {}, [source])
    if operator is ge.Square or (operator is ge.Pow and uniform(operands[1]) == 2):
        return Term(ge.Mul, {}, [operands[0]] * 2)
    if operator is ge.Mul:
        return Term(ge.Mul, {}, operands)
    if operator is ge.Div and spec(value).dtype.is_float:
        return Term(ge.RealDiv, settings, operands)
    return Term(_MIRRORED[operator], settings, operands[::-1]) if operator in _MIRRORED else term


def _equal(a: Any, b: Any) -> bool:
    """Exact, and without a guard on symbolic extents."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return False
    if isinstance(a, float) and isinstance(b, float):
        return repr(a) == repr(b)
    return identical(a, b) if isinstance(a, int) and isinstance(b, int) else bool(a == b)


def _literal(value: SSAValue) -> Array | None:
    number = uniform(value)
    return ge.constant_value(value) if number is None else number


class Comparison:
    """Compares what a pattern has staged in `block` with the values of the IR."""

    def __init__(self, block: Block, misses: Misses) -> None:
        self._block, self._misses = block, misses
        self._known: dict[tuple[SSAValue, SSAValue, bool], bool] = {}

    def equivalent(self, wanted: SSAValue, found: SSAValue, broadcasts: bool = False) -> bool:
        """With `broadcasts`, the user of a splat constant does not depend on its shape."""
        key = _source(wanted), _source(found), broadcasts
        if key not in self._known:
            reason = self._difference(*key)
            if reason:
                self._misses.add(Misses.COMPARED + sum(self._known.values()), reason)
            self._known[key] = reason is None
        return self._known[key]

    def _difference(self, wanted: SSAValue, found: SSAValue, broadcasts: bool) -> str | None:
        """None if there is none, and "" if it lies further up, where it has been recorded."""
        if wanted is found:
            return None
        instead = f"the pattern has {described(wanted)} where the IR has {described(found)}"
        if (literal := _literal(wanted)) is not None:
            fits = same_spec(wanted, found) or (broadcasts and not literal.ndim)
            return None if fits and _equal(literal, _literal(found)) else instead
        if not (isinstance(wanted.owner, Operation) and wanted.owner.parent is self._block):
            return f"the pattern uses one of its inputs where the IR has another value, {described(found)}"
        ours, theirs = term_of(wanted), term_of(found)
        if ours is None or theirs is None or ours.operator is not theirs.operator:
            return instead
        name = described(found)
        for key, value in ours.settings.items():
            if not _equal(value, theirs.settings[key]):
                return (
                    f"the pattern has {key} = {value} where the {name} has {theirs.settings[key]}"
                )
        is_pointwise = ours.operator.__name__ in POINTWISE
        if not any(
            all(self.equivalent(a, b, is_pointwise) for a, b in zip(ours.operands, order))
            for order in theirs.orders()
        ):
            return ""
        if not same_spec(wanted, found):
            return f"the pattern gives {spec(wanted)} where the {name} gives {spec(found)}"
        return None
