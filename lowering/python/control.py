"""Emission of `scf.if` and `scf.while` for conditions that are only known at run time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from types import MethodType
from typing import Any

from xdsl.ir import Block, Operation

from msir.dialects import ge
from msir.dialects.diagnostics import is_refusal, refusal, where_raised
from msir.dialects.locations import called_from, locate, location_at
from msir.dialects.symbolic import is_static
from msir.lowering.python import abstract, derived, strict
from msir.lowering.python.abstract import BOTTOM, Abstractor, AbstractValue, JoinError, Mixing
from msir.lowering.python.aliases import ITERATION_STRIDE
from msir.lowering.python.journal import Transaction
from msir.lowering.python.jumps import VALUE
from msir.lowering.python.origins import is_failed_invariant
from msir.lowering.python.speculation import NeedsConstant
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    DEAD,
    RESUME_POINT,
    Choice,
    Conflict,
    LocalVariable,
    ReplayableIterator,
    Template,
    Unreachable,
    describe,
    is_numeric,
)
from msir.runtime import number
from msir.runtime.functions import ragged
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor, contents, dispatch, storage_of
from msir.runtime.tensor.graph import new_block
from msir.runtime.tensor.storage import Contents

_MAX_CONDITION_DEPTH = 200
_MAX_WIDENINGS = 12
"""A loop-carried value that has been widened this often is assumed never to converge."""
_MAX_ROUNDS = 256
"""How often a loop's body is evaluated in search of a fixed point."""

Condition = bool | Number
_Matches = dict[int, list[tuple[Any, Contents | None]]]


@dataclass
class Arm:
    """The outcome of evaluating one branch or one loop iteration, after it was rolled back."""

    block: Block
    transaction: Transaction = field(default_factory=Transaction)
    value: Any = DEAD
    raised: bool = False


@contextmanager
def conditional(state: EvaluatorState, block: Block) -> Iterator[Arm]:
    """Evaluate into `block` within a transaction that is rolled back at the end.

    An exception of the program's becomes code that raises it at run time.
    """
    if state.conditions >= _MAX_CONDITION_DEPTH:
        raise refusal(
            RuntimeError(f"variable conditions are nested more than {_MAX_CONDITION_DEPTH} deep")
        )
    arm = Arm(block)
    state.conditions += 1
    open_generators, has_ended = len(state.open_generators), False
    try:
        with state.inside(block), state.journal.transaction() as arm.transaction:
            try:
                yield arm
                has_ended = True
            except Unreachable:
                arm.raised = True
            except Exception as error:
                is_exhausted = isinstance(error, RecursionError | MemoryError)
                if is_exhausted or is_refusal(error) or is_failed_invariant(error):
                    raise
                raise_at_run_time(state, error)
                arm.raised = True
    finally:
        state.conditions -= 1
        # The generators of an arm that failed or was given up need not be closed.
        for generator in [] if has_ended else list(state.open_generators)[open_generators:]:
            if state.journal.created_at(generator) > arm.transaction.start:
                del state.open_generators[generator]


def rolled_back(state: EvaluatorState, evaluate: Callable[[], Any]) -> tuple[Arm, list[Operation]]:
    """Run `evaluate`, return its outcome and the ops that it emitted, and undo all of it."""
    handlers, state.handlers = state.handlers, []
    defined, block = len(state.functions), new_block()
    try:
        with conditional(state, block) as arm:
            arm.value = evaluate()
        return arm, [op for root in (*block.ops, *state.functions[defined:]) for op in root.walk()]
    finally:
        state.handlers = handlers
        for function in state.functions[defined:]:
            function.drop_all_references()
        del state.functions[defined:]
        block.drop_all_references()


def raise_at_run_time(state: EvaluatorState, error: Exception) -> None:
    where = where_raised(error)
    try:
        state.may_raise(type(error))
    except TypeError as refused:
        raise locate(refused, where) from None
    derived.specialised(error)
    message = (
        error.args[0]
        if len(error.args) == 1 and isinstance(error.args[0], Template)
        else Template([str(error)])
    )
    name = f"{type(error).__name__}#{len(state.exceptions)}"
    state.exceptions.append(error.with_traceback(None))
    dispatch.apply_all(ge.Assert, Tensor(False), message.tensors, error=name, format=message.text)
    assert state.block.last_op is not None
    for depth, position in enumerate(reversed(where)):
        here = location_at(position)
        state.block.last_op.location = (
            called_from(here, state.block.last_op.location) if depth else here
        )


