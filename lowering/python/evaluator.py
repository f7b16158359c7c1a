"""The evaluation rule of each `pyfront` op that remains after desugaring and jump lowering."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from operator import or_
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import refusal, where_raised
from msir.dialects.locations import locate
from msir.lowering.python import (
    attributes,
    control,
    early_exit,
    exceptions,
    generators,
    iterators,
    lengths,
    loops,
    operators,
    patterns,
    sandbox,
    strict,
    strings,
)
from msir.lowering.python.jumps import VALUE
from msir.lowering.python.monitor import lacks_user_methods
from msir.lowering.python.state import EvaluatorState, Frame
from msir.lowering.python.values import (
    DEAD,
    UNBOUND,
    Choice,
    Closure,
    IteratorVariable,
    LocalVariable,
    ReplayableIterator,
    Span,
    Unreachable,
    has_dims,
    python_type,
    varies,
)
from msir.lowering.rewriting import terminator
from msir.runtime.cell import CellBase
from msir.runtime.tensor import Tensor
from msir.runtime.tensor import control as checks

Rule = TypeVar("Rule", bound=Callable[..., Any])

_RULES: dict[type, Callable[..., Any]] = {}
"""Each rule takes the state, the op and the values of its operands, and returns the op's value."""


_MAY_CALL_SPECIAL_METHODS = frozenset({
    py.Binary, py.GetAttr, py.SetAttr, py.GetItem, py.SetItem, py.Collect, py.Dict, py.Append, py.Format,
})  # fmt: skip
"""The ops whose rules apply a native Python operation, which may call a special method."""


def _may_run_user_code(op: Operation, operands: Sequence[Any]) -> bool:
    if isinstance(op, py.Collect) and op.label != "set" and not op.option("marks"):
        return False
    if isinstance(op, py.GetItem) and type(operands[0]) in (Tensor, tuple, list):
        operands = operands[1:]
    return not all(map(lacks_user_methods, operands))


