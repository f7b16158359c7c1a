"""A nest as array expressions: each parallel or reduced variable becomes an axis."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from math import prod
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from msir.dialects import dtypes as t
from msir.dialects import loop
from msir.dialects.dtypes import DType
from msir.dialects.loop import Linear, extent_of
from msir.runtime.scalars import FUNCTIONS

_INFIX = {
    "add": "+",
    "mul": "*",
    "and": "&",
    "or": "|",
    "xor": "^",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
}
_FLOAT_INFIX = _INFIX | {"sub": "-", "div": "/"}
_LONGEST_INLINE = 60
_SHORT_REDUCTION = 9
_LONGEST_PLAIN_SUM = 4096
_BLOCK_POINTS = 1 << 16
"""Temporaries of this many elements stay in the second-level cache."""

Axes = tuple[SSAValue, ...]


class Term(NamedTuple):
    """Python source for an array with `axes`, which stand in the order of the loops."""

    text: str
    axes: Axes = ()
    infix: bool = False
    call: str | None = None
    """The same as a call of a ufunc, without its closing parenthesis."""

    @property
    def atom(self) -> str:
        return f"({self.text})" if self.infix else self.text


def dtype_text(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype is t.BF16 else f"np.{dtype.numpy.name}"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    pass"]


def _subscript(text: str, parts: Sequence[str]) -> str:
    kept = list(parts)
    while kept and kept[-1] == ":":
        kept.pop()
    return f"{text}[{', '.join(kept)}]" if kept else text


def _transposed(text: str, axes: Sequence[SSAValue], order: Sequence[SSAValue]) -> str:
    perm = tuple(map(axes.index, order))
    if perm == (1, 0) and text.endswith(".T"):
        return text.removesuffix(".T")
    return (
        text
        if perm == tuple(sorted(perm))
        else f"{text}.T"
        if perm == (1, 0)
        else f"{text}.transpose{perm}"
    )


class NestPrinter:
    def __init__(self, buffers: Mapping[SSAValue, str]) -> None:
        self._buffers = buffers
        self._terms: dict[SSAValue, Term] = {}
        self._axes: list[SSAValue] = []
        self._blocked: SSAValue | None = None
        self._numbers = count()

    def lines(self, kernel: loop.Parallel) -> list[str]:
        rows = _rows_per_block(kernel)
        if rows is None:
            return list(self._loop(kernel))
        self._blocked = kernel.variables[0]
        opening = f"for start in range(0, {kernel.extents[0]}, {rows}):"
        return [opening, *indented([f"rows = slice(start, start + {rows})", *self._loop(kernel)])]

    def _loop(self, op: loop.Loop) -> Iterator[str]:
        if 0 in op.extents:
            return
        if isinstance(op, loop.For):
            names = [f"i{next(self._numbers)}" for _ in op.variables]
            self._terms.update(zip(op.variables, map(Term, names)))
            yield f"for [{', '.join(names)}] in np.ndindex({op.extents}):"
            yield from indented(self._block(op.body))
        else:
            self._axes += op.variables
            yield from self._block(op.body)

    def _block(self, block: Block) -> Iterator[str]:
        for op in block.ops:
            if isinstance(op, loop.Loop):
                yield from self._loop(op)
            if isinstance(op, loop.Store):
                yield self._store(op)
            elif op.results:
                result, term = op.results[0], self._term(op)
                user = result.get_user_of_unique_use()
                stored_at_once = isinstance(user, loop.Store) and user is op.next_op
                short = (
                    user is not None
                    and len(term.text) <= _LONGEST_INLINE
                    and not _stores_before(op, user)
                )
                if not (
                    isinstance(op, loop.Constant)
                    or stored_at_once
                    or short
                    or _is_summed_product(op)
                ):
                    name = f"t{next(self._numbers)}"
                    copy = ".copy()" if isinstance(op, loop.Load) and _is_written(op) else ""
                    yield f"{name} = {term.text}{copy}"
                    term = Term(name, term.axes)
                self._terms[result] = term

    def _union(self, groups: Iterable[Iterable[SSAValue]]) -> Axes:
        used = {axis for group in groups for axis in group}
        return tuple(axis for axis in self._axes if axis in used)

    def _aligned(self, term: Term, axes: Axes) -> str:
        """`term`, ready to broadcast over `axes`."""
        if not term.axes:
            return term.atom
        return _subscript(
            term.atom,
            [":" if axis in term.axes else "None" for axis in axes[axes.index(term.axes[0]) :]],
        )

    def _term(self, op: Operation) -> Term:
        match op:
            case loop.Constant():
                dtype, value = loop.dtype_of(op.result), op.string("value")
                spelt = (
                    value
                    if np.isfinite(op.value)
                    else f"{type(op.value.item()).__name__}({value!r})"
                )
                return Term(f"{dtype_text(dtype)}({spelt})")
            case loop.Load():
                return self._view(op)
            case loop.Index():
                position = self._position(op.subscripts[0])
                return position if position.axes else Term(f"np.int64({position.text})")
            case loop.Reduce():
                return self._reduction(op)
        terms = [self._terms[value] for value in op.operands]
        axes = self._union(term.axes for term in terms)
        operands = [self._aligned(term, axes) for term in terms]
        if isinstance(op, loop.Clamp):
            return Term(
                f"np.clip({operands[0]}, 0, {op.extent - 1})"
                if axes
                else f"min(max(int({operands[0]}), 0), {op.extent - 1})",
                axes,
            )
        if isinstance(op, loop.Select):
            return Term(f"np.where({', '.join(operands)})", axes)
        if isinstance(op, loop.Cast):
            source, target = map(loop.dtype_of, (op.operands[0], op.result))
            plain = not source.is_inexact or (source.is_float and not target.is_integer)
            return Term(
                f"{operands[0]}.astype({dtype_text(target)})"
                if plain
                else f"cast({operands[0]}, {dtype_text(target)})",
                axes,
            )
        assert isinstance(op, loop.Arithmetic)
        return self._arithmetic(op, operands, axes)

    def _arithmetic(self, op: loop.Arithmetic, operands: list[str], axes: Axes) -> Term:
        dtype = loop.dtype_of(op.operands[0])
        function = FUNCTIONS[op.function]
        if dtype.is_inexact and op.function in ("sub", "div"):
            function = np.subtract if op.function == "sub" else np.divide
        constants = [isinstance(value.owner, loop.Constant) for value in op.operands]
        if (
            constants.count(False) == 1
            and isinstance(function, np.ufunc)
            and dtype in (t.F32, t.F64, t.I32, t.I64)
        ):
            # Beside an array, a Python number takes its dtype.
            operands = [
                text[text.index("(") + 1 : -1] if bare else text
                for text, bare in zip(operands, constants)
            ]
        if not isinstance(function, np.ufunc):
            return Term(f"{function.__name__}({', '.join(operands)})", axes)
        call = f"np.{function.__name__}({', '.join(operands)}"
        symbol = (_FLOAT_INFIX if dtype.is_inexact else _INFIX).get(op.function)
        return Term(
            f" {symbol} ".join(operands) if symbol else f"{call})", axes, bool(symbol), call
        )

    def _position(self, index: Linear) -> Term:
        def term(variable: SSAValue) -> Term:
            rows = "[rows]" * (variable is self._blocked)
            return self._terms.get(variable) or Term(
                f"np.arange({extent_of(variable)}){rows}", (variable,)
            )

        axes = self._union(term(variable).axes for variable in index.terms)
        text = index.text(lambda variable: self._aligned(term(variable), axes))
        return Term(
            text,
            axes,
            infix=len(index.terms) > 1 or index.constant != 0 or set(index.terms.values()) != {1},
        )

    def _view(self, op: loop.Access) -> Term:
        buffer, subscripts = self._buffers[op.buffer], op.subscripts
        if not subscripts and isinstance(op, loop.Load):
            # A scalar computes several times as fast as an array of rank 0.
            return Term(f"{buffer}[()]")
        if any(
            index in self._terms and self._terms[index].axes for index in op.operands[op.leading :]
        ):
            positions = [self._position(subscript) for subscript in subscripts]
            axes = self._union(position.axes for position in positions)
            return Term(
                f"{buffer}[{', '.join(self._aligned(position, axes) for position in positions)}]",
                axes,
            )
        moving = [[v for v in subscript.terms if v in self._axes] for subscript in subscripts]
        order = [v for group in moving for v in group]
        axes = self._union(moving)
        sequential = any(0 < len(group) < len(at.terms) for group, at in zip(moving, subscripts))
        if sequential or len(order) != len(axes) or any(len(group) > 1 for group in moving):
            offset = op.offset
            start = Linear(
                {v: c for v, c in offset.terms.items() if v not in axes}, offset.constant
            )
            shape, strides = tuple(map(extent_of, axes)), tuple(offset[axis] for axis in axes)
            text = f"strided({buffer}, {self._position(start).text}, {shape}, {strides})"
        else:
            shape = t.spec_of(op.buffer.type).shape
            parts = [
                _slice_text(at, n) if group else self._position(at).text
                for at, n, group in zip(subscripts, shape, moving)
            ]
            ending = ["..."] * (isinstance(op, loop.Store) and bool(parts) and not axes)
            text = _transposed(_subscript(buffer, parts + ending), order, axes)
        return Term(text + "[rows]" * (self._blocked in axes), axes)

    def _store(self, op: loop.Store) -> str:
        target, value = self._view(op), self._terms[op.operands[1]]
        if any(isinstance(index.owner, loop.Clamp) for index in op.operands[2:]) or not set(
            value.axes
        ) <= set(target.axes):
            raise NotImplementedError(
                "the numpy back end needs each point to store to a place of its own, known beforehand"
            )
        if value.call and value.axes == target.axes != ():
            return f"{value.call}, out={target.text})"
        text = value.text if value.axes in ((), target.axes) else self._aligned(value, target.axes)
        return f"{target.text}[...] = {text}"

    def _reduction(self, op: loop.Reduce) -> Term:
        dtype = loop.dtype_of(op.result)
        if 0 in op.extents:
            return Term(
                f"{dtype_text(dtype)}(float('{loop.identity(op.combine, dtype)}'))"
                if dtype.is_float
                else f"{dtype_text(dtype)}({loop.identity(op.combine, dtype)})"
            )
        product = op.term.owner
        if isinstance(product, Operation) and _is_summed_product(product):
            return self._contraction(op, *(self._terms[value] for value in product.operands))
        return self._reduced(op, self._terms[op.term])

    def _reduced(self, op: loop.Reduce, term: Term) -> Term:
        dtype = loop.dtype_of(op.result)
        axes = self._union([term.axes, op.variables])
        kept = tuple(axis for axis in axes if axis not in op.variables)
        text = term.text
        if axes != term.axes:
            text = f"{self._aligned(term, axes)} * np.ones({op.extents}, {dtype_text(dtype)})"
        along = tuple(range(len(kept) - len(axes), 0))
        if kept and prod(op.extents) <= _SHORT_REDUCTION and prod(map(extent_of, kept)) > 1024:
            return Term(
                f"combined(np.{FUNCTIONS[op.combine].__name__}, {text}, {len(along)})", kept
            )
        options = f"{text}, axis={along[0] if len(along) == 1 else along}"
        function = {"add": "sum", "mul": "prod"}.get(op.combine, op.combine)
        if op.combine == "add" and dtype is t.F32 and prod(op.extents) > _LONGEST_PLAIN_SUM:
            # NumPy sums pairwise only along a contiguous axis; along others float32 would drift.
            return Term(f"np.sum({options}, dtype=np.float64).astype(np.float32)", kept)
        narrow = op.combine in ("add", "mul") and not dtype.is_inexact
        return Term(f"np.{function}({options}{f', dtype={dtype_text(dtype)}' * narrow})", kept)

    def _contraction(self, op: loop.Reduce, a: Term, b: Term) -> Term:
        axes = self._union([a.axes, b.axes])
        summed = op.variables
        kept = tuple(axis for axis in axes if axis not in summed)
        batch = [axis for axis in kept if axis in a.axes and axis in b.axes]
        if not set(summed) <= set(a.axes) & set(b.axes) or len(axes) > len(ascii_lowercase):
            return self._reduced(
                op, Term(f"{self._aligned(a, axes)} * {self._aligned(b, axes)}", axes, infix=True)
            )
        rows, columns = (
            [axis for axis in kept if axis in x.axes and axis not in batch] for x in (a, b)
        )
        is_elementwise = (
            batch and axes in (a.axes, b.axes) and (len(batch) == len(kept) or len(summed) > 1)
        )
        if is_elementwise and prod(op.extents) <= _LONGEST_PLAIN_SUM:
            # Neither operand is used often enough to be worth copying into a matrix.
            if a.axes != b.axes:
                a, b = (a, b) if a.axes == axes else (b, a)
                order = (*summed, *(axis for axis in b.axes if axis not in summed))
                b = Term(f"{_transposed(b.atom, b.axes, order)}.copy()", order)
            first, second, result = (
                "".join(ascii_lowercase[axes.index(axis)] for axis in group)
                for group in (a.axes, b.axes, kept)
            )
            return Term(f'np.einsum("{first},{second}->{result}", {a.text}, {b.text})', kept)
        if len(batch) == len(kept):
            return self._reduced(
                op, Term(f"{self._aligned(a, axes)} * {self._aligned(b, axes)}", axes, infix=True)
            )
        left = _transposed(a.atom, a.axes, [*batch, *rows, *summed])
        right = _transposed(b.atom, b.axes, [*batch, *summed, *columns])
        is_plain = len(rows) == len(columns) == 1 or (not batch and len(rows) + len(columns) == 1)
        if is_plain and len(summed) == 1:
            call = f"np.matmul({left}, {right}"
        else:
            call = f"contract({left}, {right}, batch={len(batch)}, summed={len(summed)}"
        order = (*batch, *rows, *columns)
        writes_in_place = order == kept and call.startswith("np.")
        return Term(
            _transposed(f"{call})", order, kept), kept, call=call if writes_in_place else None
        )


def _slice_text(subscript: Linear, extent: int) -> str:
    start = subscript.constant
    for variable, step in subscript.terms.items():
        stop = start + step * (extent_of(variable) - 1) + (1 if step > 0 else -1)
        text = f"{start or '' if step > 0 else start}:{stop if 0 <= stop < extent else ''}"
        return text if step == 1 else f"{text}:{step}"
    return str(start)


def _is_summed_product(op: Operation) -> bool:
    parent = op.parent_op()
    return (
        op.name == "loop.mul"
        and isinstance(parent, loop.Reduce)
        and parent.combine == "add"
        and parent.term is op.results[0]
        and op.results[0].has_one_use()
        and loop.dtype_of(parent.result) not in t.HALF
    )


def _kernel(op: Operation) -> Operation:
    parent = op.parent_op()
    return _kernel(parent) if isinstance(parent, loop.Loop) else op


def _is_written(load: loop.Load) -> bool:
    storage = loop.storage_of(load.buffer)
    return any(
        isinstance(op, loop.Store) and loop.storage_of(op.buffer) is storage
        for op in _kernel(load).walk()
    )


def _stores_before(op: Operation, user: Operation) -> bool:
    """Whether memory may change between `op` and its user, so that it cannot be written there."""
    following = op.next_op
    while following is not None and following is not user:
        if isinstance(following, loop.Store | loop.For) or (
            isinstance(following, loop.Parallel) and following is not user.parent_op()
        ):
            return True
        following = following.next_op
    return False


def _rows_per_block(kernel: loop.Parallel) -> int | None:
    """How much of the first variable to run at a time; None for all of it."""
    ops = list(kernel.walk())
    loops = [op for op in ops if isinstance(op, loop.Loop)]
    points = max(prod(prod(outer.extents) for outer in (op, *op.enclosing())) for op in loops)
    temporaries = sum(
        isinstance(op, loop.Arithmetic | loop.Select | loop.Cast | loop.Reduce) for op in ops
    )
    if (
        not kernel.extents
        or points <= 2 * _BLOCK_POINTS
        or temporaries < 2
        or any(map(_is_matrix_product, ops))
    ):
        return None
    return max(_BLOCK_POINTS * kernel.extents[0] // points, 1)


def _is_matrix_product(op: Operation) -> bool:
    if not _is_summed_product(op):
        return False
    a, b = (
        set(value.owner.operands[1:]) if isinstance(value.owner, loop.Load) else None
        for value in op.operands
    )
    return a != b