def _subject(place: Any) -> str:
    if not isinstance(place, LocalVariable):
        return f"a {type(place).__name__} that is changed in place"
    if place.name == VALUE:
        return "the returned value"
    return "the result" if place.name.startswith("$") else f"'{place.name}'"


def advanced_by_a_variable() -> Exception:
    return refusal(
        TypeError("a variable decided how far this iterator has advanced"),
        "make a new one, or use a list and an index",
    )


def _is_point(place: Any) -> bool:
    return isinstance(place, LocalVariable) and place.name == RESUME_POINT


def mixing_of(state: EvaluatorState) -> Mixing:
    return Mixing.NONE if state.mode.strict else Mixing.NUMBERS


def _joined(
    state: EvaluatorState,
    place: Any,
    a: AbstractValue,
    b: AbstractValue,
    message: str,
    mixing: Mixing,
    is_optional: bool = False,
) -> AbstractValue:
    """A loop that `is_optional` is better unrolled than run on Tensors of changing extents."""
    bounding = None if is_optional or state.mode.strict else partial(ragged.common_bound, state)
    try:
        return abstract.join(a, b, mixing, bounding)
    except JoinError as failure:
        if isinstance(place, ReplayableIterator) or _is_point(place):
            return AbstractValue(Conflict(advanced_by_a_variable()), True)
        error = failure.error(message.format(_subject(place), *failure.sides))
        return AbstractValue(
            Conflict(
                locate(
                    refusal(error, "give it one type, dtype and shape on every path"),
                    state.location,
                )
            ),
            True,
        )


def _tensor_contents(pairs: Iterable[tuple[Any, Contents | None]]) -> list[Contents]:
    return [held for _, held in pairs if held is not None]


def _materialise(
    state: EvaluatorState,
    places: Iterable[Any],
    patterns: Iterable[AbstractValue],
    supply: Iterable[Contents],
) -> list[Any]:
    """Write a new value of its pattern to each place, and return the object of each slot."""
    made: list[Any] = []
    remaining = iter(supply)
    for place, pattern in zip(places, patterns):
        value = abstract.build(state, pattern, remaining, made)
        if isinstance(value, Conflict) and not isinstance(place, LocalVariable | Tensor):
            state.invalidate(place, value.error)
        else:
            state.journal.write(
                place,
                storage_of(value).contents
                if isinstance(place, Tensor) and isinstance(value, Tensor)
                else value,
            )
    state.register(*made)
    return made


def _link(state: EvaluatorState, made: Sequence[Any], *sides: Iterable[tuple[Any, Any]]) -> None:
    for sources in sides:
        for joined, (source, _) in zip(made, sources, strict=True):
            if source is not None:
                state.aliases.link(joined, source)


def branch(
    state: EvaluatorState,
    condition: Condition,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    mixing: Mixing | None = None,
) -> Any:
    """Evaluate `then() if condition else otherwise()`, joining both if the condition varies."""
    if not isinstance(condition, Number):
        return then() if condition else otherwise()
    result = LocalVariable("$result", None)
    arms = []
    for evaluate in (then, otherwise):
        with conditional(state, new_block()) as arm:
            state.journal.write(result, evaluate())
        arms.append(arm)
    places = list(
        {
            key: change.place
            for arm in arms
            if not arm.raised
            for key, change in arm.transaction.changes.items()
        }.values()
    )
    sides = [
        [
            BOTTOM if arm.raised else Abstractor(state, arm.transaction).of_place(place)
            for place in places
        ]
        for arm in arms
    ]
    message = "{} is {} in one branch of a variable `if`, and {} in the other"
    mixing = mixing or mixing_of(state)
    patterns = [_joined(state, place, a, b, message, mixing) for place, a, b in zip(places, *sides)]
    sources = []
    for arm, side in zip(arms, sides):
        with state.inside(arm.block):
            sources.append(
                [
                    pair
                    for pattern, abstracted in zip(patterns, side)
                    for pair in abstract.match(pattern, abstracted)
                ]
            )
    flag = condition._tensor
    values = state.if_(
        state.operand(contents(flag)),
        *((arm.block, _tensor_contents(pairs)) for arm, pairs in zip(arms, sources)),
    )
    if all(arm.raised for arm in arms):
        raise Unreachable
    made = _materialise(state, places, patterns, values)
    _link(state, made, *sources)
    return state.require_valid(result.value)


