"""`ge-bucket-reductions`"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import spec_of
from msir.dialects.symbolic import is_static
from msir.lowering.rewriting import before, inputs_of, operators, replace, value_of
from msir.runtime.tensor import wrap
from msir.runtime.tensor.dispatch import apply_all

Run = Sequence[ge.Operator]


@dataclass(frozen=True)
class BucketReductions(ModulePass):
    """Put reductions into buckets of about `bucket_bytes`, and start each as early as it can.

    Expects `ge` without a `ge.Gradient`. It takes each run of HcomAllReduce with a `fusion`, none of
    which needs another's result. Gradients come in the order of their weights, and are computed in
    the opposite order, so buckets are filled from the end of the run. That depends on nothing but
    the run, and so is the same in every process. No start moves above another collective.

    Before:
        func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
          %dx = ge.Exp(x = %x) : tensor<4xf32>
          %other = ge.Sin(x = %dx) : tensor<4xf32>
          %sum = ge.HcomAllReduce(x = %dx) {reduction = "sum", group = "g"} : tensor<4xf32>
          func.return %sum, %other : tensor<4xf32>, tensor<4xf32>
        }

    After, in outline:
          ge.HcomAllReduceStart(x = [%dx]) {reduction = "sum", group = "g", bucket = 0}
          ge.Sin(x = %dx) : tensor<4xf32>
          ge.HcomAllReduceDone()
    """

    name = "ge-bucket-reductions"

    bucket_bytes: int = 4 << 20

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        found = [*operators(op)]
        taken = (x.node().attrs["bucket"] for x in found if isinstance(x, ge.HcomAllReduceStart))
        numbers = count(max(taken, default=-1) + 1)
        for block in dict.fromkeys(x.parent for x in found if _may_fuse(x)):
            assert block is not None
            for run in [*_runs(block)]:
                _rewrite(run, [*zip(self._buckets(run), numbers)])

    def _buckets(self, run: Run) -> Iterator[Run]:
        for _, alike in groupby(reversed(run), _kind):
            bucket, size = list[ge.Operator](), 0
            for op in alike:
                bucket.append(op)
                size += spec_of(op.operands[0].type).nbytes
                if size >= self.bucket_bytes:
                    yield bucket
                    bucket, size = [], 0
            yield from [bucket] if bucket else []


def _may_fuse(op: Operation) -> bool:
    """A bucket uses MPI's own reductions, whose extremes may drop a NaN."""
    return (
        isinstance(op, ge.HcomAllReduce)
        and op.node().attrs["reduction"] not in ("min", "max")
        and op.node().attrs["fusion"] != 0
        and is_static(spec_of(op.operands[0].type).shape)
    )


def _kind(op: ge.Operator) -> tuple[object, ...]:
    attrs = op.node().attrs
    return attrs["group"], attrs["reduction"], spec_of(op.operands[0].type).dtype


def _may_communicate(op: Operation) -> bool:
    return any(isinstance(x, ge.Collective) or x.name == "func.call" for x in op.walk())


def _runs(block: Block) -> Iterator[Run]:
    """A run ends where something needs one of its results, or communicates."""
    run = dict[ge.Operator, None]()
    for op in block.ops:
        is_member = isinstance(op, ge.Operator) and _may_fuse(op)
        if run and (
            any(value.owner in run for value in inputs_of(op))
            or (not is_member and _may_communicate(op))
            or op is block.last_op
        ):
            yield [*run]
            run = {}
        if is_member and isinstance(op, ge.Operator):
            run[op] = None


def _rewrite(run: Run, buckets: Sequence[tuple[Run, int]]) -> None:
    block = run[0].parent
    assert block is not None
    order = {op: at for at, op in enumerate(block.ops)}
    floor = run[0].prev_op
    while floor is not None and not _may_communicate(floor):
        floor = floor.prev_op
    earliest = -1 if floor is None else order[floor]
    statements = [*order]
    for bucket, number in buckets:
        xs = [op.operands[0] for op in bucket]
        owners = (x.owner for x in xs if isinstance(x.owner, Operation))
        earliest = max([earliest, *(order.get(op, -1) for op in owners)])
        attrs = {name: bucket[0].node().attrs[name] for name in ("reduction", "group")}
        with before(statements[earliest + 1]) as graph, graph.at(bucket[0].location):
            apply_all(ge.HcomAllReduceStart, tuple(map(wrap, xs)), bucket=number, **attrs)
    anchor = statements[order[run[-1]] + 1]
    for bucket, number in buckets:
        specs = [spec_of(op.result_types[0]) for op in bucket]
        with before(anchor) as graph, graph.at(bucket[0].location):
            ys = apply_all(
                ge.HcomAllReduceDone,
                group=bucket[0].node().attrs["group"],
                bucket=number,
                shapes=tuple(spec.shape for spec in specs),
                dtype=specs[0].dtype,
            )
            values = [*map(value_of, ys)]
        for op, value in zip(bucket, values):
            replace(op, [value])
