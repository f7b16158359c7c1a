"""`ge-tile-rows`"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge, loop
from msir.dialects.locations import located
from msir.dialects.signature import weight_name
from msir.dialects.symbolic import (
    Dim,
    depends_on_data,
    estimate,
    guarding,
    identical,
    is_static,
    known_at_most,
    maximum,
)
from msir.dialects.symbols import settle
from msir.lowering.ge_passes.dce import EliminateDeadCode
from msir.lowering.ge_passes.decompose import CoreGraph
from msir.lowering.ge_passes.peephole import spec
from msir.lowering.ge_passes.row_axes import RowBlock, is_local
from msir.lowering.ge_passes.row_chains import Chain, Sweep, chains_of, free_axes, is_reducing
from msir.lowering.rewriting import before, is_concrete, operators, replace, tensor_of, value_of
from msir.runtime.functions.creation import full, iota
from msir.runtime.scalars import POINTWISE, REDUCTIONS
from msir.runtime.tensor import Tensor, control, extents
from msir.runtime.tensor.dispatch import apply

_MOST_SWEEPS = 2
"""Each sweep computes the product again. A forward and a backward pass take two."""
_DEEPEST = 256
"""A deeper product costs much more to compute again than to read."""
_LEAST_SPREAD = 16
"""How many times the depth each side of a product must be, for it to dwarf its operands."""
_LEAST_GROWTH = 4
_LONGEST_RECIPE = 48
_COMBINING = {name: operator for operator, name in POINTWISE.items()}


@dataclass(frozen=True)
class TileRows(ModulePass):
    """Compute a large, shallow product and all that uses it a block of `rows` at a time.

    The product is then never stored, so the memory of attention is linear in the length. Results
    that keep the rows are written block by block, and sums over the rows accumulate. A backward
    pass computes the product again, from the row statistics that the forward pass kept.

    Expects core operators. Takes products with `least_side` rows and columns, if nothing needs the
    whole of one. Leaves a loop, and the same operators again for any remainder.

    Before:

        func.func @main(%q: tensor<4096x8xf32>) -> tensor<4096xf32> {
          %s = ge.Contract(x1 = %q, x2 = %q) {equation = "id,jd->ij"} : tensor<4096x4096xf32>
          %axes = ge.Const() {value = dense<1> : tensor<1xi64>} : tensor<1xi64>
          %y = ge.ReduceMax(x = %s, axes = %axes) : tensor<4096xf32>
          func.return %y : tensor<4096xf32>
        }

    After, in outline:

        ge.GatherNd : tensor<256x1x1x8xf32>
        ge.Contract : tensor<256x4096xf32>
        ge.ReduceMax : tensor<256xf32>
        ge.TensorScatterUpdate : tensor<4096x1xf32>
        scf.yield
    """

    name = "ge-tile-rows"

    least_side: int = 2048
    rows: int = 256
    guards: bool = False
    """Whether a symbolic product that its hints leave whole gets a guard against growing large."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = operators(op)
        products = [x for x in ops if isinstance(x, ge.Contract) and self._is_large_and_shallow(x)]
        large, done = _made_from(products, ops), set[SSAValue]()
        for product in products:
            if product.results[0] in done or product.results[0] not in large:
                continue
            options = [
                (chain, chain.sweeps()) for chain in chains_of(product, large, 2 * self.rows)
            ]
            if options := [(c, sweeps) for c, sweeps in options if len(sweeps) <= _MOST_SWEEPS]:
                chain, sweeps = min(options, key=lambda option: _cost(*option))
                done.update(chain.large)
                # The later loop goes first, so that it reads what the earlier one will replace.
                for sweep in reversed(sweeps):
                    _Loop(chain, sweep).emit(self._block_size(chain.rows.length))
        settle(op)
        if done:
            EliminateDeadCode().apply(ctx, op)

    def _is_large_and_shallow(self, product: ge.Contract) -> bool:
        shape, left = spec(product.results[0]).shape, spec(product.operands[0]).shape
        letters, _, kept = ge.Contract.terms(product.node().attrs["equation"])
        depth = estimate(prod(n for letter, n in zip(letters, left) if letter not in kept))
        if not is_concrete(product) or any(map(depends_on_data, shape)) or 0 in shape:
            return False
        if not 0 < depth <= _DEEPEST or any(map(_is_weight, product.operands)):
            return False
        sides = [prod(shape[at] for at in axes) for axes in free_axes(product)]
        shorter, least = min(sides, key=estimate), max(self.least_side, depth * _LEAST_SPREAD)
        if self.guards and estimate(shorter) < least and all(type(n) is Dim for n in sides):
            with guarding(lambda: product.location):
                return shorter >= least
        return estimate(shorter) >= least

    def _block_size(self, length: int) -> int:
        """A size that divides the length needs no code for a remainder."""
        near = range(self.rows * 2 // 3 or 1, self.rows * 4 // 3 + 1) if is_static([length]) else ()
        divisors = [size for size in near if length % size == 0]
        return min(divisors, key=lambda size: abs(size - self.rows), default=self.rows)


def _is_weight(value: SSAValue) -> bool:
    """A product with a weight grows with its other operand alone."""
    while isinstance(value.owner, ge.Reshape | ge.Transpose | ge.Cast):
        value = value.owner.operands[0]
    return isinstance(value, BlockArgument) and bool(weight_name(value))


def _made_from(products: Sequence[ge.Contract], ops: Sequence[ge.Operator]) -> set[SSAValue]:
    """The results of `products`, and what follows from them before any reduction."""
    found, seeds = set[SSAValue](), set[Operation](products)
    for op in ops if products else ():
        follows = any(x in found for x in op.operands)
        if not follows if op in seeds else follows and not is_reducing(op):
            found.update(op.results)
    return found


def _cost(chain: Chain, sweeps: Sequence[Sweep]) -> tuple[int, int]:
    return len(sweeps), sum(chain.strides[sink][-1] is None for sink in chain.sinks)


def _combine_of(sink: ge.Operator) -> str:
    return REDUCTIONS.get(type(sink), "add")


class _Loop:
    def __init__(self, chain: Chain, sweep: Sweep) -> None:
        self._chain, self._sweep = chain, sweep
        self._source_size = cache(self._find_source_size)

    def emit(self, size: int) -> None:
        sinks, rows = self._sweep.sinks, self._chain.rows
        last, block = sinks[-1], sinks[-1].parent
        assert block is not None
        # A symbolic remainder takes a whole block rather than none, since a maximum needs a row.
        held_back = int(type(rows.length) is Dim and known_at_most(1, rows.length))
        count, rest = divmod(rows.length - held_back, size)
        rest += held_back

        def step(state: Sequence[Tensor]) -> Sequence[Tensor]:
            number, *results = state
            # The bound changes nothing, but proves the rows to be in range.
            own = apply(ge.FloorMod, number, extents.tensor_of(maximum(count, 1)))
            return number + 1, *self._advance(RowBlock(rows, own * size + iota(size)), results)

        with before(last, CoreGraph), guarding(None):
            state = [extents.tensor_of(0), *map(self._initial, sinks)]
            _, *results = control.while_loop(lambda state: state[0] < count, step, state)
            if not identical(rest, 0):
                results = self._advance(RowBlock(rows, iota(rest) + count * size), results)
            values = [*map(value_of, results)]
        for op in dict.fromkeys(value.owner for value in self._sweep.dependents):
            assert isinstance(op, Operation)
            if op is last:
                break
            op.detach()
            block.insert_op_before(op, last)
        for sink, value in zip(sinks, values):
            replace(sink, [value])

    def _initial(self, sink: ge.Operator) -> Tensor:
        shape, dtype = spec(sink.results[0])
        return full(shape, loop.identity(_combine_of(sink), dtype), dtype)

    def _advance(self, block: RowBlock, results: Sequence[Tensor]) -> list[Tensor]:
        """The results of the sinks, with the share of one more block."""
        chain = self._chain

        @cache
        def part(value: SSAValue, stride: int | None) -> Tensor:
            op = value.owner
            if stride is None:
                return tensor_of(value)
            if isinstance(op, ge.Operator) and self._is_computed_inside(value):
                if op in self._sweep.sinks:
                    return share(op)
                if strides := chain.strides.get(op) or chain.rows.through(op, value, stride):
                    return restated(op, strides)
            return block.read(tensor_of(value), stride)

        def restated(op: ge.Operator, strides: Sequence[int | None]) -> Tensor:
            operands = [*map(part, op.node().operands, strides)]
            with located(op.location):
                return block.restated(op, operands, strides[-1])

        @cache
        def share(sink: ge.Operator) -> Tensor:
            return restated(sink, chain.strides[sink])

        # What keeps the rows goes first and together, so that `loop-fuse-blocks` finds one chain.
        for sink in self._sweep.sinks:
            if chain.strides[sink][-1] is not None:
                share(sink)
        return [
            apply(_COMBINING[_combine_of(sink)], so_far, share(sink))
            if (stride := chain.strides[sink][-1]) is None
            else block.write(so_far, stride, share(sink))
            for sink, so_far in zip(self._sweep.sinks, results)
        ]

    def _is_computed_inside(self, value: SSAValue) -> bool:
        """Masks and the like are, if they are made from much less than their own size."""
        if value in self._chain.large or value in self._sweep.dependents:
            return True
        return self._source_size(value, 0) * _LEAST_GROWTH <= estimate(spec(value).size)

    def _find_source_size(self, value: SSAValue, depth: int) -> int:
        """The size of the largest stored tensor from which `value` follows without a reduction."""
        op, size = value.owner, estimate(spec(value).size)
        if not isinstance(op, ge.Operator) or not is_local(op) or depth > _LONGEST_RECIPE:
            return size
        sizes = (self._source_size(x, depth + 1) for x in op.node().operands)
        return min(max(sizes, default=0), size)
