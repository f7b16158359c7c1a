"""The pass `convert-pyfront-to-ge`, with the Program that it takes and the Interface it gives."""

import ast
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, Self

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp
from xdsl.ir import BlockArgument, Region, SSAValue
from xdsl.parser import Parser
from xdsl.passes import ModulePass

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import is_refusal, refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, spec_of, tensor_type
from msir.dialects.locations import located
from msir.dialects.signature import Slot, marks
from msir.dialects.symbolic import is_static
from msir.dialects.symbolic.syntax import SymbolsAttr
from msir.dialects.symbols import SYMBOLS, settle
from msir.dialects.text import new_context
from msir.lowering.compiling import compiling
from msir.lowering.python import control, effects, generators, recursion, sandbox, strict
from msir.lowering.python.arguments import Pattern, SymbolicArguments
from msir.lowering.python.calls import Evaluator
from msir.lowering.python.effects import Effect
from msir.lowering.python.environment import Weight
from msir.lowering.python.guards import Guards
from msir.lowering.python.journal import Attribute, Change
from msir.lowering.python.local_passes import apply_local_passes
from msir.lowering.python.origins import is_user_function
from msir.lowering.python.results import Builder, Results
from msir.lowering.python.source import find_source
from msir.lowering.python.specialising import Uses, with_fewest_pinned
from msir.lowering.python.speculation import NeedsConstant, refusals_need_constants
from msir.lowering.python.state import Mode
from msir.lowering.python.translator import translate_function
from msir.lowering.python.values import (
    Closure,
    Template,
    Unreachable,
)
from msir.runtime.parameter import Parameter
from msir.runtime.tensor import Tensor, spec_of_tensor, storage_of, wrap
from msir.runtime.tensor.graph import building
from msir.runtime.tensor.placeholder import SymbolicAxis


@dataclass
class Interface:
    """What the driver needs in order to call the graph that a Program was compiled to."""

    guards: Guards
    weights: Sequence[Weight]
    result: Builder
    updates: Sequence[tuple[Builder, int]]
    """Tensors that the graph writes, each with the position of its new contents in the results."""
    effects: Sequence[Effect]
    """The graph's writes to containers and attributes."""
    carried: Sequence[tuple[int, Callable[[], Tensor]]]
    """Positions in `weights` that each call fills from the state that the last one left."""
    exceptions: Sequence[BaseException]
    possible_aliases: Sequence[Any]
    """Captured mutable objects, assumed not to alias any argument. Each call must check this."""
    compares_identity: bool


