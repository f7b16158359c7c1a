"""A nest as statements on arrays: each parallel or reduced variable becomes an axis."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import loop
from msir.dialects.symbolic import known_at_most
from msir.lowering.targets.numpy.blocking import is_summed_product
from msir.lowering.targets.numpy.buffers import Buffers
from msir.lowering.targets.numpy.pointwise import constant, pointwise
from msir.lowering.targets.numpy.reductions import reduction
from msir.lowering.targets.numpy.state import KernelState
from msir.lowering.targets.numpy.switches import choices, switch_of
from msir.lowering.targets.numpy.terms import Life, Term, dtype_text, indented, number_text
from msir.runtime.scalars import FUNCTIONS

_LONGEST_INLINE = 60


def kernel_lines(kernel: loop.Parallel, buffers: Buffers) -> list[str]:
    lines = _unswitched(kernel, buffers)
    unsure = [f"{n} > 0" for n in kernel.extents if type(n) is not int and not known_at_most(1, n)]
    return [f"if {' and '.join(unsure)}:", *indented(lines)] if unsure else lines


def _unswitched(kernel: loop.Parallel, buffers: Buffers) -> list[str]:
    state = KernelState(kernel, buffers)
    if (flag := switch_of(kernel, buffers.target)) is None:
        return _nest(kernel, state)
    then, otherwise = (
        indented(_nest(kernel, KernelState(kernel, buffers, choices(flag, is_set))))
        for is_set in (True, False)
    )
    return [f"if {state.view(flag).text}:", *then, "else:", *otherwise]


def _nest(kernel: loop.Parallel, state: KernelState) -> list[str]:
    lines = state.space.in_blocks(kernel, _loop(kernel, state))
    return [*state.ahead, *lines]


def _loop(op: loop.Loop, state: KernelState) -> Iterator[str]:
    if 0 in op.extents:
        return
    if not isinstance(op, loop.For):
        yield from _block(op.body, state)
        return
    names = [state.fresh_name("i") for _ in op.variables]
    state.terms.update(zip(op.variables, map(Term, names)))
    yield f"for [{', '.join(names)}] in np.ndindex({op.extents}):"
    yield from indented(_block(op.body, state))


def _block(block: Block, state: KernelState) -> Iterator[str]:
    for op in (op for op in block.ops if op not in state.unneeded):
        if isinstance(op, loop.Reduce) and state.space.is_blocked(op.variables):
            yield from _reduced_in_runs(op, state)
            continue
        if isinstance(op, loop.Loop):
            yield from _loop(op, state)
        if isinstance(op, loop.Store):
            yield _store(op, state)
        elif op in state.chosen:
            state.terms[op.results[0]] = state.terms[state.chosen[op]]._replace(is_fresh=False)
        elif op in state.repeats.first_of:
            state.terms[op.results[0]] = state.repeats.term(op, state.terms)
        elif op.results and not is_summed_product(op):
            yield from _define(op, _term(op, state), state)


def _reduced_in_runs(op: loop.Reduce, state: KernelState) -> Iterator[str]:
    """The totals are float64, so that many runs do not drift."""
    dtype, total = loop.dtype_of(op.result), state.fresh_name("t")
    lines, run = list(_loop(op, state)), reduction(op, state)
    lines.append(f"{total} = np.{FUNCTIONS[op.combine].__name__}({total}, {run.text})")
    yield f"{total} = np.float64({number_text(loop.identity(op.combine, dtype))})"
    yield from state.space.in_blocks(op, lines)
    rounded = Term(f"{total}.astype({dtype_text(dtype)})", run.axes, is_fresh=True)
    yield from _define(op, rounded, state)


def _term(op: Operation, state: KernelState) -> Term:
    match op:
        case loop.Constant():
            return constant(op)
        case loop.Load():
            view = state.view(op)
            # In a copy, the short axes are the outermost in memory too.
            if view.axes and state.space.short:
                return Term(f"{view.text}.copy()", view.axes, is_fresh=True)
            return view
        case loop.Index():
            position = state.position(op.subscripts[0])
            return position if position.axes else Term(f"np.int64({position.text})")
        case loop.Reduce():
            return reduction(op, state)
    return pointwise(op, state)


def _define(op: Operation, term: Term, state: KernelState) -> Iterator[str]:
    result = op.results[0]
    if op not in state.repeats.wanted and _can_stay_inline(op, term, state):
        state.terms[result] = term
        return
    if term.call and (spent := _spent_operand(op, term, state)):
        name = state.terms[spent].text
        yield term.into(name)
    else:
        name = state.fresh_name("t")
        is_live_view = isinstance(op, loop.Load) and term.axes and not term.is_fresh
        may_change = is_live_view and loop.storage_of(op.operands[0]) in state.written
        yield f"{name} = {term.text}{'.copy()' if may_change else ''}"
    state.terms[result] = Term(name, term.axes, is_fresh=term.is_fresh)


def _can_stay_inline(op: Operation, term: Term, state: KernelState) -> bool:
    """Whether the source of `term` can be written where it is used."""
    if isinstance(op, loop.Constant) or term.life is not Life.BLOCK:
        return True
    is_view = isinstance(op, loop.Load) and (term.offset is not None or term.text.isidentifier())
    if is_view and loop.storage_of(op.operands[0]) not in state.written:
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
    inputs = (state.terms.get(value) for inner in op.walk() for value in inner.operands)
    is_scalar = not term.axes and not any(each and each.axes for each in inputs)
    return is_scalar and len(term.text) <= _LONGEST_INLINE and not _stores_before(op, user)


def _spent_operand(op: Operation, term: Term, state: KernelState) -> SSAValue | None:
    """An operand whose array nothing needs after `op`, and which can take its result."""
    for value in op.operands if term.axes else ():
        operand = state.terms[value]
        if (
            operand.is_fresh
            and operand.text.isidentifier()
            and (operand.axes, value.type) == (term.axes, op.results[0].type)
            and isinstance(value.owner, Operation)
            and value.owner.parent is op.parent
            and value.owner not in state.repeats.wanted
            and all(use.operation is op for use in value.uses)
        ):
            return value
    return None


def _store(op: loop.Store, state: KernelState) -> str:
    target, value = state.view(op), state.terms[op.operands[1]]
    if op.is_computed or not set(value.axes) <= set(target.axes):
        raise NotImplementedError(
            "the numpy back end needs each point to store to a place of its own, known beforehand"
        )
    if not target.axes:
        return f"{target.text} = {value.text}"
    if value.axes != target.axes:
        return f"{target.text}[...] = {value.aligned(target.axes)}"
    if not value.call or state.space.short:
        return f"{target.text}[...] = {value.text}"
    is_whole = target.text == state.buffers.names[op.buffer]
    if is_whole and not state.chosen and op.buffer in state.buffers.may_be_made:
        state.buffers.made.add(op.buffer)
        return f"{target.text} = {_in_any_array(op.operands[1], state)}"
    return value.into(target.text)


def _in_any_array(value: SSAValue, state: KernelState) -> str:
    """A ufunc makes a small array quicker than `np.empty` does, and a spent one costs nothing."""
    term = state.terms[value]
    spent = _spent_operand(value.owner, term, state) if isinstance(value.owner, Operation) else None
    return term.into(state.terms[spent].text) if spent else term.text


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
