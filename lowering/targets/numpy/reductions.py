"""`loop.reduce` as a method of an array, as `einsum`, or as a matrix product."""

from collections.abc import Sequence
from string import ascii_lowercase

from xdsl.ir import Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.loop import extent_of, likely_extent, likely_points, points
from msir.dialects.symbolic import estimate, is_static, known_at_most
from msir.lowering.targets.numpy.blocking import is_summed_product
from msir.lowering.targets.numpy.state import KernelState
from msir.lowering.targets.numpy.terms import Axes, Life, Term, dtype_text, number_text, tuple_text


def reduction(op: loop.Reduce, state: KernelState) -> Term:
    if 0 in op.extents:
        dtype = loop.dtype_of(op.result)
        value = loop.identity(op.combine, dtype)
        return Term(f"{dtype_text(dtype)}({number_text(value)})")
    product = op.term.owner
    if isinstance(product, Operation) and is_summed_product(product):
        a, b = (state.terms[value] for value in product.operands)
        return _contraction(op, a, b, state)
    return _reduced(op, state.terms[op.term], state)


def _reduced(op: loop.Reduce, term: Term, state: KernelState) -> Term:
    dtype = loop.dtype_of(op.result)
    axes = state.space.union([term.axes, op.variables])
    kept = tuple(axis for axis in axes if axis not in op.variables)
    array = term.atom
    if axes != term.axes:
        array = f"repeated({term.aligned(axes)}, {_lone_shape(op, axes, state)})"
    along = [axes.index(variable) for variable in op.variables]
    options = f"axis={along[0] if len(along) == 1 else tuple(along)}"
    method = {"add": "sum", "mul": "prod"}.get(op.combine, op.combine)
    count = state.space.block_points(op.variables)
    if along == [len(kept)] and _is_for_blas(op, axes, state):
        ones = Term(f"np.ones({count}, {dtype_text(dtype)})", life=Life.WEIGHTS)
        text = f"row_sums({array}, {state.hoisted(ones).text})"
    elif op.combine == "add" and dtype is t.F32 and not _is_plain(count, state):
        longest_first = sorted(along, key=lambda axis: -likely_extent(axes[axis]))
        text = f"long_sum({array}, {tuple(longest_first)})"
    elif op.combine in ("add", "mul") and not dtype.is_inexact:
        text = f"{array}.{method}({options}, dtype={dtype_text(dtype)})"
    elif op.combine in ("max", "min") and not known_at_most(1, count):
        initial = number_text(loop.identity(op.combine, dtype))
        text = f"{array}.{method}({options}, initial={initial})"
    else:
        text = f"{array}.{method}({options})"
    return Term(text, kept, is_fresh=True)


def _is_plain(count: int, state: KernelState) -> bool:
    """Whether a float32 sum of so many terms does not drift, whatever its symbols are."""
    return known_at_most(count, state.tuning.longest_plain_sum)


def _is_for_blas(op: loop.Reduce, axes: Axes, state: KernelState) -> bool:
    """Whether `op` is many sums of floats, each of a fixed length that does not drift."""
    return (
        op.combine == "add"
        and loop.dtype_of(op.result) in (t.F32, t.F64)
        and not state.space.is_blocked(op.variables)
        and is_static(op.extents)
        and 1
        < points(op.variables)
        <= state.tuning.longest_plain_sum
        < estimate(state.space.block_points(axes))
    )


def _lone_shape(op: loop.Reduce, axes: Axes, state: KernelState) -> str:
    def length(axis: SSAValue) -> object:
        bounds = state.space.bounds(axis)
        return f"len(range({bounds}))" if state.space.is_blocked([axis]) else bounds

    return tuple_text(length(axis) if axis in op.variables else 1 for axis in axes)


def _contraction(op: loop.Reduce, a: Term, b: Term, state: KernelState) -> Term:
    axes, summed = state.space.union([a.axes, b.axes]), op.variables
    kept = tuple(axis for axis in axes if axis not in summed)
    batch = [axis for axis in kept if axis in a.axes and axis in b.axes]
    if summed and set(summed) <= set(a.axes) & set(b.axes) and len(axes) <= len(ascii_lowercase):
        if (
            not kept
            and len(summed) == 1
            and known_at_most(2, op.extents[0])
            and _is_plain(op.extents[0], state)
        ):
            return Term(f"{a.atom}.dot({b.text})")
        has_matrix = len(batch) < len(kept)
        # Neither operand would be used often enough to be worth copying into a matrix.
        is_elementwise = batch and axes in (a.axes, b.axes) and (not has_matrix or len(summed) > 1)
        if is_elementwise and _is_plain(state.space.block_points(summed), state):
            return _einsum(*((a, b) if a.axes == axes else (b, a)), summed, kept, state)
        if has_matrix:
            return _matrix_product(a, b, summed, kept, state)
    return _reduced(op, Term(f"{a.aligned(axes)} * {b.aligned(axes)}", axes, infix=True), state)


