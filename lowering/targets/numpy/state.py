"""What is known while a kernel is printed, and its loads and stores as views."""

from itertools import count

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.loop import Linear, extent_of
from msir.dialects.loop.effects import effects_of
from msir.dialects.symbolic import is_static, known_at_most
from msir.dialects.symbols import symbols_in
from msir.lowering.targets.numpy.buffers import Buffers
from msir.lowering.targets.numpy.repeats import Repeats
from msir.lowering.targets.numpy.space import Space
from msir.lowering.targets.numpy.switches import unneeded
from msir.lowering.targets.numpy.terms import Axes, Life, Term, subscript


class KernelState:
    def __init__(
        self,
        kernel: loop.Parallel,
        buffers: Buffers,
        chosen: dict[Operation, SSAValue] | None = None,
    ) -> None:
        self.chosen = chosen or {}
        """The selects whose condition is known, with what they give."""
        self.unneeded = unneeded(kernel, chosen) if chosen else set()
        self.tuning = buffers.target.numpy
        self.buffers, self.space = buffers, Space(kernel, buffers.target)
        self.written = effects_of(kernel).writes
        self.repeats = Repeats()
        # Short axes are moved first, so two loops would order the same array differently.
        for op in () if self.space.short else kernel.walk():
            if isinstance(op, loop.Loop):
                self.repeats.find(op, self.written)
        self.terms: dict[SSAValue, Term] = {}
        self.ahead: list[str] = []
        """The statements before the loop over blocks."""
        self._numbers = count()
        self._depends_on_data = bool(buffers.from_data and buffers.from_data & symbols_in(kernel))
        is_preparing = buffers.once is not None and kernel.parent_op() is buffers.once
        self._longest_life = Life.KERNEL if is_preparing else Life.WEIGHTS

    def fresh_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def fixed_view(self, text: str) -> str:
        """A view in a kernel that depends on data is taken afresh, since its extents may change."""
        return text if self._depends_on_data else self.buffers.fixed_view(text)

    def hoisted(self, term: Term) -> Term:
        """`term`, hoisted out of every loop in which it is invariant."""
        if min(term.life, self._longest_life) is Life.WEIGHTS:
            return term._replace(text=self.buffers.prepare(term.text), infix=False)
        if term.life is Life.BLOCK or not self.space.steps:
            return term
        name = self.fresh_name("t")
        self.ahead.append(f"{name} = {term.text}")
        return term._replace(text=name, infix=False)

    def position(self, index: Linear) -> Term:
        def term(variable: SSAValue) -> Term:
            if variable in self.terms:
                return self.terms[variable]
            return Term(f"np.arange({self.space.bounds(variable)})", (variable,))

        axes = self.space.union(term(variable).axes for variable in index.terms)
        is_one_name = index.constant == 0 and list(index.terms.values()) == [1]
        return Term(index.text(lambda v: term(v).aligned(axes)), axes, infix=not is_one_name)

    def view(self, op: loop.Access) -> Term:
        """The elements that `op` reads or writes. Without axes, a load gives a scalar."""
        name = self.buffers.names[op.buffer]
        if op.buffer in self.buffers.variables:
            return Term(name)
        computed = [self.terms[index] for index in op.operands[op.leading :] if index in self.terms]
        if any(term.axes for term in computed):
            return self._gathered(name, op)
        axes = self.space.union(at.terms for at in op.subscripts)
        if not axes:
            return Term(
                f"{name}[{', '.join(self.position(at).text for at in op.subscripts) or ()}]"
            )
        whole = self._sliced(name, op, axes) or self._strided(name, op, axes)
        if not computed:
            whole = self.fixed_view(whole)
        text = subscript(whole, [*map(self.space.slice_of, axes)])
        if computed or self.space.is_blocked(axes) or loop.storage_of(op.buffer) in self.written:
            return Term(text, axes, offset=op.offset)
        offset = op.offset
        is_fixed = is_static([*map(extent_of, axes), *offset.terms.values(), offset.constant])
        if is_fixed and self.buffers.is_invariant(op.buffer) and self.buffers.invariants is None:
            return Term(text, axes, life=Life.WEIGHTS, offset=op.offset)
        return Term(text, axes, life=Life.KERNEL, offset=op.offset)

    def _gathered(self, name: str, op: loop.Access) -> Term:
        positions = [self.position(at) for at in op.subscripts]
        axes = picking = self.space.union(position.axes for position in positions)
        # Last axes that are taken whole need no index, and are then copied as rows.
        for at, extent in reversed([*zip(op.subscripts, spec_of(op.buffer.type).shape)]):
            last = picking[-1]
            is_whole = at == Linear.of(last) and extent == extent_of(last)
            is_elsewhere = any(last in position.axes for position in positions[:-1])
            if not is_whole or is_elsewhere or self.space.is_blocked([last]):
                break
            positions, picking = positions[:-1], picking[:-1]
        return Term(f"{name}[{', '.join(at.aligned(picking) for at in positions)}]", axes)

    def _sliced(self, name: str, op: loop.Access, axes: Axes) -> str | None:
        """A view by slices, if each axis is all that moves in one subscript."""
        parts, order = [], list[SSAValue]()
        for at, extent in zip(op.subscripts, spec_of(op.buffer.type).shape):
            moving = [variable for variable in at.terms if variable in axes]
            if moving and (len(at.terms) > 1 or moving[0] in order):
                return None
            is_symbolic = not is_static(
                (extent, at.constant, *map(extent_of, moving), *at.terms.values())
            )
            if moving and is_symbolic and not known_at_most(1, at[moving[0]]):
                return None
            order += moving
            parts.append(_slice_text(at, extent) if moving else self.position(at).text)
        return Term(subscript(name, parts), tuple(order)).transposed(axes).text

    def _strided(self, name: str, op: loop.Access, axes: Axes) -> str:
        offset = op.offset
        start = Linear({v: c for v, c in offset.terms.items() if v not in axes}, offset.constant)
        shape, strides = tuple(map(extent_of, axes)), tuple(offset[axis] for axis in axes)
        return f"strided({name}, {self.position(start).text}, {shape}, {strides})"


def _slice_text(at: Linear, extent: int) -> str:
    ((variable, step),) = at.terms.items()
    stop = at.constant + step * (extent_of(variable) - 1) + (1 if step > 0 else -1)
    start = "" if step > 0 and not at.constant else at.constant
    is_open = known_at_most(extent, stop) or (step < 0 and stop < 0)
    if type(stop) is not int:
        # The stop of an empty slice must not be negative.
        stop = at.constant + step * extent_of(variable)
    text = f"{start}:{'' if is_open else stop}"
    return text if step == 1 else f"{text}:{step}"
