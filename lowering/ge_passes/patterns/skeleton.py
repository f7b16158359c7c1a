"""The outline of a pattern, without types, constants and the ops that only adapt a type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.literals import shortest
from msir.lowering.ge_passes.patterns.terms import (
    RESHAPES,
    Misses,
    described,
    term_of,
    written_term,
)
from msir.lowering.ge_passes.peephole import spec, uniform

ADAPTING = (*RESHAPES, ge.Identity, ge.Cast, ge.BroadcastTo, ge.Transpose)
"""A function on Tensors stages these or not, depending on the types of its arguments."""

_PRODUCTS = (ge.MatMul, ge.MatMulV2, ge.BatchMatMul, ge.BatchMatMulV2)


class Branch(NamedTuple):
    family: type[ge.Operator]
    operands: "tuple[Skeleton, ...]"


Skeleton = Branch | str | None
"""A string is the name of a parameter. None stands for what depends on none, such as a constant."""


def _family(operator: type[ge.Operator]) -> type[ge.Operator]:
    return ge.MatMul if operator in _PRODUCTS else operator


def adapted(value: SSAValue) -> list[SSAValue]:
    """`value`, and the values before it along a chain of adapting ops."""
    chain = [value]
    while isinstance(op := chain[-1].owner, ADAPTING):
        chain.append(op.operands[0])
    return chain


def skeleton_of(result: SSAValue, names: Mapping[SSAValue, str]) -> Skeleton:
    made: dict[SSAValue, Skeleton] = dict(names)

    def outline(value: SSAValue) -> Skeleton:
        if (value := adapted(value)[-1]) not in made:
            if (term := term_of(value)) is None:
                raise TypeError(f"a pattern is made of pure operators, but has {described(value)}")
            operands = tuple(map(outline, term.operands))
            made[value] = Branch(_family(term.operator), operands) if any(operands) else None
        return made[value]

    return outline(result)


def names_in(skeleton: Skeleton) -> set[str]:
    if isinstance(skeleton, Branch):
        return set().union(*map(names_in, skeleton.operands))
    return {skeleton} if skeleton else set()


@dataclass(frozen=True)
class Proposal:
    """A value for each parameter so far, and the constants that were seen on the way."""

    values: Mapping[str, SSAValue] = field(default_factory=dict)
    constants: tuple[Any, ...] = ()
    visited: frozenset[tuple[int, SSAValue]] = frozenset()


def proposals(
    skeleton: Skeleton, value: SSAValue, misses: Misses, so_far: Proposal
) -> Iterator[Proposal]:
    """Each way in which the ops that give `value` have this outline."""
    source, progress = adapted(value)[-1], len(so_far.visited)
    if skeleton is None:
        yield replace(so_far, constants=(*_numbers(source), *so_far.constants))
    elif isinstance(skeleton, str):
        if skeleton not in so_far.values:
            yield replace(so_far, values={**so_far.values, skeleton: value})
        elif adapted(so_far.values[skeleton])[-1] is source:
            yield so_far
        else:
            misses.add(progress, f"'{skeleton}' would have to be two different values")
    elif (id(skeleton), source) in so_far.visited:
        yield so_far
    else:
        terms = (view(source) for view in (term_of, written_term))
        fitting = (term for term in terms if term and _family(term.operator) is skeleton.family)
        if (term := next(fitting, None)) is None:
            wanted = skeleton.family.name
            misses.add(progress, f"the pattern has {wanted} where the IR has {described(source)}")
        elif len(term.operands) != len(skeleton.operands):
            misses.add(progress, f"the {described(source)} has other inputs than in the pattern")
        else:
            constants = (*so_far.constants, *term.settings.values())
            further = Proposal(so_far.values, constants, so_far.visited | {(id(skeleton), source)})
            for order in term.orders():
                yield from _for_each([*zip(skeleton.operands, order)], misses, further)


def _for_each(
    pairs: Sequence[tuple[Skeleton, SSAValue]], misses: Misses, so_far: Proposal
) -> Iterator[Proposal]:
    if not pairs:
        yield so_far
        return
    for further in proposals(*pairs[0], misses, so_far):
        yield from _for_each(pairs[1:], misses, further)


def _numbers(value: SSAValue) -> Sequence[Any]:
    if (number := uniform(value)) is None:
        return ()
    return (shortest(number[()]) if spec(value).dtype is t.F32 else number.item(),)