def _rule(kind: type[py.PyOp]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES[kind] = rule
        return rule

    return register


def _initial(name: str) -> Any:
    """Return a local's initial value. Names with a `$` are compiler-generated, mostly flags."""
    if name == VALUE:
        return DEAD
    return False if name.startswith("$") else UNBOUND


def run_function(state: EvaluatorState, closure: Closure, arguments: dict[str, Any]) -> Any:
    op = closure.op
    variables = {
        name: value for name, value in closure.variables.items() if name not in op.option("globals")
    }
    is_generator = bool(op.option("kind"))
    variable = IteratorVariable if is_generator else LocalVariable
    variables |= {name: variable(name, _initial(name)) for name in op.option("locals")}
    variables |= {name: variable(name, value) for name, value in arguments.items()}
    for name, value in arguments.items():
        state.name(value, name)
    frame = Frame(closure, arguments, variables, state.call_site, state.conditions, op)
    if is_generator:
        return generators.Generator(state, frame, op, run, _run_op)
    state.frames.append(frame)
    try:
        return run(state, op.blocks[0])
    finally:
        state.frames.pop()


def run(state: EvaluatorState, block: Block) -> Any:
    """Evaluate the ops of `block`, and return the value that it yields."""
    return _run_from(state, block.first_op)


def _run_from(state: EvaluatorState, op: Operation | None) -> Any:
    frame, done = state.frames[-1], set[Operation]()
    while op is not None:
        value = _run_op(state, op)
        if isinstance(op, py.Yield):
            return value
        done.add(op)
        if isinstance(op, py.If | py.For | py.While):
            _release(frame, done)
        if op in frame.suspending and op.next_op is not None:
            loops.unless(state, _until(frame, op, ()), partial(_discard_from, state, op.next_op))
            break
        op = op.next_op
    return None


def _discard_from(state: EvaluatorState, op: Operation) -> None:
    _run_from(state, op)


def _until(frame: Frame, op: Operation, flags: Sequence[str]) -> list[str]:
    """Return `flags`, and the flag that stops the frame's generator if `op` may set it."""
    return [*flags, frame.stop_flag] if frame.stop_flag and op in frame.suspending else [*flags]


def _release(frame: Frame, done: set[Operation]) -> None:
    """Drop the temporaries of the ops in `done`, and empty it.

    A Tensor that stays referenced must be updated by every write to one of its possible aliases.
    """
    finished = {inner for op in done for inner in _within(op)}
    for op in finished:
        for value in op.results:
            if all(use.operation in finished for use in value.uses):
                frame.values.pop(value, None)
    done.clear()


def _within(op: Operation) -> Iterator[Operation]:
    """Yield `op` and the ops directly in its regions. Those further down were released before."""
    yield op
    yield from (inner for region in op.regions for inner in region.block.ops)


def _run_op(state: EvaluatorState, op: Operation) -> Any:
    frame = state.frames[-1]
    # This is `state.evaluating`, spelt out because it runs for every op.
    outer, frame.op = frame.op, op
    try:
        state.count_steps(1)
        if type(op) not in _RULES:
            raise refusal(
                NotImplementedError(f"{op.name} cannot be evaluated"),
                "run pyfront-desugar and pyfront-lower-jumps first",
            )
        operands = [frame.values[operand] for operand in op.operands]
        if type(op) in _MAY_CALL_SPECIAL_METHODS and _may_run_user_code(op, operands):
            with state.monitor.on():
                value = _RULES[type(op)](state, op, *operands)
        else:
            value = _RULES[type(op)](state, op, *operands)
    except Exception as error:
        if not where_raised(error):
            locate(error, state.location)
        raise
    finally:
        frame.op = outer
    if op.results:
        frame.values[op.results[0]] = value = state.captured.private(value)
    return value


def _registered(state: EvaluatorState, value: Any) -> Any:
    if not isinstance(value, Tensor):
        state.register(value)
    return value


@_rule(py.Constant)
def _constant(state: EvaluatorState, op: py.Constant) -> Any:
    return op.value


@_rule(py.Yield)
def _yield(state: EvaluatorState, op: py.Yield, value: Any) -> Any:
    return value


@_rule(py.Unsupported)
def _unsupported(state: EvaluatorState, op: py.Unsupported) -> None:
    raise refusal(
        TypeError(f"{op.label} cannot be compiled"), "move it out of the compiled function"
    )


@_rule(py.Load)
def _load(state: EvaluatorState, op: py.Load) -> Any:
    frame, name = state.frames[-1], op.label
    variable = frame.variables.get(name)
    if variable is None:
        value = state.captured.read_global(frame.closure.globals, name)
    elif isinstance(variable, LocalVariable):
        value = variable.value
    else:
        value = state.captured.read_cell(variable, name)
    if value is UNBOUND and op.option("fallback") and name in frame.closure.globals:
        value = state.captured.read_global(frame.closure.globals, name)
    if value is DEAD:
        raise Unreachable
    unbound = f"cannot access local variable '{name}' where it is not associated with a value"
    if value is UNBOUND and isinstance(variable, LocalVariable):
        raise UnboundLocalError(unbound)
    if value is UNBOUND:
        raise NameError(f"name '{name}' is not defined")
    if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
        missing = [option is UNBOUND for option in value.options].index(True)
        checks.check(value.selector != missing, UnboundLocalError, unbound)
        bound = [option for option in value.options if option is not UNBOUND]
        value = (
            Choice(value.selector - (value.selector > missing), bound) if bound[1:] else bound[0]
        )
    state.name(value, name)
    return state.require_valid(value)


@_rule(py.Store)
def _store(state: EvaluatorState, op: py.Store, value: Any) -> None:
    state.bind(op.label, value)


@_rule(py.Delete)
def _delete(state: EvaluatorState, op: py.Delete) -> None:
    _load(state, py.Load.of(op.location, label=op.label))
    state.bind(op.label, UNBOUND)


@_rule(py.Forget)
def _forget(state: EvaluatorState, op: py.Forget) -> None:
    loops.mark_locals_dead(state, state.frames[-1])


@_rule(py.Import)
def _import(state: EvaluatorState, op: py.Import) -> Any:
    if state.mode.restricted:
        sandbox.forbid("an import")
    package = state.frames[-1].closure.globals.get("__package__")
    module = state.captured.capture(importlib.import_module(op.label, package), op.label)
    if not op.option("name"):
        return module
    (name,) = op.option("name")
    if hasattr(module, name):
        return attributes.read(state, module, name)
    return importlib.import_module(f"{module.__name__}.{name}")


@_rule(py.GetAttr)
def _getattr(state: EvaluatorState, op: py.GetAttr, owner: Any) -> Any:
    receiver = state.frames[-1].receiver
    state.check(strict.attribute_read, owner, op.label, receiver)
    if (
        state.mode.strict
        and owner is receiver
        and isinstance(owner, CellBase)
        and not hasattr(owner, op.label)
    ):
        return None
    return attributes.read(state, owner, op.label)


@_rule(py.SetAttr)
def _setattr(state: EvaluatorState, op: py.SetAttr, owner: Any, value: Any) -> None:
    attributes.write(state, owner, op.label, value)


def _is_written_through(value: SSAValue) -> bool:
    """Whether `value` is the `x[i]` of an `x[i][j] = v`."""
    return any(
        use.index == 0
        and (
            isinstance(use.operation, py.SetItem)
            or isinstance(use.operation, py.GetItem)
            and _is_written_through(use.operation.result)
        )
        for use in value.uses
    )


@_rule(py.GetItem)
def _getitem(state: EvaluatorState, op: py.GetItem, container: Any, key: Any) -> Any:
    item = operators.getitem(state, container, key)
    copies = (
        state.mode.strict
        and isinstance(container, tuple | list)
        and not isinstance(op.operands[0].owner, py.Unpack)
    )
    if copies and not _is_written_through(op.result):
        item = _copied(item)
    if isinstance(container, tuple | list) and isinstance(key, int) and not copies:
        return item
    return _registered(state, item)


def _copied(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(_copied, item))
    return item.copy() if type(item) is Tensor else item


@_rule(py.SetItem)
def _setitem(state: EvaluatorState, op: py.SetItem, container: Any, key: Any, value: Any) -> None:
    operators.setitem(state, container, key, value)
    source, values = op.operands[0].owner, state.frames[-1].values
    while isinstance(source, py.GetItem) and isinstance(
        whole := values[source.operands[0]], Tensor
    ):
        if container not in state.views:
            operators.setitem(state, whole, values[source.operands[1]], container)
        container, source = whole, source.operands[0].owner


@_rule(py.DelItem)
def _delitem(state: EvaluatorState, op: py.DelItem, container: Any, key: Any) -> None:
    operators.mutate(state, container)
    state.call(type(container).__delitem__, container, key)


@_rule(py.Slice)
def _slice(state: EvaluatorState, op: py.Slice, *bounds: Any) -> slice:
    return slice(*bounds)


@_rule(py.Truth)
def _truth(state: EvaluatorState, op: py.Truth, value: Any) -> Any:
    user = op.result.get_user_of_unique_use()
    if isinstance(user, py.Unary):
        state.check(strict.unary, user.label, value)
    return operators.truth(state, value)


@_rule(py.Unary)
def _unary(state: EvaluatorState, op: py.Unary, value: Any) -> Any:
    state.check(strict.unary, op.label, value)
    return _registered(state, operators.unary(state, op.label, value))


@_rule(py.Binary)
def _binary(state: EvaluatorState, op: py.Binary, *operands: Any) -> Any:
    def apply(left: Any, right: Any) -> Any:
        state.check(strict.binary, op.label, left, right)
        if op.label in ("%", "%=") and isinstance(left, str) and (varies(right) or has_dims(right)):
            return strings.percent(state, left, right)
        return _registered(state, operators.binary(state, op.label, left, right))

    return control.case_split(state, operands, apply)


def _marked(op: py.PyOp, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return zip(op.option("marks") or [""] * len(values), values, strict=True)


@_rule(py.Collect)
def _collect(state: EvaluatorState, op: py.Collect, *values: Any) -> Any:
    found = [
        item
        for mark, value in _marked(op, values)
        for item in (operators.items(state, value) if mark else [value])
    ]
    collection = {"tuple": tuple, "list": list, "set": set}[op.label](found)
    state.journal.register(collection)
    return collection


@_rule(py.Dict)
def _dict(state: EvaluatorState, op: py.Dict, *values: Any) -> Any:
    built: dict[Any, Any] = {}
    entries = _marked(op, values)
    for mark, value in entries:
        built.update({**value} if mark else {operators.key_of(built, value): next(entries)[1]})
    state.journal.register(built)
    return built


@_rule(py.Append)
def _append(state: EvaluatorState, op: py.Append, collection: Any, item: Any) -> None:
    state.before_write(state.require_valid(collection))
    if isinstance(collection, dict):
        collection[operators.key_of(collection, item[0])] = item[1]
    else:
        (collection.add if isinstance(collection, set) else collection.append)(item)


@_rule(py.Iterator)
def _iterator(state: EvaluatorState, op: py.Iterator, items: Any) -> Any:
    return tuple(items) if state.mode.strict else _registered(state, ReplayableIterator(items))


@_rule(py.Generator)
def _generator(state: EvaluatorState, op: py.Generator, values: Any) -> Any:
    outer = state.frames[-1]
    # Python calls `iter` at once. For these that has no effect, and a loop over them can be rolled.
    if not isinstance(values, range | Span | Choice | Tensor):
        values = iterators.iterator_of(state, values)
    own = {name: IteratorVariable(name) for name in op.option("locals")}
    frame = replace(
        outer,
        variables=outer.variables | own,
        values={op.operands[0]: values},
        stop_flag=None,
        suspending=frozenset(),
    )
    generator = generators.Generator(state, frame, op, run, _run_op)
    return tuple(operators.items(state, generator)) if state.mode.strict else generator


def _mark_temporary(operand: SSAValue, value: Any) -> bool:
    """Note, and return, whether `value` is a generator that goes straight to its consumer."""
    if not isinstance(value, generators.Generator):
        return False
    # A generator expression names its first iterable twice, as its operand and in its loop.
    uses = [use for use in operand.uses if not isinstance(use.operation, py.Generator)]
    value.is_temporary = value.origin is operand.owner and len(uses) == 1
    return value.is_temporary


@_rule(py.Suspend)
def _suspend(state: EvaluatorState, op: py.Suspend, value: Any) -> Any:
    frame = state.frames[-1]
    consumer = frame.on_yield
    assert consumer is not None
    if not op.option("from"):
        return consumer(value)
    if frame.stop_flag is None:
        return generators.for_each(state, value, consumer)
    if isinstance(value, Span):
        raise refusal(TypeError("`yield from` a variable range cannot stop early"), "use a `for`")
    _mark_temporary(op.operands[0], value)
    early_exit.visit_until(state, value, frame.variables[frame.stop_flag], consumer)
    return None


@_rule(py.Pattern)
def _pattern(state: EvaluatorState, op: py.Pattern, *parts: Any) -> patterns.Pattern:
    return patterns.Pattern(op.label, parts, op.option("names"))


@_rule(py.Match)
def _match(state: EvaluatorState, op: py.Match, subject: Any, pattern: patterns.Pattern) -> Any:
    with state.monitor.on():
        return patterns.match(state, subject, pattern, op.option("names"))


@_rule(py.Unpack)
def _unpack(state: EvaluatorState, op: py.Unpack, value: Any) -> tuple[Any, ...]:
    marks = op.option("marks")
    fixed = marks.count("")
    if "*" in marks:
        found = operators.items(state, value)
    else:
        found = list(islice(iterators.iterate(state, value), fixed + 1))
        state.register(found)
    if len(found) < fixed:
        raise ValueError(
            f"not enough values to unpack (expected {'at least ' * ('*' in marks)}{fixed}, got {len(found)})"
        )
    if "*" in marks:
        start = marks.index("*")
        stop = start + len(found) - fixed
        found[start:stop] = [_registered(state, found[start:stop])]
    elif len(found) > fixed:
        raise ValueError(f"too many values to unpack (expected {fixed})")
    return tuple(found)


@_rule(py.Format)
def _format(state: EvaluatorState, op: py.Format, value: Any, spec: Any) -> Any:
    return strings.text_of(state, value, op.label, spec)


@_rule(py.Concat)
def _concat(state: EvaluatorState, op: py.Concat, *texts: Any) -> Any:
    return strings.concatenate(state, texts)


@_rule(py.Call)
def _call(state: EvaluatorState, op: py.Call, callee: Any, *values: Any) -> Any:
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for mark, value in _marked(op, values):
        if mark in ("", "*"):
            args += operators.items(state, value) if mark else [value]
            continue
        keywords: Mapping[str, Any] = value if mark == "**" else {mark: value}
        for name in kwargs.keys() & keywords.keys():
            raise TypeError(f"got multiple values for keyword argument '{name}'")
        kwargs.update(keywords)
    state.check(strict.keywords, callee, kwargs)
    is_search = bool(values) and any(callee is function for function in (any, all, next))
    has_temporary = is_search and _mark_temporary(op.operands[1], values[0])
    result = state.call(callee, *args, **kwargs)
    if has_temporary:
        values[0].drop()
    if isinstance(result, generators.Generator) and _is_only_returned(result.origin):
        result.origin = op
    return result


def _is_only_returned(op: Operation | None) -> bool:
    user = op.results[0].get_user_of_unique_use() if op and op.results else None
    if isinstance(user, py.Store):
        return user.label == VALUE
    return isinstance(user, py.Yield) and isinstance(user.parent_op(), py.Function)


@_rule(py.Function)
def _function(state: EvaluatorState, op: py.Function, *defaults: Any) -> Closure:
    frame = state.frames[-1]
    closure = Closure(op, defaults, dict(frame.variables), frame.closure.globals)
    state.register(closure)
    return closure


@_rule(py.LocalScope)
def _scope(state: EvaluatorState, op: py.LocalScope) -> Any:
    frame = state.frames[-1]
    outer = frame.variables
    frame.variables = outer | {name: LocalVariable(name) for name in op.option("locals")}
    try:
        return state.require_valid(run(state, op.blocks[0]))
    finally:
        frame.variables = outer


def _tested(state: EvaluatorState, value: SSAValue) -> Any:
    """Return the value whose truth the condition `value` tests."""
    return state.frames[-1].values[
        value.owner.operands[0] if isinstance(value.owner, py.Truth) else value
    ]


@_rule(py.Choose)
def _choose(state: EvaluatorState, op: py.Choose, condition: Any) -> Any:
    def arm(number: int) -> Any:
        block = op.blocks[number]
        value = run(state, block)
        if op.option("logic") == [("and", "or")[number]] and block.last_op is not None:
            state.check(
                strict.logic,
                *op.option("logic"),
                _tested(state, op.operands[0]),
                _tested(state, block.last_op.operands[0]),
            )
        return value

    return control.branch(state, operators.truth(state, condition), lambda: arm(0), lambda: arm(1))


@_rule(py.If)
def _if(state: EvaluatorState, op: py.If, condition: Any) -> None:
    then, otherwise = op.blocks
    control.branch(
        state,
        operators.truth(state, condition),
        lambda: run(state, then),
        lambda: run(state, otherwise),
    )


@_rule(py.Unless)
def _unless(state: EvaluatorState, op: py.Unless) -> None:
    loops.unless(state, [op.label], lambda: run(state, op.blocks[0]))


@_rule(py.While)
def _while(state: EvaluatorState, op: py.While) -> None:
    test, body, _ = op.blocks

    def tests_a_tensor() -> bool:
        return (
            isinstance(_tested(state, terminator(test).operands[0]), Tensor)
            and not state.mode.strict
        )

    loops.run_while(
        state,
        _until(state.frames[-1], op, op.option("until")),
        lambda: operators.truth(state, run(state, test)),
        lambda: run(state, body),
        tests_a_tensor,
        lambda: dict.fromkeys(inner.label for inner in body.walk() if isinstance(inner, py.Store)),
    )


@_rule(py.For)
def _for(state: EvaluatorState, op: py.For, values: Any) -> None:
    writes = (
        inner
        for inner in op.walk()
        if isinstance(inner, py.Store | py.Delete | py.For | py.With) and inner is not op
    )
    keeps_item = op.label not in {
        *(inner.label for inner in writes),
        *state.frames[-1].closure.op.option("captured"),
    }

    frame = state.frames[-1]
    lengths.check_comprehension(op, frame.values)
    until = _until(frame, op, op.option("until"))
    flags, stop = [frame.variables[name] for name in until], LocalVariable("$stop", False)

    def visit(item: Any) -> None:
        for flag in flags:
            state.journal.write(flag, False)
        state.bind(op.label, item)
        run(state, op.blocks[0])
        state.journal.write(stop, reduce(or_, (flag.value for flag in flags), False))

    def loop(items: Any) -> None:
        if _mark_temporary(op.operands[0], items) or python_type(items) is filter:
            if not until:
                generators.for_each(state, items, visit)
                return
            if items.push_until(stop, visit):
                return
        loops.run_for(
            state,
            until,
            items,
            lambda item: state.bind(op.label, item),
            lambda: run(state, op.blocks[0]),
            keeps_item,
        )
        if isinstance(items, generators.Generator):
            items.drop()

    control.case_split(state, [values], loop)


@_rule(py.Raise)
def _raise(state: EvaluatorState, op: py.Raise, *values: Any) -> None:
    exceptions.run_raise(state, values)


@_rule(py.With)
def _with(state: EvaluatorState, op: py.With, manager: Any) -> None:
    leave = exceptions.enter(state, op, manager)
    exceptions.run_managed(state, leave, lambda: run(state, op.blocks[0]))


@_rule(py.Try)
def _try(state: EvaluatorState, op: py.Try) -> None:
    exceptions.run_try(state, op, run)
