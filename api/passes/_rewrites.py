"""A greedy rewrite driver whose rules are functions on Tensors."""

import inspect
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Protocol

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Pure

from msir.dialects import ge
from msir.dialects.diagnostics import hint
from msir.dialects.locations import locate, positions
from msir.dialects.symbols import settle
from msir.lowering.driver.placement import ON_GE, ON_LOOP, STAGES
from msir.lowering.ge_passes.patterns import Misses
from msir.lowering.ge_passes.patterns.skeleton import ADAPTING
from msir.lowering.rewriting import before, replace, tensor_of, value_of
from msir.passes._matching import check_names, recording_misses, unhandled
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import current_graph

Function = Callable[..., Tensor | Sequence[Tensor] | None]

_MOST_REWRITES_OF_ONE_OP = 1000
_GONE_AFTER_FORWARD = (
    ge.Gradient, ge.Watch, ge.RecomputeBegin, ge.RecomputeEnd, ge.MapBegin, ge.MapEnd,
)  # fmt: skip


class Rule(Protocol):
    @property
    def kind(self) -> type[Operation] | None:
        """The class of the ops to try it on, or None for all."""

    @property
    def function(self) -> Function: ...

    @property
    def stages(self) -> Collection[str]: ...

    @property
    def takes_symbols(self) -> bool: ...

    def replacement(self, op: Operation, misses: Misses) -> Sequence[SSAValue] | None:
        """Stage a value for each result of `op`, or else tell `misses` why not."""


@dataclass(frozen=True)
class _OpRule:
    kind: type[Operation]
    function: Function
    parameters: tuple[str, ...]
    takes_symbols = False

    @property
    def stages(self) -> Collection[str]:
        if self.kind in _GONE_AFTER_FORWARD:
            return ("forward",)
        return {"pyfront": (), "ge": ON_GE, "loop": ON_LOOP}.get(self.kind.dialect_name(), STAGES)

    def replacement(self, op: Operation, misses: Misses) -> Sequence[SSAValue] | None:
        if isinstance(op, ge.Operator) and (reason := unhandled(op, self.parameters)):
            misses.add(1, reason)
            return None
        with recording_misses(misses):
            if isinstance(op, ge.Operator):
                results = op.node().map(tensor_of).call(self.function)
            else:
                results = self.function(
                    *(
                        op if name == "op" else _staged(getattr(op, name))
                        for name in self.parameters
                    )
                )
        if results is None:
            misses.add(1, "it returned None")
            return None
        return checked_values(self.function, results, op.results)


def _staged(part: Any) -> Any:
    if isinstance(part, tuple):
        return tuple(map(_staged, part))
    return tensor_of(part) if isinstance(part, SSAValue) else part


def checked_values(function: Function, results: Any, old: Sequence[SSAValue]) -> list[SSAValue]:
    """The values of the Tensors that `function` gave, if they can replace the results `old`."""
    name = function.__name__
    if isinstance(results, Tensor):
        results = [results]
    if not (isinstance(results, tuple | list) and all(isinstance(y, Tensor) for y in results)):
        raise TypeError(f"the rewrite {name} must return Tensors or None, got {results!r}")
    values = [value_of(result) for result in results]
    if [value.type for value in values] != [value.type for value in old]:
        got, wanted = (", ".join(str(value.type) for value in side) for side in (values, old))
        kind = (
            "an op"
            if not old or not isinstance(old[0].owner, Operation)
            else f"a {old[0].owner.name}"
        )
        raise TypeError(f"the rewrite {name} gives ({got}) for {kind} that gives ({wanted})")
    return values