def _einsum(a: Term, b: Term, summed: Axes, kept: Axes, state: KernelState) -> Term:
    """`a` has every axis."""
    if a.axes != b.axes:
        b = b.transposed([*summed, *(axis for axis in b.axes if axis in kept)])
        row = kept[-2:]
        is_short = (
            b.axes[len(summed) :] == row[1:]
            and is_static(map(extent_of, row))
            and extent_of(row[-1]) < state.tuning.short_row
        )
        if is_short and a.walks_as_one(row) and not state.space.is_blocked(row):
            return _einsum_over_rows(a, b, summed, kept, state)
        b = state.hoisted(b._replace(text=f"{b.atom}.copy()", infix=False))
    first, second, result = (
        "".join(ascii_lowercase[a.axes.index(axis)] for axis in group)
        for group in (a.axes, b.axes, kept)
    )
    return Term(f'np.einsum("{first},{second}->{result}", {a.text}, {b.text})', kept, is_fresh=True)


def _einsum_over_rows(a: Term, b: Term, summed: Axes, kept: Axes, state: KernelState) -> Term:
    """The last two axes run as one, for which `b` is repeated along the first of them."""
    *outer, row, column = kept
    groups = [*([axis] for axis in (*summed, *outer)), [row, column]]
    rows = f"{a.transposed([*summed, *kept]).atom}.reshape{state.space.shape(groups)}"
    weights = state.hoisted(b._replace(text=f"np.tile({b.text}, {extent_of(row)})"))
    letters = ascii_lowercase[: len(summed)]
    total = f'np.einsum("{letters}...z,{letters}z->...z", {rows}, {weights.text})'
    return Term(f"{total}.reshape{state.space.shape([axis] for axis in kept)}", kept, is_fresh=True)


def _matrix_product(a: Term, b: Term, summed: Axes, kept: Axes, state: KernelState) -> Term:
    batch = [axis for axis in kept if axis in a.axes and axis in b.axes]
    if next(axis for axis in kept if axis not in batch) not in a.axes:
        a, b = b, a
    rows = [axis for axis in kept if axis not in b.axes]
    columns = [axis for axis in kept if axis not in a.axes]
    order = (*batch, *rows, *columns)
    # The operand that is most expensive to copy on each call decides the order of the sum.
    guide = max(a, b, key=lambda term: (term.life is not Life.WEIGHTS, term.size)).offset
    inner = sorted(summed, key=lambda axis: -abs(estimate(guide[axis])) if guide else 0)
    if not batch and not columns and len(rows) == len(inner) == 1:
        return _vector_product(b, a.transposed([*inner, *rows]), kept, state)
    left, right = _matrix(a, batch, rows, inner, state), _matrix(b, batch, inner, columns, state)
    call = f"np.matmul({left}, {right}"
    if len(rows) == len(columns) == 1:
        text = f"{left}.dot({right})" if not batch and _is_small(state, a, b) else None
        product = Term(text or f"{call})", order, call=None if text else f"{call}, ", is_fresh=True)
    else:
        shape = state.space.shape([axis] for axis in order)
        product = Term(f"{call}).reshape{shape}", order, is_fresh=True)
    return product.transposed(kept)


def _vector_product(vector: Term, matrix: Term, kept: Axes, state: KernelState) -> Term:
    if _is_small(state, matrix):
        return Term(f"{vector.atom}.dot({_fixed(matrix, state)})", kept, is_fresh=True)
    call = f"np.matmul({vector.text}, {_fixed(matrix, state)}"
    return Term(f"{call})", kept, call=f"{call}, ", is_fresh=True)


def _is_small(state: KernelState, *matrices: Term) -> bool:
    """Whether to use `dot`. It treats a one-element array as a scalar, and so drops 0 * NaN."""
    return all(
        matrix.size < state.tuning.small_matrix
        and all(known_at_most(2, extent_of(axis)) for axis in matrix.axes)
        for matrix in matrices
    )


def _fixed(view: Term, state: KernelState) -> str:
    return state.fixed_view(view.text) if view.life is Life.KERNEL else view.atom


def _matrix(
    term: Term,
    batch: Sequence[SSAValue],
    rows: list[SSAValue],
    columns: list[SSAValue],
    state: KernelState,
) -> str:
    """`term` with its rows as one axis and its columns as another."""
    if len(rows) == len(columns) == 1:
        return _fixed(term.transposed([*batch, *rows, *columns]), state)
    is_flipped = _run(term, rows) > _run(term, columns)
    groups = [*([axis] for axis in batch), *([columns, rows] if is_flipped else [rows, columns])]
    ordered = term.transposed([axis for group in groups for axis in group])
    text = f"{ordered.atom}.reshape{state.space.shape(groups)}{'.mT' * is_flipped}"
    return state.hoisted(Term(text, life=term.life)).text


def _run(term: Term, axes: Sequence[SSAValue]) -> tuple[bool, int]:
    """How well a copy with `axes` last runs: whether it reads neighbours, and how many in a row."""
    if not axes or term.offset is None:
        return False, 0
    start = next(n for n in range(len(axes)) if term.walks_as_one(axes[n:]))
    return abs(estimate(term.offset[axes[-1]])) <= 2, likely_points(axes[start:])
