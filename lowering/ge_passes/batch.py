"""`ge-batch`: turns the body of a map, written for one item, into operators on all the items."""

from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import spec_of
from msir.dialects.flags import is_flag
from msir.dialects.symbolic import ceil_div, estimate
from msir.dialects.symbols import settle
from msir.lowering.ge_passes.batcher import Batcher, Values, in_a_loop
from msir.lowering.rewriting import before, inputs_of, operators, replace, tensor_of, value_of
from msir.runtime.functions.arithmetic import minimum
from msir.runtime.functions.creation import iota
from msir.runtime.operators.items import Items, Unbatchable, chunk_size, filled, unfilled
from msir.runtime.tensor import Tensor, control, rules
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.graph import Graph, new_block


class Batch(ModulePass):
    """Replace each map, from `ge.MapBegin` to `ge.MapEnd`, by operators on whole batches.

    Expects `ge` without a bare `?`, and no `ge.Gradient` within a map. What all items share is
    computed once. A branch that differs between items becomes a select, and such a loop runs masked.
    An operator without a batching rule runs in a loop over the items, and so does a whole body that
    prints or calls a function. Items whose intermediate values would take too much memory run in
    chunks. The result has the same gradients as the map.

    Before:

        func.func @main(%xs: tensor<8x2xf32>) -> tensor<8x2xf32> {
          %index, %x = ge.MapBegin(x = [%xs]) {count = 8} : tensor<i64>, tensor<2xf32>
          %y = ge.Sin(x = %x) : tensor<2xf32>
          %ys = ge.MapEnd(index = %index, y = [%y]) {count = 8} : tensor<8x2xf32>
          func.return %ys : tensor<8x2xf32>
        }

    After:

        func.func @main(%xs: tensor<8x2xf32>) -> tensor<8x2xf32> {
          %ys = ge.Sin(x = %xs) : tensor<8x2xf32>
          func.return %ys : tensor<8x2xf32>
        }
    """

    name = "ge-batch"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # An inner map ends before an outer one.
        ends = [inner for inner in operators(op) if isinstance(inner, ge.MapEnd)]
        for end in ends:
            batch(end)
        if ends:
            settle(op)


def batch(end: ge.MapEnd) -> None:
    """Replace a map that holds no other."""
    with before(end) as graph:
        begin, body = _opening(end)
        count, ys = begin.node().attrs["count"], end.operands[1:]
        batches = [iota(count), *map(tensor_of, begin.operands)]
        varying: dict[SSAValue, Items] = dict(zip(begin.results, map(Items, batches)))
        # The attempt has a block of its own, so that a failure leaves nothing behind.
        attempt = new_block()
        try:
            with graph.inside(attempt):
                if _has_ordered_effects(body) or not _is_on_tensors(body):
                    raise Unbatchable
                stacked = _in_chunks(graph, body, varying, ys, count)
                results = list(map(value_of, stacked))
        except Unbatchable:
            attempt.drop_all_references()
            results = list(map(value_of, in_a_loop(graph, body, varying, ys, count)))
        else:
            for op in list(attempt.ops):
                op.detach()
                graph.insert(op, op.location)
        replace(end, results)
        _erase([begin, *body])


def _in_chunks(
    graph: Graph, body: Sequence[Operation], varying: dict[SSAValue, Items], ys: Values, count: int
) -> Sequence[Tensor]:
    """The stacked `ys`, from as many items at a time as keep the intermediate values in bounds."""

    def together(known: dict[SSAValue, Items], size: int) -> list[Tensor]:
        batcher = Batcher(graph, size, known)
        batcher.run(body)
        return [batcher.read(y).stacked(size) for y in ys]

    largest = _largest_intermediate(body, varying)
    size = chunk_size(estimate(count), largest)
    # A batch of the inputs and of the results is in memory in any case.
    if size == estimate(count) or largest <= sum(map(_bytes, (*varying, *ys))):
        return together(varying, count)

    def step(state: Sequence[Tensor]) -> list[Tensor]:
        start, *results = state
        places = (start + iota(size)).reshape(size, 1)
        # The last chunk is filled with copies of the last item, whose results are cut off.
        rows = minimum(places, count - 1)
        known = {x: Items(apply(ge.GatherNd, items.tensor, rows)) for x, items in varying.items()}
        parts = together(known, size)
        return [start + size, *(filled(y, places, part) for y, part in zip(results, parts))]

    empty = [unfilled(ceil_div(count, size) * size, spec_of(y.type)) for y in ys]
    results = control.while_loop(lambda state: state[0] < count, step, [Tensor(0), *empty])
    return [y[:count] for y in results[1:]]


def _bytes(value: SSAValue) -> int:
    spec = spec_of(value.type)
    return 0 if spec.dtype.item else estimate(spec.nbytes)


def _largest_intermediate(body: Sequence[Operation], inputs: Iterable[SSAValue]) -> int:
    """The bytes of the largest value that each item may need of its own."""
    varying, largest = set(inputs), 0
    for op in body:
        if varying.intersection(inputs_of(op)):
            varying.update(op.results)
            stored = (
                y
                for inner in op.walk()
                if not isinstance(inner, ge.BroadcastTo | ge.Windows) and not is_flag(inner)
                for y in inner.results
            )
            largest = max([largest, *map(_bytes, stored)])
    return largest


def _opening(end: ge.MapEnd) -> tuple[ge.MapBegin, list[Operation]]:
    """The MapBegin of `end`, and the ops between the two."""
    begin = end.operands[0].owner
    if (
        not isinstance(begin, ge.MapBegin)
        or begin.parent is not end.parent
        or end.operands[0] is not begin.results[0]
        or begin.node().attrs["count"] != end.node().attrs["count"]
    ):
        raise refusal(ValueError("MapEnd needs 'index' from a MapBegin of its block and count"))
    body, op = [], begin.next_op
    while op is not None and op is not end:
        body.append(op)
        op = op.next_op
    if any(isinstance(op, ge.Gradient) for op in _walk(body)):
        raise refusal(
            ValueError("a map cannot be batched around a Gradient"), "run ge-differentiate"
        )
    return begin, body


def _walk(ops: Iterable[Operation]) -> Iterable[Operation]:
    return (inner for op in ops for inner in op.walk())


def _has_ordered_effects(body: Sequence[Operation]) -> bool:
    """Whether the body must run once for each item, even on values that they all share."""
    return any(
        isinstance(op, ge.Print | ge.Collective | ge.BindExtent | func.CallOp)
        or type(op) in rules.stateful
        for op in _walk(body)
    )


def _is_on_tensors(body: Sequence[Operation]) -> bool:
    values = (x for op in _walk(body) for x in (*op.operands, *op.results))
    return all(isinstance(x.type, TensorType) or is_flag(x.owner) for x in values)


def _erase(ops: Sequence[Operation]) -> None:
    """Erase a map's ops, except those that later ops share, such as constants."""
    for op in reversed(ops):
        if not any(result.uses for result in op.results):
            op.detach()
            op.erase()
        elif isinstance(op, ge.MapBegin):
            raise refusal(ValueError("a value of one item is used after its MapEnd"))