@dataclass(frozen=True)
class Rewrites(ModulePass):
    """A pass that applies its rules until none matches, and removes what they leave unused."""

    _rules: ClassVar[Sequence[Rule]] = ()
    stages: ClassVar[Collection[str]] = STAGES
    takes_symbols: ClassVar[bool] = False

    debug: bool = False
    """Say on standard error where each rule matches, and elsewhere why it does not."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules_for = cache(lambda kind: [rule for rule in self._rules if rule.kind in (kind, None)])
        tried: set[Function] = set()
        for root in list(op.walk()):
            # Rewrites are counted for each root op, so that a cycle is found early in a module of
            # any size.
            pending, count = deque([root]), 0
            while pending:
                current = pending.popleft()
                for rule in rules_for(type(current)) if current.parent else ():
                    fresh = _apply(rule, current, misses := Misses())
                    if self.debug and _report(rule, current, misses if fresh is None else None):
                        tried.add(rule.function)
                    if fresh is not None:
                        pending.extend(fresh)
                        count += 1
                        break
                if count > _MOST_REWRITES_OF_ONE_OP:
                    error = RuntimeError(f"the rewrite {rule.function.__name__} does not converge")
                    raise locate(
                        hint(error, "return None when there is nothing to improve"), root.location
                    )
        for function in dict.fromkeys(rule.function for rule in self._rules) if self.debug else ():
            if function not in tried:
                print(f"remark: {function.__name__} found no op to try", file=sys.stderr)
        settle(op)


def _report(rule: Rule, op: Operation, misses: Misses | None) -> bool:
    """Print the outcome, unless `op` is not even of the kind in which a pattern ends."""
    is_incidental = rule.kind is None and isinstance(op, ADAPTING)
    if misses and misses.progress < (misses.COMPARED if is_incidental else 1):
        return False
    outcome = f"does not match {op.name}: {misses.reason}" if misses else f"matches {op.name}"
    place = "".join(f"{position}: " for position in positions(op.location)[:1])
    print(f"{place}remark: {rule.function.__name__} {outcome}", file=sys.stderr)
    return True


def _apply(rule: Rule, op: Operation, misses: Misses) -> list[Operation] | None:
    """Replace `op` and return the new ops. If the rule does not match, roll back and return None."""
    assert op.parent is not None
    block, previous = op.parent, op.prev_op
    with before(op):
        values = rule.replacement(op, misses)
    fresh = []
    staged = previous.next_op if previous else block.first_op
    while staged is not None and staged is not op:
        fresh.append(staged)
        staged = staged.next_op
    if values is None:
        for staged in reversed(fresh):
            block.erase_op(staged)
        return None
    feeding = [value.owner for value in op.operands]
    if any(value.owner is op for value in values):
        # A pattern replaces one result of several.
        for result, value in zip(op.results, values):
            if value is not result:
                result.replace_all_uses_with(value)
        feeding.append(op)
    else:
        replace(op, values)
    _remove_unused([*feeding, *fresh])
    return [inner for staged in fresh for inner in staged.walk()]


def _remove_unused(candidates: Iterable[object]) -> None:
    pending = list(candidates)
    while pending:
        op = pending.pop()
        if (
            isinstance(op, Operation)
            and op.parent
            and op.has_trait(Pure)
            and not any(result.first_use for result in op.results)
        ):
            pending += [value.owner for value in op.operands]
            op.parent.erase_op(op)


def pass_of(function: Function, rules: Sequence[Rule]) -> type[Rewrites]:
    """A pass with the name and the summary of `function`."""
    return _named(function.__name__.strip("_").replace("_", "-"), function.__doc__, rules)


def _named(name: str, summary: str | None, rules: Sequence[Rule]) -> type[Rewrites]:
    members = {
        "name": name,
        "__doc__": summary or "",
        "_rules": rules,
        "stages": {stage for rule in rules for stage in rule.stages} if rules else STAGES,
        "takes_symbols": all(rule.takes_symbols for rule in rules),
    }
    return type(name, (Rewrites,), members)


def rewrite(*kinds: type[Operation]) -> Callable[[Function], type[Rewrites]]:
    """Make a pass of a function from an op's inputs and attributes to its results, or to None.

    The function takes what its parameters name. A `ge` operator matches only if the optional
    inputs and attributes that are not named are at their defaults, unless `node` is named.
    """
    if not kinds or not all(
        isinstance(kind, type) and issubclass(kind, Operation) for kind in kinds
    ):
        raise TypeError("rewrite takes the classes of the ops to match, as in @rewrite(ge.Mul)")

    def decorate(function: Function) -> type[Rewrites]:
        parameters = tuple(
            name.removesuffix("_") for name in inspect.signature(function).parameters
        )
        for kind in kinds:
            check_names(kind, parameters)
        return pass_of(function, [_OpRule(kind, function, parameters) for kind in kinds])

    return decorate


def insert(op: Operation) -> list[Tensor]:
    """Within a rewrite, add an op of any dialect, and give its results."""
    if (graph := current_graph()) is None:
        raise RuntimeError("insert works only while a rewrite runs; elsewhere, use passes.apply")
    return [tensor_of(result) for result in graph.insert(op).results]


def combine(name: str, summary: str, *rewrites: type[Rewrites]) -> type[Rewrites]:
    """One pass of several rewrites. Where two match an op, the earlier wins."""
    for kind in rewrites:
        if not (isinstance(kind, type) and issubclass(kind, Rewrites)):
            raise TypeError(f"combine takes what rewrite and pattern give, got {kind!r}")
    return _named(name, summary, [rule for kind in rewrites for rule in kind._rules])