@dataclass
class Program:
    """A live function and its arguments: the Python objects that a `pyfront` module refers to."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    strict: bool = False
    interface: Interface | None = None
    patterns: Sequence[Pattern] = ()
    """The symbolic axes of each input, if there are any."""
    grows: bool = False
    """Whether state that the function replaces with a Tensor of another shape may be symbolic."""

    @property
    def source_function(self) -> FunctionType | None:
        function = getattr(self.function, "__func__", self.function)
        return (
            function if isinstance(function, FunctionType) and is_user_function(function) else None
        )

    def to_pyfront(self, spell_imports: bool = False) -> ModuleOp:
        function: Any = self.source_function
        block = translate_function(find_source(function)) if function else None
        ops = [block.detach_op(op) for op in list(block.ops)] if block else []
        location = ops[-1].location if ops else UNKNOWN_LOC
        loaded = dict.fromkeys(
            op.label for root in ops for op in root.walk() if isinstance(op, py.Load)
        )
        known = function.__globals__ if function and spell_imports else {}
        imports = [
            f"{name}={found}"
            for name in loaded
            if name in known and (found := sandbox.spelling(known[name]))
        ]
        arguments = [
            str(tensor_type(spec_of_tensor(value)))
            if isinstance(value, Tensor)
            else _literal_text(value)
            for value in self.args
        ]
        name = (
            function.__code__.co_name
            if function
            else getattr(self.function, "__name__", type(self.function).__name__)
        )
        entry = LiveEntry.of(location, label=name, arguments=arguments, imports=imports)
        entry.program = self
        module = ModuleOp([*ops, entry])
        module.location = location
        return module


class LiveEntry(py.Entry):
    """A `pyfront.entry` that carries the live Program from which its module was translated.

    It prints as a plain entry. Parsed text therefore has no Program, and runs in the sandbox.
    """

    program: Program

    def clone_without_regions(self, *args: Any, **kwargs: Any) -> Self:
        clone = super().clone_without_regions(*args, **kwargs)
        clone.program = self.program
        return clone


def program_of(module: ModuleOp) -> Program | None:
    return next((op.program for op in module.ops if isinstance(op, LiveEntry)), None)


def is_strict(module: ModuleOp) -> bool:
    program = program_of(module)
    return program is not None and program.strict


def _literal_text(value: Any) -> str:
    return (
        repr(value) if isinstance(value, bool | int | float | str | None) else type(value).__name__
    )


def parse_argument(text: str) -> Any:
    """Parse a type such as `tensor<2x3xf32>` into a Tensor of zeros, or else a Python literal.

    A type with a `?` gives a placeholder.
    """
    try:
        if not text.lstrip().startswith("tensor<"):
            return ast.literal_eval(text)
        parser = Parser(new_context(), text)
        shape, dtype = spec_of(parser.parse_type())
        if UNKNOWN_EXTENT in shape and is_static(shape):
            return Tensor(shape=shape, dtype=dtype)
        return wrap(np.broadcast_to(np.zeros((), dtype.numpy), shape))
    except Exception:
        raise ValueError(
            f"an argument must be a type such as tensor<2x3xf32>, or a Python literal, got {text!r}"
        ) from None


def parsed_program(
    function: Callable[..., Any], arguments: Sequence[str], strict: bool = False
) -> Program:
    """A call on arguments that are given as text. Each `?` is a symbol."""
    values = tuple(map(parse_argument, arguments))
    shapes = (value.shape for value in values if isinstance(value, Tensor))
    patterns = [[SymbolicAxis() if n < 0 else None for n in shape] for shape in shapes]
    return Program(function, values, strict=strict, patterns=patterns)


@dataclass(frozen=True)
class ConvertPyfrontToGe(ModulePass):
    """Partially evaluate the entry function, and leave the residual program as `@main`.

    Expects a `pyfront.entry`, after `pyfront-desugar` and `pyfront-lower-jumps`. A module with no
    entry is left unchanged. Leaves only `func`, `scf` and `ge` ops, and sets the Interface of the
    entry's live Program, if it has one.

    Before, for `x * (k + 1)`:
        %sum = pyfront.binary "+" (%k, %one)
        %product = pyfront.binary "*" (%x, %sum)
        ...
        pyfront.entry "scale" <arguments = ["tensor<2xf32>", "2"]>
    After:
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %sum = ge.Const() {value = dense<3.0> : tensor<f32>} : tensor<f32>
          %product = ge.Mul(x1 = %x, x2 = %sum) : tensor<2xf32>
          func.return %product : tensor<2xf32>
        }
    """

    name = "convert-pyfront-to-ge"

    strict: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        entry = next((inner for inner in op.ops if isinstance(inner, py.Entry)), None)
        if entry is None:
            return
        with located(entry.location), compiling():
            program = program_of(op)
            mode = Mode(self.strict or is_strict(op), restricted=program is None)
            program = program or _from_text(op, entry)
            mode = replace(mode, grows=program.grows)
            functions = _convert(op, program, mode)
        op.body.block.drop_all_references()
        op.body.detach_block(0)
        op.body.add_block(ModuleOp(functions).body.detach_block(0))
        settle(op)
        apply_local_passes(op)


def _from_text(module: ModuleOp, entry: py.Entry) -> Program:
    namespace = sandbox.namespace(entry.option("imports"))
    for op in module.ops:
        if isinstance(op, py.Function):
            constants = [
                value.owner.value for value in op.operands if isinstance(value.owner, py.Constant)
            ]
            if (
                len(constants) < len(op.operands)
                or ... in constants
                and len(entry.option("arguments")) < len(op.option("parameters"))
            ):
                sandbox.forbid(f"the default values of '{op.label}'")
            namespace[op.label] = Closure(op, constants, {}, namespace)
    if not isinstance(namespace.get(entry.label), Closure):
        sandbox.forbid(f"'{entry.label}', which it does not define")
    return parsed_program(namespace[entry.label], entry.option("arguments"))


_MAX_ATTEMPTS = 16


class _Retry(Exception):
    """Restart the evaluation in another mode."""

    def __init__(self, mode: Mode) -> None:
        self.mode = mode


def _convert(module: ModuleOp, program: Program, mode: Mode) -> list[func.FuncOp]:
    source = program.source_function
    defined = [op for op in module.ops if isinstance(op, py.Function)]
    definitions = {source.__code__: defined[-1]} if source and defined else {}
    uses = Uses()

    def new_state(mode: Mode) -> Evaluator:
        nonlocal uses
        state = Evaluator(mode, definitions)
        uses = state.uses
        return state

    return with_fewest_pinned(
        lambda pinned: _converge(module, program, replace(mode, pinned=pinned), new_state),
        lambda: uses,
    )


def _converge(
    module: ModuleOp, program: Program, mode: Mode, new_state: Callable[[Mode], Evaluator]
) -> list[func.FuncOp]:
    """Evaluate the program until its mode needs no further change."""
    for _ in range(_MAX_ATTEMPTS):
        state = new_state(mode)
        try:
            # A context of its own keeps the program's context variables from leaking.
            return copy_context().run(_attempt, state, module, program)
        except _Retry as retry:
            mode = retry.mode
        except Exception as error:
            if state.conflicts():
                mode = _in_place(state)
            elif isinstance(error, NeedsConstant):
                # Code after a rolled loop needs a number that the loop computes, so unroll instead.
                mode = replace(mode, rolls_loops=False)
            elif mode.grows and mode.carried and state.uses.suspects():
                raise
            elif mode.carried and is_refusal(error):
                # The program needs the carried state as a constant.
                mode = replace(mode, carried={}, carries=False)
            else:
                raise
    raise refusal(
        RuntimeError(
            f"the function was evaluated {_MAX_ATTEMPTS} times, and wrote to new outside objects each time"
        )
    )


def _in_place(state: Evaluator) -> Mode:
    return replace(state.mode, in_place={**state.mode.in_place, **state.conflicts()})


def _attempt(state: Evaluator, module: ModuleOp, program: Program) -> list[func.FuncOp]:
    with (
        building(state),
        state.at(module.location),
        state.monitor.installed(),
        refusals_need_constants(lambda: state.has_rolled),
    ):
        return _evaluate(state, program)


def _evaluate(state: Evaluator, program: Program) -> list[func.FuncOp]:
    entry, captured = state.entry, state.captured
    function = captured.capture(
        program.function, getattr(program.function, "__name__", "the function")
    )

    inputs: list[Slot] = []
    patterns = iter(program.patterns)

    def new_input(spec: Spec) -> SSAValue:
        # Capturing an argument may have added a weight already, and inputs come first.
        inputs.append(Slot(state.with_symbols(spec, next(patterns, None))))
        return entry.insert_arg(tensor_type(inputs[-1].spec), len(inputs) - 1)

    symbolic = SymbolicArguments(new_input, lambda value: captured.capture(value, "an argument"))
    args, kwargs = (
        symbolic(program.args),
        {name: symbolic(value) for name, value in program.kwargs.items()},
    )
    state.register(*symbolic.objects)
    state.arguments = symbolic.objects
    state.inputs = {id(value): position for position, value in enumerate(symbolic.objects)}
    state.check(strict.entry, function, args, kwargs)
    with state.journal.transaction() as transaction:
        value = _run(state, function, args, kwargs)
    changes = list(transaction.changes.values())
    _check_attempt(state, changes)
    for position, carried in enumerate(captured.carried, len(symbolic.objects)):
        state.inputs[id(carried.stand_in)] = position
    python_state = [
        (change, state.journal.snapshot(change.place))
        for change in changes
        if effects.is_python_state(change.place)
    ]
    with state.journal.transaction():
        for place, snapshot in changes:
            state.journal.write(place, snapshot)
        results = Results(state)
        result = results.builder(value)
        updates, updated = _updates(state, results, changes)
        replays = [effects.replay(state, results, *pair) for pair in python_state]
    weights = list(captured.weights.values())
    mutates = any(not isinstance(change.place, Attribute) for change, _ in python_state)
    aliasing_matters = state.compares_identity or any(
        isinstance(place, Tensor) and not isinstance(place, Parameter) for place, _ in changes
    )
    possible_aliases = [
        value
        for value in captured.mutables()
        if (aliasing_matters if isinstance(value, Tensor) else mutates or state.compares_identity)
    ]
    positions = {id(weight.tensor): at for at, weight in enumerate(weights)}
    program.interface = Interface(
        captured.guards,
        weights,
        result,
        updates,
        replays,
        [(positions[id(stand_in)], fetch) for stand_in, fetch in captured.carried],
        state.exceptions,
        possible_aliases,
        state.compares_identity,
    )
    state.insert(func.ReturnOp(*results.values))
    main = func.FuncOp(
        "main",
        (entry.arg_types, [value.type for value in results.values]),
        Region(entry),
        arg_attrs=marks([*inputs, *map(_slot, weights)]),
        res_attrs=marks(
            [updated.get(at) or Slot(spec_of(y.type)) for at, y in enumerate(results.values)]
        ),
    )
    main.location = state.location
    if state.symbols.facts.symbols or state.symbols.substitutions:
        main.attributes[SYMBOLS] = SymbolsAttr(state.symbols)
    functions = [main, *reversed(state.functions)]
    recursion.lift_free_values(functions)
    return functions


def _slot(weight: Weight) -> Slot:
    """Carried state with symbolic extents is an input, since its shape binds symbols."""
    spec = spec_of_tensor(weight.tensor)
    return Slot(spec, weight.name if is_static(spec.shape) else None)


def _run(state: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        result = state.call(function, *args, **kwargs)
        generators.finish(state, result)
        return result
    except Unreachable:
        return None
    except Exception as error:
        if is_refusal(error) or not any(isinstance(part, Template) for part in error.args):
            raise
        # The message contains run-time values, so the error can only be raised at run time.
        control.raise_at_run_time(state, error)
        return None


def _check_attempt(state: Evaluator, changes: Sequence[Change]) -> None:
    """Start again if evaluation has found that it must treat some captured state differently."""
    mode = state.mode
    if state.conflicts():
        raise _Retry(_in_place(state))
    if (
        mode.carries
        and (replaced := dict(effects.replaced_inputs(state, changes))).keys() - mode.carried.keys()
    ):
        raise _Retry(replace(mode, carried={**replaced, **mode.carried}))
    for name in state.changed_context():
        raise refusal(
            TypeError(f"the context variable '{name}' would be set once, at compile time"),
            "set it outside the compiled function, or reset it before returning",
        )


def _updates(
    state: Evaluator, results: Results, changes: Sequence[Change]
) -> tuple[list[tuple[Builder, int]], dict[int, Slot]]:
    """Return the Tensors that the graph writes, and which argument each such result updates."""
    captured, mode = state.captured, state.mode
    written = [place for place, _ in changes if isinstance(place, Tensor)]
    if newly := {tensor for tensor in written if tensor in captured.constants}:
        raise _Retry(replace(mode, written_captures={*mode.written_captures, *newly}))
    updates, slots = [], {}
    for tensor in written:
        position, spec = results.export_update(tensor), spec_of_tensor(tensor)
        updates.append((results.existing(tensor), position))
        if state.is_captured(tensor):
            captured.contents(tensor)
            if (weight := captured.weights.get(id(tensor))) and is_static(tensor.shape):
                slots[position] = Slot(spec, weight.name)
        elif isinstance(given := storage_of(tensor).contents, BlockArgument):
            slots[position] = Slot(spec, updates=given.index)
    return updates, slots