def distribute(state: EvaluatorState, choice: Choice, function: Callable[[Any], Any]) -> Any:
    """Apply `function` to each option of `choice` in its own branch, and join the results."""

    operands = (
        option.__self__ if isinstance(option, MethodType) else option for option in choice.options
    )
    is_mixed = len({describe(operand) for operand in operands if is_numeric(operand)}) > 1

    def among(start: int, stop: int) -> Any:
        if stop - start == 1:
            return function(choice.options[start])
        middle = (start + stop) // 2
        return branch(
            state,
            number.from_tensor(choice.selector < middle),
            lambda: among(start, middle),
            lambda: among(middle, stop),
            Mixing.TENSORS if is_mixed else None,
        )

    return among(0, len(choice.options))


def case_split(state: EvaluatorState, values: Sequence[Any], function: Callable[..., Any]) -> Any:
    """Evaluate `function(*values)`, with a branch for each option of each Choice in `values`."""
    at = next((at for at, value in enumerate(values) if isinstance(value, Choice)), None)
    if at is None:
        return function(*values)
    return distribute(
        state,
        values[at],
        lambda option: case_split(state, [*values[:at], option, *values[at + 1 :]], function),
    )


def repeat(
    state: EvaluatorState,
    proceeds: Condition,
    iteration: Callable[[], Condition],
    *,
    optional: bool = False,
    is_while: bool = False,
    counters: Sequence[LocalVariable] = (),
) -> None:
    """Emit `while proceeds: proceeds = iteration()` as one `scf.while`.

    The body is evaluated until the abstract values of the loop-carried places reach a fixed point.
    An `optional` loop can be unrolled instead, so it fails at the first join conflict or exception.
    The ints in `counters` vary from the first evaluation, since indexing a symbolic axis with
    their initial values would leave a guard that a loop without iterations does not need.
    """

    def peeled() -> None:
        if (following := iteration()) is not False:
            _emit_loop(state, following, iteration, _LoopState(state, optional, is_while))

    carried = _LoopState(state, optional, is_while, not optional)
    if counters:
        with conditional(state, block := new_block()) as arm:
            for counter in counters:
                state.journal.write(counter, counter.value + 1)
        carried.end_iteration(arm)
        block.drop_all_references()
    try:
        _emit_loop(state, proceeds, iteration, carried)
    except _StartsGenerator:
        branch(state, proceeds, peeled, lambda: None)


class _StartsGenerator(Exception):
    """The first iteration takes a generator to a new `yield`, so it must be peeled off."""


def _emit_loop(
    state: EvaluatorState,
    proceeds: Condition,
    iteration: Callable[[], Condition],
    carried: "_LoopState",
) -> None:
    known_aliases = len(state.aliases)
    for _ in range(_MAX_ROUNDS):
        first = carried.matched(carried.entry.of_place)
        block, depth = (
            new_block(
                [spec for pattern in carried.patterns.values() for spec in abstract.specs(pattern)]
            ),
            len(state.epochs),
        )
        try:
            with conditional(state, block) as arm:
                carried.begin_iteration(arm, first)
                arm.value = contents(number.as_scalar(iteration()))
            if carried.end_iteration(arm):
                break
        except BaseException:
            block.drop_all_references()
            raise
        finally:
            del state.epochs[depth:]
        block.drop_all_references()
        # A write would otherwise reach this round's Tensors, and make them loop-carried places.
        state.aliases.retire(known_aliases, carried.entry.transaction.start)
    else:
        raise refusal(
            TypeError(
                f"what this variable loop changes is still unsettled after {_MAX_ROUNDS} evaluations"
            )
        )
    before, after = (
        [pair for pairs in side.values() for pair in pairs] for side in (first, carried.last)
    )
    following = contents(Tensor(False)) if arm.raised else arm.value
    values = state.while_(
        [contents(number.as_scalar(proceeds)), *_tensor_contents(before)],
        block,
        [following, *_tensor_contents(after)],
    )
    _link(
        state,
        _materialise(state, carried.places.values(), carried.patterns.values(), values),
        before,
        after,
    )


