"""A greedy rewrite driver whose patterns are functions on Tensors."""

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Pure

from msir.dialects import ge
from msir.dialects.diagnostics import hint
from msir.dialects.locations import locate
from msir.lowering.driver.placement import ON_GE, ON_LOOP, STAGES
from msir.lowering.rewriting import before, replace, tensor_of, value_of
from msir.passes._matching import check_names, is_plain
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import current_graph

Function = Callable[..., Tensor | Sequence[Tensor] | None]

_MOST_REWRITES_OF_ONE_OP = 1000
_GONE_AFTER_FORWARD = (
    ge.Gradient,
    ge.Watch,
    ge.RecomputeBegin,
    ge.RecomputeEnd,
    ge.MapBegin,
    ge.MapEnd,
)


class _Rule(NamedTuple):
    kind: type[Operation]
    function: Function
    parameters: tuple[str, ...]

    def __call__(self, op: Operation) -> Tensor | Sequence[Tensor] | None:
        if not isinstance(op, ge.Operator):
            return self.function(
                *(op if name == "op" else _staged(getattr(op, name)) for name in self.parameters)
            )
        if not is_plain(op, self.parameters):
            return None
        results: Tensor | Sequence[Tensor] | None = op.node().map(tensor_of).call(self.function)
        return results


def _staged(part: Any) -> Any:
    if isinstance(part, tuple):
        return tuple(map(_staged, part))
    return tensor_of(part) if isinstance(part, SSAValue) else part


@dataclass(frozen=True)
class Rewrites(ModulePass):
    """A pass that applies its rules until none matches, and removes what they leave unused."""

    _rules: ClassVar[Sequence[_Rule]] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        table: dict[type[Operation], list[_Rule]] = defaultdict(list)
        for rule in self._rules:
            table[rule.kind].append(rule)
        # Rewrites are counted for each root op, so that a cycle is found early in a module of any
        # size.
        counts: dict[Operation, int] = defaultdict(int)
        for root in list(op.walk()):
            pending = deque([root])
            while pending:
                current = pending.popleft()
                for rule in table.get(type(current), ()) if current.parent else ():
                    if (fresh := _apply(rule, current)) is not None:
                        pending.extend(fresh)
                        counts[root] += 1
                        break
                if counts[root] > _MOST_REWRITES_OF_ONE_OP:
                    error = RuntimeError(f"the rewrite {rule.function.__name__} does not converge")
                    raise locate(
                        hint(error, "return None when there is nothing to improve"), root.location
                    )


def _replacement(rule: _Rule, op: Operation) -> list[SSAValue] | None:
    """Stage what `rule` gives for the results of `op`, and check it."""
    name, results = rule.function.__name__, rule(op)
    if results is None:
        return None
    if isinstance(results, Tensor):
        results = [results]
    if not (isinstance(results, tuple | list) and all(isinstance(y, Tensor) for y in results)):
        raise TypeError(f"the rewrite {name} must return Tensors or None, got {results!r}")
    values = [value_of(result) for result in results]
    if [value.type for value in values] != list(op.result_types):
        got = ", ".join(str(value.type) for value in values)
        wanted = ", ".join(map(str, op.result_types))
        raise TypeError(f"the rewrite {name} gives ({got}) for a {op.name} that gives ({wanted})")
    return values


def _apply(rule: _Rule, op: Operation) -> list[Operation] | None:
    """Replace `op` and return the new ops. If the rule does not match, roll back and return None."""
    assert op.parent is not None
    block, previous = op.parent, op.prev_op
    with before(op):
        values = _replacement(rule, op)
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


def _pass_of(name: str, summary: str | None, rules: Sequence[_Rule]) -> type[Rewrites]:
    stages = {stage for rule in rules for stage in _stages_with(rule.kind)} if rules else STAGES
    members = {"name": name, "__doc__": summary or "", "_rules": rules, "stages": stages}
    return type(name, (Rewrites,), members)


def _stages_with(kind: type[Operation]) -> Sequence[str]:
    """The stages whose IR may have such an op."""
    if kind in _GONE_AFTER_FORWARD:
        return ("forward",)
    return {"pyfront": (), "ge": ON_GE, "loop": ON_LOOP}.get(kind.dialect_name(), STAGES)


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
            if issubclass(kind, ge.Operator):
                check_names(kind, parameters)
        rules = [_Rule(kind, function, parameters) for kind in kinds]
        return _pass_of(function.__name__.strip("_").replace("_", "-"), function.__doc__, rules)

    return decorate


def insert(op: Operation) -> list[Tensor]:
    """Within a rewrite, add an op of any dialect, and give its results."""
    if (graph := current_graph()) is None:
        raise RuntimeError("insert works only while a rewrite runs")
    return [tensor_of(result) for result in graph.insert(op).results]


def combine(name: str, summary: str, *rewrites: type[Rewrites]) -> type[Rewrites]:
    """One pass of several rewrites. Where two match an op, the earlier wins."""
    return _pass_of(name, summary, [rule for kind in rewrites for rule in kind._rules])
