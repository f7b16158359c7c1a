"""Outlining of recursion under a variable condition into a `func.func` that calls itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Block, Region, SSAValue

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import tensor_type
from msir.lowering.python import abstract, control
from msir.lowering.python.abstract import BOTTOM, Abstractor, AbstractValue, JoinError, Mixing
from msir.lowering.python.evaluator import run_function
from msir.lowering.python.journal import Transaction
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import DEAD, Closure, Unreachable, reachable, same
from msir.lowering.rewriting import inputs_of
from msir.runtime.tensor import Tensor, spec_of_tensor
from msir.runtime.tensor.graph import new_block

_MAX_ROUNDS = 24


@dataclass
class _OutlinedFunction:
    """A function whose signature is being inferred by fixed-point iteration.

    While its result is still BOTTOM, the code after a recursive call is unreachable.
    """

    closure: Closure
    name: str
    arguments: AbstractValue
    transaction: Transaction
    result: AbstractValue = BOTTOM
    converged: bool = True


def call(state: EvaluatorState, closure: Closure, arguments: dict[str, Any]) -> Any:
    """Inline a call, or outline it if a run-time value decides the depth of its recursion."""
    if closure.op.option("kind"):
        return run_function(state, closure, arguments)
    given = tuple(arguments.values())
    outline = next((outline for outline in state.outlines if same(outline.closure, closure)), None)
    if outline is not None:
        return _call_recursively(state, outline, given)
    active = next((frame for frame in reversed(state.frames) if same(frame.closure, closure)), None)
    if active is not None and active.conditions < state.conditions:
        transaction = Transaction()
        abstracted = Abstractor(state, transaction, identifies=False)
        try:
            pattern = abstract.join(abstracted(tuple(active.arguments.values())), abstracted(given))
        except JoinError:
            # The arguments differ in structure, so the recursion may end at compile time.
            return run_function(state, closure, arguments)
        outline = _OutlinedFunction(
            closure,
            f"{closure.op.label.strip('<>')}.{transaction.start - state.started}",
            pattern,
            transaction,
        )
        _define(state, outline, list(arguments))
        return _emit_call(state, outline, abstracted(given))
    return run_function(state, closure, arguments)


def _widen(
    outline: _OutlinedFunction, what: str, known: AbstractValue, new: AbstractValue, mixing: Mixing
) -> AbstractValue:
    try:
        merged = abstract.join(known, new, mixing)
    except JoinError as failure:
        message = f"{what} of '{outline.closure.op.label}' is {failure.sides[0]} at one depth of a variable recursion, and {failure.sides[1]} at another"
        raise refusal(failure.error(message)) from None
    outline.converged &= merged.equals(known)
    return merged


def _call_recursively(
    state: EvaluatorState, outline: _OutlinedFunction, given: tuple[Any, ...]
) -> Any:
    abstracted = Abstractor(state, Transaction(outline.transaction.start), identifies=False)(given)

    outline.arguments = _widen(
        outline, "an argument", outline.arguments, abstracted, control.mixing_of(state)
    )
    if not outline.converged:
        raise Unreachable
    return _emit_call(state, outline, abstracted)


def _emit_call(state: EvaluatorState, outline: _OutlinedFunction, abstracted: AbstractValue) -> Any:
    given = list(abstract.match(outline.arguments, abstracted))
    operands = [state.operand(held) for _, held in given if held is not None]
    op = state.insert(
        func.CallOp(
            outline.name, operands, [tensor_type(spec) for spec in abstract.specs(outline.result)]
        )
    )
    if outline.result.value is DEAD:
        raise Unreachable
    made: list[Any] = []
    value = abstract.build(state, outline.result, iter(op.results), made)
    state.register(*made)
    for joined, source in product(made, [*made, *reachable([abstracted.value])]):
        if (
            isinstance(source, Tensor)
            and isinstance(joined, Tensor)
            and spec_of_tensor(source) == spec_of_tensor(joined)
        ):
            state.aliases.link(joined, source, tracked=False)
    return state.require_valid(value)


def _define(state: EvaluatorState, outline: _OutlinedFunction, names: Sequence[str]) -> None:
    state.outlines.append(outline)
    defined = len(state.functions)
    try:
        for _ in range(_MAX_ROUNDS):
            del state.functions[defined:]
            block = new_block(abstract.specs(outline.arguments))
            if _attempt(state, outline, names, block):
                types = (
                    block.arg_types,
                    [tensor_type(spec) for spec in abstract.specs(outline.result)],
                )
                state.functions.append(func.FuncOp(outline.name, types, Region(block), "private"))
                state.functions[-1].location = outline.closure.op.location
                return
            block.drop_all_references()
    finally:
        state.outlines.pop()
    raise refusal(
        TypeError(
            f"'{outline.closure.op.label}' takes or gives a new form of value at every depth of a variable recursion"
        )
    )


def _attempt(
    state: EvaluatorState, outline: _OutlinedFunction, names: Sequence[str], block: Block
) -> bool:
    outline.converged = True
    made: list[Any] = []
    values = abstract.build(state, outline.arguments, iter(block.args), made)
    state.register(*made)
    with control.conditional(state, block) as arm:
        arm.value = run_function(state, outline.closure, dict(zip(names, values)))
    if arm.transaction.changes.keys() - {id(state.iterations)} and not arm.raised:
        raise refusal(
            TypeError(
                f"'{outline.closure.op.label}' recurses under a variable condition, so it cannot change its arguments or anything outside"
            ),
            "pass the state in, and return the new one",
        )
    abstracted = (
        BOTTOM
        if arm.raised
        else Abstractor(state, Transaction(outline.transaction.start), identifies=False)(arm.value)
    )
    outline.result = _widen(
        outline, "the result", outline.result, abstracted, control.mixing_of(state)
    )
    with state.inside(block):
        state.insert(
            func.ReturnOp(
                *(
                    state.operand(held)
                    for _, held in abstract.match(outline.result, abstracted)
                    if held is not None
                )
            )
        )
    return outline.converged


def lift_free_values(functions: Sequence[func.FuncOp]) -> None:
    """Lambda lifting: pass each value that a function uses from its caller as an argument."""
    calls = [op for function in functions for op in function.walk() if isinstance(op, func.CallOp)]
    lifted: dict[func.FuncOp, dict[SSAValue, SSAValue]] = {function: {} for function in functions}
    while unclosed := [
        (function, free) for function in functions if calls and (free := inputs_of(function))
    ]:
        for function, free in unclosed:
            block, known = function.body.block, lifted[function]
            for value in free:
                if value not in known and isinstance(value.owner, ge.Const):
                    assert block.first_op is not None
                    block.insert_op_before(constant := value.owner.clone(), block.first_op)
                    known[value] = constant.results[0]
                elif value not in known:
                    known[value] = block.insert_arg(value.type, len(block.args))
                    for op in calls:
                        if op.callee.string_value() == function.sym_name.data:
                            op.operands = [*op.operands, value]
            for user in function.walk():
                user.operands = [known.get(value, value) for value in user.operands]
            function.update_function_type()