class _LoopState:
    """The loop-carried places, each with a pattern that is widened to a fixed point."""

    def __init__(
        self, state: EvaluatorState, optional: bool, is_while: bool, can_peel: bool = False
    ) -> None:
        self._can_peel = can_peel
        self._machine, self._optional, self._is_while = state, optional, is_while
        self.entry = Abstractor(state, Transaction())
        self.places: dict[int, Any] = {}
        self.patterns: dict[int, AbstractValue] = {}
        self.last: _Matches = {}
        """The values at the end of the latest iteration."""
        self._carried: dict[int, list[Any]] = {}
        self._widenings: Counter[int] = Counter()

    def matched(self, abstracted: Callable[[Any], AbstractValue]) -> _Matches:
        return {
            key: list(abstract.match(self.patterns[key], abstracted(place)))
            for key, place in self.places.items()
        }

    def begin_iteration(self, arm: Arm, first: _Matches) -> None:
        state = self._machine
        made = _materialise(state, self.places.values(), self.patterns.values(), arm.block.args)
        _link(state, made, [pair for pairs in first.values() for pair in pairs])
        remaining = iter(made)
        self._carried = {key: [next(remaining) for _ in pairs] for key, pairs in first.items()}
        self._link_back_edge()
        epoch = number.as_scalar(state.iterations.value) + ITERATION_STRIDE
        state.journal.write(state.iterations, Number(epoch))
        state.epochs.append((arm.transaction.start, epoch))

    def _link_back_edge(self) -> None:
        """Record that the values entering an iteration may alias those leaving another."""
        for key, carried in self._carried.items():
            for joined, (source, _) in product(carried, self.last.get(key, ())):
                if _type_of(source) == _type_of(joined):
                    self._machine.aliases.link(joined, source)

    def end_iteration(self, arm: Arm) -> bool:
        """Widen the patterns by the iteration's final values, and return whether they converged."""
        state = self._machine
        if arm.raised and self._optional:
            # Unrolled, the loop raises this error at compile time, where `try` can catch it.
            raise NeedsConstant
        self.places |= {
            key: change.place for key, change in arm.transaction.changes.items() if not arm.raised
        }
        ending = Abstractor(state, arm.transaction)
        finals = {
            key: BOTTOM if arm.raised else ending.of_place(place)
            for key, place in self.places.items()
        }
        changed = [self._widen(place, finals[key]) for key, place in self.places.items()]
        with state.inside(arm.block):
            self.last = self.matched(lambda place: finals[id(place)])
        self._link_back_edge()
        return not any(changed)

    def _widen(self, place: Any, final: AbstractValue) -> bool:
        state, key = self._machine, id(place)
        known = self.patterns.get(key)
        if self._is_while and known is None:
            state.check(strict.loop_update, place)
        message = "{} is {} before an iteration of a variable `while` or `for`, and {} after it"
        # It is cheaper to peel an iteration off an optional loop than to carry a Choice.
        mixing = Mixing.NONE if self._optional else mixing_of(state)
        merged = _joined(
            state,
            place,
            known or self.entry.of_place(place),
            final,
            message,
            mixing,
            self._optional,
        )
        if known is not None and merged.equals(known):
            return False
        self._widenings[key] += 1
        if self._widenings[key] >= _MAX_WIDENINGS:
            error = refusal(
                TypeError(
                    f"{_subject(place)} takes a new form on every iteration of a variable `while` or `for`"
                )
            )
            merged = AbstractValue(Conflict(locate(error, state.location)), True)
        if self._can_peel and isinstance(merged.value, Conflict) and _is_point(place):
            raise _StartsGenerator
        if self._optional and isinstance(merged.value, Conflict):
            raise merged.value.error
        self.patterns[key] = merged
        return True


def _type_of(value: Any) -> object:
    """Extents from data may turn out to be any, so a Tensor that has some goes by its rank."""
    if not isinstance(value, Tensor):
        return type(value)
    return value.dtype, value.shape if is_static(value.shape) else value.ndim
