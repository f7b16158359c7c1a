"""The pass `pyfront-desugar`."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import pyfront as py
from msir.lowering.rewriting import replace, terminator


class Desugar(ModulePass):
    """Rewrite `and`, `or`, chained comparisons, comprehensions and `assert` to simpler ops.

    Expects any `pyfront`. Leaves no `short_circuit`, `chain`, `comprehension`, `element` or
    `assert` op. A truth test of a `choose` moves into its branches, so that the operands of a
    condition such as `a or b` need not have the same type.

    Before:
        %r = pyfront.short_circuit "or" (%a) right { pyfront.yield(%b) }
    After:
        %t = pyfront.truth(%a)
        %r = pyfront.choose(%t) <logic = ["or"]>
               then { pyfront.yield(%a) } else { pyfront.yield(%b) }
    """

    name = "pyfront-desugar"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in reversed(list(op.walk())):
            match inner:
                case py.ShortCircuit():
                    right = _detach_region(inner, 0)
                    _substitute(
                        inner,
                        _short_circuit(inner, inner.label, inner.operands[0], right, marked=True),
                    )
                case py.Chain():
                    blocks = [_detach_region(inner, number) for number in range(len(inner.regions))]
                    _substitute(
                        inner, _chain(inner, inner.operands[0], inner.option("operators"), blocks)
                    )
                case py.Comprehension():
                    _substitute(inner, _comprehension(inner))
                case py.Assert():
                    _substitute(inner, [_assertion(inner)])
        for inner in list(op.walk()):
            if isinstance(inner, py.Truth):
                _sink(inner)


def _detach_region(op: Operation, number: int) -> Block:
    return op.regions[number].detach_block(0)


def _substitute(op: Operation, ops: Sequence[Operation]) -> None:
    assert op.parent is not None
    op.parent.insert_ops_before(ops, op)
    replace(op, ops[-1].results)


def _unwrapped(block: Block) -> tuple[list[Operation], SSAValue]:
    """Detach the ops of a block, and return them with the value that the block yielded."""
    (value,) = terminator(block).operands
    block.erase_op(terminator(block))
    return [block.detach_op(op) for op in list(block.ops)], value


def _short_circuit(
    op: Operation, word: str, left: SSAValue, right: Block, marked: bool = False
) -> list[Operation]:
    truth = py.Truth.of(op.location, left)
    decided = Block([py.Yield.of(op.location, left)])
    blocks = [right, decided] if word == "and" else [decided, right]
    return [truth, py.Choose.of(op.location, truth.result, blocks=blocks, logic=[word] * marked)]


def _chain(
    op: Operation, left: SSAValue, symbols: Sequence[str], blocks: Sequence[Block]
) -> list[Operation]:
    ops, right = _unwrapped(blocks[0])
    ops.append(py.Binary.of(op.location, left, right, label=symbols[0]))
    if len(symbols) == 1:
        return ops
    rest = _chain(op, right, symbols[1:], blocks[1:])
    return ops + _short_circuit(
        op, "and", ops[-1].results[0], Block([*rest, py.Yield.of(op.location, rest[-1].results[0])])
    )


def _comprehension(op: py.Comprehension) -> list[Operation]:
    if op.label == "generator":
        return [_generator(op)]
    kind, body = op.label, _detach_region(op, 0)
    items = (
        py.Dict.of(op.location)
        if kind == "dict"
        else py.Collect.of(op.location, label="set" if kind == "set" else "list")
    )
    for element in [inner for inner in body.walk() if isinstance(inner, py.Element)]:
        _substitute(element, [py.Append.of(element.location, items.result, *element.operands)])
    body.add_op(py.Yield.of(op.location, items.result))
    scope = py.LocalScope.of(op.location, blocks=[body], locals=op.option("locals"))
    return [items, scope]


def _generator(op: py.Comprehension) -> Operation:
    function = op.parent_op()
    while function is not None and not isinstance(function, py.Function):
        function = function.parent_op()
    body = _detach_region(op, 0)
    inner = list(body.walk())
    if function is not None:
        # The expression may outlive the call, so the variables that it uses stay live on return.
        used = {part.label for part in inner if isinstance(part, py.Load | py.Store)}
        captured = sorted(used.union(function.option("captured")))
        function.attributes["captured"] = ArrayAttr(map(StringAttr, captured))
    for element in inner:
        if isinstance(element, py.Element):
            assert element.parent is not None
            suspension = py.Suspend.of(element.location, *element.operands)
            element.parent.insert_op_before(suspension, element)
            replace(element, [])
    unpacked = [part.label for part in inner if isinstance(part, py.For) and "$" in part.label]
    assert body.first_op is not None
    return py.Generator.of(
        op.location, *body.first_op.operands, blocks=[body], locals=op.option("locals") + unpacked
    )


def _assertion(op: py.Assert) -> Operation:
    ops, message = _unwrapped(op.blocks[0]) if op.blocks[0].first_op else ([], None)
    kind = py.Load.of(op.location, label="AssertionError")
    error = py.Call.of(op.location, kind.result, *([message] if message else []))
    return py.If.of(
        op.location,
        *op.operands,
        blocks=[Block(), Block([*ops, kind, error, py.Raise.of(op.location, error.result)])],
    )


def _sink(truth: py.Truth) -> None:
    """Push a truth test into the branches of the `pyfront.choose` that it tests."""
    choice = truth.operands[0].owner
    if not isinstance(choice, py.Choose) or not choice.result.has_one_use():
        return
    tested = choice.operands[0].owner
    for block, known in zip(choice.blocks, ("True", "False")):
        end = terminator(block)
        decided = isinstance(tested, py.Truth) and tested.operands[0] is end.operands[0]
        inner = (
            py.Constant.of(end.location, label=known)
            if decided
            else py.Truth.of(end.location, *end.operands)
        )
        block.insert_op_before(inner, end)
        end.operands = [inner.result]
        if isinstance(inner, py.Truth):
            _sink(inner)
    replace(truth, choice.results)
