"""A nest as statements on arrays: each parallel or reduced variable becomes an axis."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.lowering.targets.numpy.blocking import is_summed_product
from msir.lowering.targets.numpy.buffers import Buffers
from msir.lowering.targets.numpy.pointwise import constant, pointwise
from msir.lowering.targets.numpy.reductions import reduction
from msir.lowering.targets.numpy.scope import Scope
from msir.lowering.targets.numpy.switches import choices, switch_of
from msir.lowering.targets.numpy.terms import Life, Term, dtype_text, indented, number_text
from msir.runtime.scalars import FUNCTIONS

_LONGEST_INLINE = 60


def kernel_lines(kernel: loop.Parallel, buffers: Buffers) -> list[str]:
    scope = Scope(kernel, buffers)
    if (flag := switch_of(kernel)) is None:
        return _nest(kernel, scope)
    then, otherwise = (
        indented(_nest(kernel, Scope(kernel, buffers, choices(flag, is_set))))
        for is_set in (True, False)
    )
    return [f"if {scope.view(flag).text}:", *then, "else:", *otherwise]


def _nest(kernel: loop.Parallel, scope: Scope) -> list[str]:
    lines = scope.space.in_blocks(kernel, _loop(kernel, scope))
    return [*scope.ahead, *lines]


def _loop(op: loop.Loop, scope: Scope) -> Iterator[str]:
    if 0 in op.extents:
        return
    if not isinstance(op, loop.For):
        yield from _block(op.body, scope)
        return
    names = [scope.fresh_name("i") for _ in op.variables]
    scope.terms.update(zip(op.variables, map(Term, names)))
    yield f"for [{', '.join(names)}] in np.ndindex({op.extents}):"
    yield from indented(_block(op.body, scope))


def _block(block: Block, scope: Scope) -> Iterator[str]:
    for op in (op for op in block.ops if op not in scope.unneeded):
        if isinstance(op, loop.Reduce) and scope.space.is_blocked(op.variables):
            yield from _reduced_in_runs(op, scope)
            continue
        if isinstance(op, loop.Loop):
            yield from _loop(op, scope)
        if isinstance(op, loop.Store):
            yield _store(op, scope)
        elif op in scope.chosen:
            scope.terms[op.results[0]] = scope.terms[scope.chosen[op]]._replace(is_fresh=False)
        elif op in scope.repeats.first_of:
            scope.terms[op.results[0]] = scope.repeats.term(op, scope.terms)
        elif op.results and not is_summed_product(op):
            yield from _define(op, _term(op, scope), scope)


def _reduced_in_runs(op: loop.Reduce, scope: Scope) -> Iterator[str]:
    """The totals are float64, so that many runs do not drift."""
    dtype, total = loop.dtype_of(op.result), scope.fresh_name("t")
    lines, run = list(_loop(op, scope)), reduction(op, scope)
    lines.append(f"{total} = np.{FUNCTIONS[op.combine].__name__}({total}, {run.text})")
    yield f"{total} = np.float64({number_text(loop.identity(op.combine, dtype))})"
    yield from scope.space.in_blocks(op, lines)
    rounded = Term(f"{total}.astype({dtype_text(dtype)})", run.axes, is_fresh=True)
    yield from _define(op, rounded, scope)


def _term(op: Operation, scope: Scope) -> Term:
    match op:
        case loop.Constant():
            return constant(op)
        case loop.Load():
            view = scope.view(op)
            # In a copy, the short axes are the outermost in memory too.
            if view.axes and scope.space.short:
                return Term(f"{view.text}.copy()", view.axes, is_fresh=True)
            return view
        case loop.Index():
            position = scope.position(op.subscripts[0])
            return position if position.axes else Term(f"np.int64({position.text})")
        case loop.Reduce():
            return reduction(op, scope)
    return pointwise(op, scope)


def _define(op: Operation, term: Term, scope: Scope) -> Iterator[str]:
    result = op.results[0]
    if op not in scope.repeats.wanted and _can_stay_inline(op, term, scope):
        scope.terms[result] = term
        return
    if term.call and (spent := _spent_operand(op, term, scope)):
        name = scope.terms[spent].text
        yield term.into(name)
    else:
        name = scope.fresh_name("t")
        is_live_view = isinstance(op, loop.Load) and term.axes and not term.is_fresh
        may_change = is_live_view and loop.storage_of(op.operands[0]) in scope.written
        yield f"{name} = {term.text}{'.copy()' if may_change else ''}"
    scope.terms[result] = Term(name, term.axes, is_fresh=term.is_fresh)


def _can_stay_inline(op: Operation, term: Term, scope: Scope) -> bool:
    """Whether the source of `term` can be written where it is used."""
    if isinstance(op, loop.Constant) or term.life is not Life.BLOCK:
        return True
    is_view = isinstance(op, loop.Load) and (term.offset is not None or term.text.isidentifier())
    if is_view and loop.storage_of(op.operands[0]) not in scope.written:
        return True
    user = op.results[0].get_user_of_unique_use()
    # A clamp repeats its operand.
    if user is None or isinstance(user, loop.Clamp):
        return False
    if isinstance(user, loop.Store) and user is op.next_op:
        return True
    if isinstance(op, loop.Load) and not term.is_fresh:
        return not _stores_before(op, user)
    # An array that is read late might have been reused by then.
    inputs = (scope.terms.get(value) for inner in op.walk() for value in inner.operands)
    is_scalar = not term.axes and not any(each and each.axes for each in inputs)
    return is_scalar and len(term.text) <= _LONGEST_INLINE and not _stores_before(op, user)


def _spent_operand(op: Operation, term: Term, scope: Scope) -> SSAValue | None:
    """An operand whose array nothing needs after `op`, and which can take its result."""
    for value in op.operands if term.axes else ():
        operand = scope.terms[value]
        if (
            operand.is_fresh
            and operand.text.isidentifier()
            and (operand.axes, value.type) == (term.axes, op.results[0].type)
            and isinstance(value.owner, Operation)
            and value.owner.parent is op.parent
            and value.owner not in scope.repeats.wanted
            and all(use.operation is op for use in value.uses)
        ):
            return value
    return None


def _store(op: loop.Store, scope: Scope) -> str:
    target, value = scope.view(op), scope.terms[op.operands[1]]
    if op.is_computed or not set(value.axes) <= set(target.axes):
        raise NotImplementedError(
            "the numpy back end needs each point to store to a place of its own, known beforehand"
        )
    if not target.axes:
        return f"{target.text} = {value.text}"
    if value.axes != target.axes:
        return f"{target.text}[...] = {value.aligned(target.axes)}"
    if not value.call or scope.space.short:
        return f"{target.text}[...] = {value.text}"
    is_whole = target.text == scope.buffers.names[op.buffer]
    if is_whole and not scope.chosen and op.buffer in scope.buffers.may_be_made:
        scope.buffers.made.add(op.buffer)
        return f"{target.text} = {_in_any_array(op.operands[1], scope)}"
    return value.into(target.text)


def _in_any_array(value: SSAValue, scope: Scope) -> str:
    """A ufunc makes a small array quicker than `np.empty` does, and a spent one costs nothing."""
    term = scope.terms[value]
    spent = _spent_operand(value.owner, term, scope) if isinstance(value.owner, Operation) else None
    return term.into(scope.terms[spent].text) if spent else term.text


def _stores_before(op: Operation, user: Operation) -> bool:
    """Whether memory may change between `op` and its user, so that it cannot be written there."""
    following = op.next_op
    while following is not None:
        for inner in following.walk():
            if inner is user:
                return False
            if isinstance(inner, loop.Store | loop.For):
                return True
        following = following.next_op
    return False
