"""The passes of a `jit` function that is called inside another graph.

Evaluation brackets the function's operators with two markers. Once their uses are known, they are
outlined into a module of their own, transformed there, and put back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, takewhile
from typing import Any, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.rewriter import Rewriter

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.locations import located
from msir.dialects.signature import entry_function, functions
from msir.dialects.symbolic import Origin, symbol
from msir.lowering.python.state import EvaluatorState
from msir.runtime.tensor.graph import Graph

Transformation = Callable[[ModuleOp], object]
Part = TypeVar("Part")

_enclosing: ContextVar[tuple[object, ...]] = ContextVar("passes", default=())


@irdl_op_definition
class _End(IRDLOperation):
    name = "pyfront.end_of_passes"


@irdl_op_definition
class _Begin(IRDLOperation):
    name = "pyfront.begin_passes"

    def cover(self, end: _End, transform: Transformation) -> None:
        self.end, self.transform = end, transform


@contextmanager
def covered_by(passes: Sequence[object]) -> Iterator[None]:
    """Say that `passes` will run on all that is built meanwhile, so they must not run twice."""
    token = _enclosing.set((*_enclosing.get(), *passes))
    try:
        yield
    finally:
        _enclosing.reset(token)


def call_with_passes(
    graph: Graph,
    passes: Sequence[Part],
    transform: Callable[[Sequence[Part], Sequence[Any]], Transformation],
    call: Callable[[], Any],
) -> Any:
    """Make `call` in `graph`, and later run `passes` on its operators.

    `transform` gives what runs them, from them and from those of the enclosing functions.
    """
    if not (passes := [each for each in passes if each not in _enclosing.get()]):
        return call()
    transformation = transform(passes, _enclosing.get())
    if not isinstance(graph, EvaluatorState):
        raise refusal(NotImplementedError("jit(passes=...) cannot be applied inside a pass"))
    # A pass that was written for static shapes gets them.
    for name in graph.symbols.named(Origin.ARGUMENT):
        graph.symbols.value(graph.symbols.resolved(symbol(name)))
    begin = graph.insert(_Begin())
    try:
        with covered_by(passes):
            return call()
    finally:
        begin.cover(graph.insert(_End()), transformation)


def apply_local_passes(module: ModuleOp) -> None:
    """Run the passes of each bracketed call, innermost first, and erase the markers."""
    serials = count()
    for function in functions(module)[::-1]:
        for begin in [op for op in function.walk() if isinstance(op, _Begin)][::-1]:
            with located(begin.location):
                _apply(begin, module, f"local{next(serials)}.")


def _is_constant(op: Operation | Block) -> bool:
    return isinstance(op, ge.Const) or (
        isinstance(op, ge.BroadcastTo) and all(_is_constant(x.owner) for x in op.operands)
    )


def _apply(begin: _Begin, module: ModuleOp, prefix: str) -> None:
    block = begin.parent
    assert block is not None
    # Constants stay, since later operators share them, and need some of them to be constants.
    ops = list(takewhile(lambda op: op is not begin.end, _after(begin)))
    for constant in filter(_is_constant, ops):
        block.insert_op_before(block.detach_op(constant), begin)
    ops = [op for op in ops if not _is_constant(op)]
    inside = {inner for op in ops for inner in op.walk()}
    outputs = [
        result
        for op in ops
        for result in op.results
        if any(use.operation not in inside for use in result.uses)
    ]
    main, inputs = _outlined(ops, inside, outputs)
    main.location, signature = begin.location, main.function_type
    local = ModuleOp([main, *_callees(main, module)])
    begin.transform(local)
    main = entry_function(local)
    if main.function_type != signature:
        raise refusal(
            TypeError("the passes of a function that another graph calls must keep its types"),
            "give them to the outermost jit",
        )
    _rename_functions(local, prefix)
    module.body.block.add_ops(
        [local.body.block.detach_op(f) for f in functions(local) if f is not main]
    )
    values: dict[SSAValue, SSAValue] = dict(zip(main.args, inputs))
    *body, returned = main.body.ops
    block.insert_ops_before([op.clone(values) for op in body], begin)
    for output, value in zip(outputs, returned.operands):
        output.replace_all_uses_with(values[value])
    for op in (begin.end, *ops[::-1], begin):
        block.erase_op(op)


def _after(op: Operation) -> Iterator[Operation]:
    while op.next_op is not None:
        op = op.next_op
        yield op


def _outlined(
    ops: Sequence[Operation], inside: set[Operation], outputs: Sequence[SSAValue]
) -> tuple[func.FuncOp, list[SSAValue]]:
    """A copy of `ops` as a function, and the values that it takes."""
    body, inputs = Block(), list[SSAValue]()
    values: dict[SSAValue, SSAValue] = {}

    def bring_in(value: SSAValue) -> None:
        owner = value.owner
        if (
            value in values
            or (owner if isinstance(owner, Operation) else owner.parent_op()) in inside
        ):
            return
        if isinstance(owner, Operation) and _is_constant(owner):
            for operand in owner.operands:
                bring_in(operand)
            body.add_op(owner.clone(values))
        else:
            values[value] = body.insert_arg(value.type, len(inputs))
            inputs.append(value)

    for op in ops:
        for value in (operand for inner in op.walk() for operand in inner.operands):
            bring_in(value)
        body.add_op(op.clone(values))
    body.add_op(func.ReturnOp(*(values[output] for output in outputs)))
    types = body.arg_types, [output.type for output in outputs]
    return func.FuncOp("main", types, Region(body)), inputs


def _callees(caller: func.FuncOp, module: ModuleOp) -> list[func.FuncOp]:
    """Copies of the functions that `caller` reaches."""
    by_name = {function.sym_name.data: function for function in functions(module)}
    reached, pending = list[func.FuncOp](), [caller]
    while pending:
        for op in list(pending.pop().walk()):
            if isinstance(op, _Begin | _End):
                # This is a recursive call of the function at hand, which its passes will cover.
                Rewriter.erase_op(op)
            elif isinstance(op, func.CallOp) and (
                callee := by_name.pop(op.callee.string_value(), None)
            ):
                reached.append(callee.clone())
                pending.append(reached[-1])
    return reached


def _rename_functions(module: ModuleOp, prefix: str) -> None:
    for op in module.walk():
        if isinstance(op, func.FuncOp):
            op.sym_name = StringAttr(prefix + op.sym_name.data)
        elif isinstance(op, func.CallOp):
            op.callee = SymbolRefAttr(prefix + op.callee.string_value())
