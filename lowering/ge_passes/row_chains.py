"""The operators around an outer product, and the loops over rows into which they fall."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from math import prod

from xdsl.ir import Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import HALF
from msir.dialects.symbolic import estimate, identical
from msir.lowering.ge_passes.peephole import spec
from msir.lowering.ge_passes.row_axes import Rows, Strides, divides, values_of
from msir.lowering.rewriting import inputs_of, is_pure
from msir.runtime.scalars import REDUCTIONS

_LEAST_SHRINKAGE = 4
"""A result that is not this many times smaller than the product would take its place in memory."""


def is_reducing(op: Operation) -> bool:
    return isinstance(op, ge.Contract) or type(op) in REDUCTIONS


def free_axes(product: ge.Contract) -> list[list[int]]:
    """For each operand, the axes of the result that it alone has."""
    left, right, result = ge.Contract.terms(product.node().attrs["equation"])
    return [[at for at, c in enumerate(result) if c not in other] for other in (right, left)]


@dataclass
class Sweep:
    """The sinks that one loop over the rows computes."""

    sinks: list[ge.Operator] = field(default_factory=list)
    dependents: dict[SSAValue, None] = field(default_factory=dict)
    """The results of the sinks and all that is computed from them, in the order of the program."""


@dataclass
class Chain:
    """Large values that are never stored whole, with the sinks, which reduce them."""

    rows: Rows
    large: dict[SSAValue, int]
    strides: dict[Operation, Strides]
    """For each op that makes or uses a large value."""

    @classmethod
    def of(cls, seed: SSAValue, rows: Rows, stride: int, large: Set[SSAValue]) -> "Chain | None":
        """All of `large` that is connected with `seed`, if every use can do with a block of it."""
        chain, pending = cls(rows, {seed: stride}, {}), [seed]
        for value in pending:
            for op in (value.owner, *(use.operation for use in value.uses)):
                if not isinstance(op, ge.Operator) or op.parent is not seed.owner.parent:
                    return None
                strides = rows.through(op, value, chain.large[value])
                if strides is None or chain.strides.setdefault(op, strides) != strides:
                    return None
                for other, own in zip(values_of(op), strides):
                    if other in large and other not in chain.large and own is not None:
                        chain.large[other] = own
                        pending.append(other)
                    if other in large and chain.large.get(other, 0) != own:
                        return None
        most = estimate(spec(seed).size) // _LEAST_SHRINKAGE
        return chain if all(chain._is_fit(sink, most) for sink in chain.sinks) else None

    @property
    def sinks(self) -> list[Operation]:
        return [op for op in self.strides if op.results[0] not in self.large]

    def _is_fit(self, sink: Operation, most: int) -> bool:
        """A total in half precision would be rounded once for each block."""
        result, is_total = spec(sink.results[0]), self.strides[sink][-1] is None
        return estimate(result.size) <= most and not (is_total and result.dtype in HALF)

    def sweeps(self) -> list[Sweep]:
        """A sink joins the last loop unless it needs the whole of something from that loop."""
        found, sinks, is_open = list[Sweep](), set(self.sinks), False
        op: Operation | None = next(iter(sinks)).parent.first_op if sinks else None  # type: ignore[union-attr]
        while sinks and op is not None:
            if op in sinks:
                assert isinstance(op, ge.Operator)
                if not (is_open and self._can_join(found[-1], op)):
                    found.append(Sweep())
                found[-1].sinks.append(op)
                found[-1].dependents[op.results[0]] = None
                sinks.remove(op)
                is_open = True
            elif is_open and any(x in found[-1].dependents for x in inputs_of(op)):
                # It will have to move behind the loop.
                is_open = isinstance(op, ge.Operator) and is_pure(op)
                found[-1].dependents.update(dict.fromkeys(op.results))
            op = op.next_op
        return found

    def _can_join(self, sweep: Sweep, sink: ge.Operator) -> bool:
        @cache
        def is_at_hand(value: SSAValue, stride: int | None) -> bool:
            op = value.owner
            if value not in sweep.dependents:
                return True
            if stride is None or not isinstance(op, ge.Operator):
                return False
            if op in sweep.sinks:
                return self.strides[op][-1] == stride
            strides = self.rows.through(op, value, stride)
            is_cheap = value in self.large or not isinstance(op, ge.Contract)
            return is_cheap and strides is not None and has_operands(op, strides)

        def has_operands(op: ge.Operator, strides: Strides) -> bool:
            return all(map(is_at_hand, op.node().operands, strides))

        return has_operands(sink, self.strides[sink])


def chains_of(product: ge.Contract, large: Set[SSAValue], least_rows: int) -> Iterator[Chain]:
    """A chain for each choice of rows: a free axis, or a factor of it that a reshape brings out."""
    seed, shape = product.results[0], spec(product.results[0]).shape
    extents = dict.fromkeys(n for value in _followers(seed, large) for n in spec(value).shape)
    for axis in (axis for axes in free_axes(product) for axis in axes):
        factors = [n for n in extents if estimate(n) >= least_rows and divides(n, shape[axis])]
        for length in sorted(factors, key=lambda n: not identical(n, shape[axis])):
            if chain := Chain.of(seed, Rows(length), prod(shape[axis + 1 :]), large):
                yield chain


def _followers(seed: SSAValue, large: Set[SSAValue]) -> Sequence[SSAValue]:
    found = [seed]
    for value in found:
        results = (y for use in value.uses for y in use.operation.results)
        found += [y for y in dict.fromkeys(results) if y in large and y not in found]
    return found
