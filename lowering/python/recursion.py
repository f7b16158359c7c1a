"""Recursion under a variable condition, which becomes a `func.func` that calls itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Block, Region, SSAValue

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import tensor_type
from msir.lowering.python import control
from msir.lowering.python import sketch as sk
from msir.lowering.python.evaluator import run_function
from msir.lowering.python.journal import Trial
from msir.lowering.python.machine import Machine
from msir.lowering.python.sketch import NOTHING, Mismatch, Sketch, Sketcher
from msir.lowering.python.values import DEAD, Closure, Unreachable, reachable, same
from msir.lowering.rewriting import inputs_of
from msir.runtime.tensor import Tensor, spec_of_tensor
from msir.runtime.tensor.graph import new_block

_MOST_ROUNDS = 24


@dataclass
class _Outline:
    """A function whose signature is being found. Until its result is known, calls lead nowhere."""

    closure: Closure
    name: str
    arguments: Sketch
    trial: Trial
    result: Sketch = NOTHING
    settled: bool = True


def call(machine: Machine, closure: Closure, arguments: dict[str, Any]) -> Any:
    """Inline a call, unless a run-time value decides how deep it goes."""
    given = tuple(arguments.values())
    outline = next(
        (outline for outline in machine.outlines if same(outline.closure, closure)), None
    )
    if outline is not None:
        return _call_again(machine, outline, given)
    active = next(
        (frame for frame in reversed(machine.frames) if same(frame.closure, closure)), None
    )
    if active is not None and active.conditions < machine.conditions:
        trial = Trial()
        sketch = Sketcher(machine, trial, identifies=False)
        try:
            pattern = sk.merge(sketch(tuple(active.arguments.values())), sketch(given))
        except Mismatch:
            # The arguments change their structure, so their structure may end the recursion.
            return run_function(machine, closure, arguments)
        outline = _Outline(
            closure,
            f"{closure.op.label.strip('<>')}.{trial.start - machine.started}",
            pattern,
            trial,
        )
        _define(machine, outline, list(arguments))
        return _emit_call(machine, outline, sketch(given))
    return run_function(machine, closure, arguments)


def _widened(outline: _Outline, what: str, known: Sketch, new: Sketch) -> Sketch:
    try:
        merged = sk.merge(known, new)
    except Mismatch as mismatch:
        message = f"{what} of '{outline.closure.op.label}' is {mismatch.sides[0]} at one depth of a variable recursion, and {mismatch.sides[1]} at another"
        raise refusal(mismatch.error(message)) from None
    outline.settled &= merged.equals(known)
    return merged


def _call_again(machine: Machine, outline: _Outline, given: tuple[Any, ...]) -> Any:
    sketch = Sketcher(machine, Trial(outline.trial.start), identifies=False)(given)

    outline.arguments = _widened(outline, "an argument", outline.arguments, sketch)
    if not outline.settled:
        raise Unreachable
    return _emit_call(machine, outline, sketch)


def _emit_call(machine: Machine, outline: _Outline, sketch: Sketch) -> Any:
    given = list(sk.match(outline.arguments, sketch))
    operands = [machine.operand(held) for _, held in given if held is not None]
    op = machine.insert(
        func.CallOp(
            outline.name, operands, [tensor_type(spec) for spec in sk.specs(outline.result)]
        )
    )
    if outline.result.value is DEAD:
        raise Unreachable
    made: list[Any] = []
    value = sk.build(machine, outline.result, iter(op.results), made)
    machine.own(*made)
    for joined, source in product(made, [*made, *reachable([sketch.value])]):
        if (
            isinstance(source, Tensor)
            and isinstance(joined, Tensor)
            and spec_of_tensor(source) == spec_of_tensor(joined)
        ):
            machine.aliases.link(joined, source, tracked=False)
    return machine.usable(value)


def _define(machine: Machine, outline: _Outline, names: Sequence[str]) -> None:
    machine.outlines.append(outline)
    defined = len(machine.functions)
    try:
        for _ in range(_MOST_ROUNDS):
            del machine.functions[defined:]
            block = new_block(sk.specs(outline.arguments))
            if _attempt(machine, outline, names, block):
                types = block.arg_types, [tensor_type(spec) for spec in sk.specs(outline.result)]
                machine.functions.append(func.FuncOp(outline.name, types, Region(block), "private"))
                machine.functions[-1].location = outline.closure.op.location
                return
            block.drop_all_references()
    finally:
        machine.outlines.pop()
    raise refusal(
        TypeError(
            f"'{outline.closure.op.label}' takes or gives a new form of value at every depth of a variable recursion"
        )
    )


def _attempt(machine: Machine, outline: _Outline, names: Sequence[str], block: Block) -> bool:
    outline.settled = True
    made: list[Any] = []
    values = sk.build(machine, outline.arguments, iter(block.args), made)
    machine.own(*made)
    with control.conditional(machine, block) as arm:
        arm.value = run_function(machine, outline.closure, dict(zip(names, values)))
    if arm.trial.changes.keys() - {id(machine.trips)} and not arm.raised:
        raise refusal(
            TypeError(
                f"'{outline.closure.op.label}' recurses under a variable condition, so it cannot change its arguments or anything outside"
            ),
            "pass the state in, and return the new one",
        )
    sketch = (
        NOTHING
        if arm.raised
        else Sketcher(machine, Trial(outline.trial.start), identifies=False)(arm.value)
    )
    outline.result = _widened(outline, "the result", outline.result, sketch)
    with machine.inside(block):
        machine.insert(
            func.ReturnOp(
                *(
                    machine.operand(held)
                    for _, held in sk.match(outline.result, sketch)
                    if held is not None
                )
            )
        )
    return outline.settled


def close(functions: Sequence[func.FuncOp]) -> None:
    """Give each function, as further arguments, the values that it uses from where it was made."""
    calls = [op for function in functions for op in function.walk() if isinstance(op, func.CallOp)]
    lifted: dict[func.FuncOp, dict[SSAValue, SSAValue]] = {function: {} for function in functions}
    while open_ones := [
        (function, free) for function in functions if calls and (free := inputs_of(function))
    ]:
        for function, free in open_ones:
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
