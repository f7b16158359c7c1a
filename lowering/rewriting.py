"""Rewriting `ge` ops with functions on Tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.traits import Pure

from msir.dialects import ge
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.ge.unknowns import is_known
from msir.dialects.locations import located
from msir.runtime.tensor import Tensor, contents, dispatch, wrap
from msir.runtime.tensor.graph import Graph, building, current_graph

Rewrite = Callable[[ge.Node], Sequence[Tensor] | Tensor | None]
"""Maps a node of Tensors to the replacements for its results, or to None to keep the op."""


def tensor_of(value: SSAValue) -> Tensor:
    """Wrap an SSA value. A small constant becomes its array, so that operators on it fold."""
    small = (
        isinstance(value.owner, ge.Const) and spec_of(value.type).size <= dispatch.LARGEST_FOLDED
    )
    array = ge.constant_value(value) if small else None
    return wrap(value if array is None else array)


def value_of(tensor: Tensor) -> SSAValue:
    if (graph := current_graph()) is None:
        raise RuntimeError(
            "a Tensor has an SSA value only while a rewrite runs; elsewhere, use passes.apply"
        )
    return graph.operand(contents(tensor))


def result_specs(op: Operation) -> list[Spec]:
    return [spec_of(type) for type in op.result_types]


@contextmanager
def before(op: Operation, kind: type[Graph] = Graph) -> Iterator[Graph]:
    """Stage operators in front of `op`, at its location."""
    assert op.parent is not None
    graph = kind(op.parent, op, op.location)
    with building(graph), located(op.location):
        yield graph


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        if isinstance(value.owner, ge.Const) and _is_updated(result):
            # A Const must not feed a port that is updated in place.
            assert op.parent is not None
            copy = ge.Identity.create(
                operands=[value], result_types=[value.type], location=op.location
            )
            op.parent.insert_op_before(copy, op)
            value = copy.results[0]
        result.replace_all_uses_with(value)
    op.detach()
    op.erase()


def _is_updated(value: SSAValue) -> bool:
    users = (use.operation for use in value.uses)
    return any(
        port.name in user.in_place and value in values
        for user in users
        if isinstance(user, ge.Operator) and user.in_place
        for port, values in user.ports()
    )


def insert_clone(graph: Graph, op: Operation, mapping: dict[SSAValue, SSAValue]) -> Operation:
    """Stage a copy of `op` that reads the values in `mapping`, which gains its results."""
    copy = op.clone(mapping)
    for source, inner in zip(op.walk(), copy.walk()):
        inner.location = source.location
    return graph.insert(copy, op.location)


def is_pure(op: ge.Operator) -> bool:
    """Whether `op` is deterministic and has no side effects."""
    return op.has_trait(Pure)


def is_concrete(op: ge.Operator) -> bool:
    """Whether every extent is known, every dtype can be run, and every static input is a constant."""
    specs = [spec_of(value.type) for value in (*op.operands, *op.results)]
    return all(is_known(spec) and spec.dtype.storage for spec in specs) and (
        not any(port.static for port in op.inputs)
        or all(
            isinstance(x.owner, ge.Const | ge.Dims)
            for port, xs in op.ports()
            if port.static
            for x in xs
        )
    )


def rewrite(op: ge.Operator, rule: Rewrite, kind: type[Graph] = Graph) -> bool:
    """Replace `op` by what `rule` stages, and tell whether it did."""
    with before(op, kind):
        results = rule(op.node().map(tensor_of))
        if results is None:
            return False
        if isinstance(results, Tensor):
            results = [results]
        replace(op, [value_of(result) for result in results])
    return True


def operators(root: Operation | Block) -> list[ge.Operator]:
    return [op for op in root.walk() if isinstance(op, ge.Operator)]


def block_of(value: SSAValue) -> Block | None:
    if type(value) is OpResult:
        return value.op.parent
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def inputs_of(op: Operation) -> list[SSAValue]:
    """The operands of `op` and the values that its regions capture, without duplicates."""
    nested = list(op.walk())
    inside = {block for inner in nested for region in inner.regions for block in region.blocks}
    used = (value for inner in nested for value in inner.operands)
    return list(dict.fromkeys(value for value in used if block_of(value) not in inside))


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op
