"""Stages ops that were written for one item, for all the items of a map.

Where control flow diverges, every item runs every path that some item takes. An inactive item takes
on the values of an active one, so it cannot fail a check, index out of range or loop for ever.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.flags import condition_of, is_flag
from msir.dialects.locations import located
from msir.lowering.ge_passes.decompose import is_composite
from msir.lowering.ge_passes.foreign import has_rules, node_of
from msir.lowering.rewriting import (
    inputs_of,
    insert_clone,
    result_specs,
    tensor_of,
    terminator,
    value_of,
)
from msir.runtime.functions.creation import zeros
from msir.runtime.operators.items import (
    Items,
    SharedStack,
    Unbatchable,
    by_rule,
    filled,
    first_where,
    unfilled,
)
from msir.runtime.tensor import Tensor, contents, control, dispatch, rules, spec_of_tensor, wrap
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import Graph, building, new_block

Values = Sequence[SSAValue]


def _shared_value(graph: Graph, shared: Items) -> SSAValue:
    """A constant stays one Const, since a static port may take it."""
    value = contents(shared.tensor)
    return value if isinstance(value, SSAValue) else graph.literal(value)


def in_a_loop(
    graph: Graph, ops: Sequence[Operation], known: Mapping[SSAValue, Items], ys: Values, count: int
) -> Sequence[Tensor]:
    """Stage a loop that runs `ops` for each item, and stacks `ys`."""
    used = [x for op in ops for x in inputs_of(op)]
    inputs = {x: known[x] for x in (*used, *ys) if x in known}
    if any(spec_of(x.type).dtype.item for x in (*inputs, *ys)):
        raise Unbatchable

    def step(state: Sequence[Tensor]) -> list[Tensor]:
        index, *results = state
        row = index.reshape(1)
        mapping = {
            x: value_of(apply(ge.GatherNd, items.tensor, row))
            if items.is_batched
            else _shared_value(graph, items)
            for x, items in inputs.items()
        }
        for op in ops:
            insert_clone(graph, op, mapping)
        items = (wrap(mapping.get(y, y)) for y in ys)
        return [index + 1, *(filled(rows, row, item) for rows, item in zip(results, items))]

    empty = [unfilled(count, spec_of(y.type)) for y in ys]
    return control.while_loop(lambda state: state[0] < count, step, [Tensor(0), *empty])[1:]


def _select(mask: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    if then.dtype.item:
        raise Unbatchable
    return apply(ge.SelectV2, Items(mask).aligned(then.ndim - 1), then, otherwise)


@dataclass
class Batcher:
    graph: Graph
    count: int
    known: dict[SSAValue, Items]
    """What stands for each original value. One that is missing is shared, and stands for itself."""

    def __post_init__(self) -> None:
        self.known = dict(self.known)

    def read(self, value: SSAValue) -> Items:
        """A flag stands for the Tensor that it was extracted from."""
        value = condition_of(value) or value
        return self.known.get(value) or Items(tensor_of(value), False)

    def run(self, ops: Iterable[Operation]) -> None:
        for op in filterfalse(is_flag, ops):
            with self.graph.at(op.location), located(op.location):
                self.known.update(zip(op.results, self._results(op), strict=True))

    def _results(self, op: Operation) -> Sequence[Items]:
        inputs = inputs_of(op)
        # The two ends of a custom rule must agree on their shapes, so both are always batched.
        is_custom = isinstance(op, ge.BackwardPass | ge.CustomGradient)
        if not is_custom and not any(self.read(x).is_batched for x in inputs):
            return self._shared(op, inputs)
        if isinstance(op, scf.IfOp):
            return self._if(op)
        if isinstance(op, scf.WhileOp):
            return self._while(op)
        if isinstance(op, ge.Operator) or has_rules(op):
            return self._operator(op)
        raise Unbatchable

    def _shared(self, op: Operation, inputs: Values) -> list[Items]:
        mapping = {x: _shared_value(self.graph, self.read(x)) for x in inputs}
        mapping |= {x: self.graph.flag(mapping[x]) for x in inputs if is_flag(x.owner)}
        return [Items(tensor_of(y), False) for y in insert_clone(self.graph, op, mapping).results]

    def _operator(self, op: Operation) -> Sequence[Items]:
        node, specs = node_of(op), result_specs(op)
        if (found := by_rule(node.map(self.read), self.count, specs)) is not None:
            return found
        # Expanding would lose a composite's own gradient, which a later pass may ask for.
        if node.operator in rules.gradient or not is_composite(node):
            return list(map(Items, in_a_loop(self.graph, [op], self.known, op.results, self.count)))
        definition = new_block()
        try:
            with building(Graph(definition, location=op.location)):
                ys = [value_of(y) for y in dispatch.expand(node.map(tensor_of), specs)]
            self.run(definition.ops)
            return [self.read(y) for y in ys]
        finally:
            definition.drop_all_references()

    def _call(self, block: Block, arguments: Iterable[Items] = ()) -> list[Items]:
        """Stage the ops of `block`, and give the operands of its terminator."""
        inner = replace(self, known=self.known | dict(zip(block.args, arguments)))
        inner.run(list(block.ops)[:-1])
        return [inner.read(y) for y in terminator(block).operands]

    def _stacked(self, values: Iterable[Items]) -> list[Tensor]:
        return [value.stacked(self.count) for value in values]

    def _fitted(self, values: Iterable[Items], are_batched: Iterable[bool]) -> list[Tensor]:
        return [
            value.stacked(self.count) if is_batched else value.tensor
            for value, is_batched in zip(values, are_batched, strict=True)
        ]

    def _imitating(self, mask: Tensor, values: Sequence[Items]) -> list[Items]:
        """`values`, in which each item outside `mask` has those of the first item within it."""
        if any(x.is_batched and x.tensor.dtype.item for x in values):
            raise Unbatchable
        return [
            Items(_select(mask, x.tensor, dispatch.stopped(first))) if x.is_batched else x
            for x, first in zip(values, first_where(mask, values))
        ]

    def _masked(self, mask: Tensor, *blocks: Block) -> "Batcher":
        """A Batcher for `blocks`, which only the items within `mask` should run."""
        used = dict.fromkeys(x for block in blocks for op in block.walk() for x in op.operands)
        captured = [x for value in used if (x := condition_of(value) or value) in self.known]
        imitated = self._imitating(mask, [self.known[x] for x in captured])
        return replace(self, known=self.known | dict(zip(captured, imitated)))

    def _if(self, op: scf.IfOp) -> list[Items]:
        condition = self.read(op.cond)
        blocks = [region.block for region in op.regions if region.blocks]
        if condition.is_batched:
            masks = [condition.tensor, ~condition.tensor]
            taken = [self._arm(mask, block) for mask, block in zip(masks, blocks)]
            return [Items(_select(condition.tensor, *pair)) for pair in zip(*taken)]
        arms = [(new_block(), list[Items]()) for _ in op.regions]
        for block, (staged, ys) in zip(blocks, arms):
            with self.graph.inside(staged):
                ys += self._call(block)
        are_batched = [a.is_batched or b.is_batched for a, b in zip(*(ys for _, ys in arms))]
        finished = []
        for staged, ys in arms:
            with self.graph.inside(staged):
                finished.append((staged, [contents(y) for y in self._fitted(ys, are_batched)]))
        results = self.graph.if_(value_of(condition.tensor), *finished)
        return list(map(Items, map(wrap, results), are_batched))

    def _arm(self, mask: Tensor, block: Block) -> Sequence[Tensor]:
        """The results of a branch for the items within `mask`. It is skipped if there are none."""
        specs = [spec_of(y.type) for y in terminator(block).operands]
        if any(spec.dtype.item for spec in specs):
            raise Unbatchable
        return control.cond(
            mask.any(),
            lambda: self._stacked(self._masked(mask, block)._call(block)),
            lambda: [zeros((self.count, *spec.shape), spec.dtype) for spec in specs],
        )

    def _while(self, op: scf.WhileOp) -> list[Items]:
        """The state of a loop is its condition, followed by what it carries."""
        test, body = op.before_region.block, op.after_region.block
        state = self._call(test, map(self.read, op.operands))

        def iteration(batcher: Batcher, carried: Sequence[Items]) -> list[Items]:
            return batcher._call(test, batcher._call(body, carried))

        # An iteration may batch more of the state, so it is staged until that reaches a fixed point.
        while not state[0].is_batched:
            are_batched = [x.is_batched for x in state]
            block = new_block([spec_of_tensor(x.tensor) for x in state[1:]])
            carried = list(map(Items, map(wrap, block.args), are_batched[1:]))
            try:
                with self.graph.inside(block):
                    following = iteration(self, carried)
                    needed = [a or b.is_batched for a, b in zip(are_batched, following)]
                    yielded = [contents(x) for x in self._fitted(following, needed)]
            except SharedStack as shared:
                needed = [
                    False,
                    *(x.is_batched or contents(x.tensor) is shared.stack for x in carried),
                ]
                if needed == are_batched:
                    raise
            if needed == are_batched:
                results = self.graph.while_([contents(x.tensor) for x in state], block, yielded)
                return list(map(Items, map(wrap, results), needed[1:]))
            block.drop_all_references()
            state = list(map(Items, self._fitted(state, needed), needed))
        return self._masked_while(state, iteration, (test, body))

    def _masked_while(
        self,
        state: Sequence[Items],
        iteration: Callable[["Batcher", Sequence[Items]], list[Items]],
        blocks: Sequence[Block],
    ) -> list[Items]:
        def step(state: Sequence[Tensor]) -> list[Tensor]:
            active, *carried = state
            inputs = self._imitating(active, list(map(Items, carried)))
            following = self._stacked(iteration(self._masked(active, *blocks), inputs))
            return [_select(active, new, old) for new, old in zip(following, state)]

        final = control.while_loop(lambda state: state[0].any(), step, self._stacked(state))
        return list(map(Items, final[1:]))
